"""The two ways in which the gateway says no.

ApiError      goes to a client, in Anthropic's envelope
SetupError    goes to the operator, and stops the command
"""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

Path = Sequence[str | int]

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# Anthropic's wording for a context overflow. Clients compact their history when they read it.
TOO_LONG = "prompt is too long"

_STATUSES = {name: status for status, name in ERROR_TYPES.items()}


class SetupError(Exception):
    """The configuration or the machine needs a change. The message gives the cause and the fix."""


class ApiError(Exception):
    """A refusal or a failure, ours or an upstream's.

    `message` may quote an upstream, which may quote a prompt, so it is for the client alone.
    Logs and the ledger get `cause`, and so does `str(error)`.
    """

    def __init__(
        self,
        status: int,
        message: str,
        *,
        cause: str = "",
        details: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        envelope: bytes | None = None,
    ) -> None:
        self.status = status
        self.type = ERROR_TYPES.get(status) or ERROR_TYPES[400 if status < 500 else 500]
        self.message = message
        self.cause = cause or f"{status} {self.type}"
        self.details = details
        self.headers = headers or {}
        self._envelope = envelope
        super().__init__(self.cause)

    @classmethod
    def from_envelope(
        cls, data: bytes, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> ApiError:
        """An upstream's error, to be passed on unchanged. One inside a stream has no `status`."""
        try:
            error = msgspec.json.decode(data, type=_Envelope).error
        except ValueError:
            status = status if status and status >= 400 else 502
            message = f"The upstream answered {status} with a body that is not an API error."
            return cls(status, message, headers=headers)
        status = status or _STATUSES.get(error.type, 500)
        return cls(status, error.message, headers=headers, envelope=data)

    @property
    def retry_after(self) -> float | None:
        """The seconds that the upstream asked us to wait."""
        headers = {name.lower(): value for name, value in self.headers.items()}
        seconds = headers.get("retry-after", "")
        return float(seconds) if seconds.isdecimal() else None

    def envelope(self, request_id: str | None = None) -> bytes:
        if self._envelope is not None:
            return self._envelope
        error: dict[str, Any] = {"type": self.type, "message": self.message}
        if self.details:
            error["details"] = self.details
        return msgspec.json.encode({"type": "error", "error": error, "request_id": request_id})


class _Error(msgspec.Struct):
    type: str
    message: str


class _Envelope(msgspec.Struct):
    error: _Error


def dotted(path: Path) -> str:
    """A JSON path as the Claude API writes it: `messages.0.content`."""
    return ".".join(map(str, path))


def invalid(path: Path, message: str) -> ApiError:
    """A 400 that names the field."""
    return ApiError(400, f"{dotted(path)}: {message}" if path else message)


def bad_upstream(cause: str) -> ApiError:
    """A 502. `cause` completes "The upstream ..." in fixed words, never in the upstream's own."""
    return ApiError(502, f"The upstream {cause}.", cause=f"upstream {cause}")


def describe_crash(error: BaseException) -> str:
    """Where a bug struck, for the log. An exception's own message could quote a prompt."""
    places, trace = [], error.__traceback__
    while trace is not None:
        places.append(f"{trace.tb_frame.f_globals.get('__name__')}:{trace.tb_lineno}")
        trace = trace.tb_next
    return f"{type(error).__name__} at {' > '.join(places)}"
