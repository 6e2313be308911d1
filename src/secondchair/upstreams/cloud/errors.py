"""A cloud's errors as Anthropic's.

Clouds name accounts, roles and projects in their errors, and a client of the gateway is owed none
of those. Only a model's rejection of the request keeps its words, since clients recover by them.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from secondchair.wire.codec import decode
from secondchair.wire.errors import ERROR_TYPES, TOO_LONG, ApiError

_ASK_DOCTOR = " The gateway's operator can see why with `secondchair doctor --live`."
_WORDS = {
    400: "rejected the request." + _ASK_DOCTOR,
    401: "refused the gateway's credentials." + _ASK_DOCTOR,
    402: "reports a billing problem." + _ASK_DOCTOR,
    403: "does not let the gateway use this model." + _ASK_DOCTOR,
    404: "has no such model, or not in this region. Check the name, and model_ids in the settings.",
    413: "found the request too large. Send fewer or smaller images and documents.",
    429: "is over its rate limit or quota. Try again later.",
    500: "failed. Try again.",
    504: "timed out. Try again, with streaming.",
    529: "is overloaded. Try again later.",
}

# For statuses that the Claude API does not use. 424 is Bedrock's for a failure inside the model.
_STATUSES = {408: 504, 424: 500, 503: 529}

# Anthropic's types, AWS's exceptions and Google's codes, in lower case. A stream has no status.
_CODES = {
    **{name: status for status, name in ERROR_TYPES.items()},
    "modelnotreadyexception": 529,
    "modeltimeoutexception": 504,
    "servicequotaexceededexception": 429,
    "serviceunavailableexception": 529,
    "throttlingexception": 429,
    "validationexception": 400,
    "deadline_exceeded": 504,
    "invalid_argument": 400,
    "resource_exhausted": 429,
    "unavailable": 529,
}

_IDENTIFIERS = (
    r"arn:aws[^\s\"'`]+",
    r"\b(?:projects|subscriptions)/[^\s\"'`]+",
    r"\b[\w.+-]{1,64}@[\w.-]{1,255}\.(?:gserviceaccount|onmicrosoft)\.com",
    r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
    r"\bwrkspc_\w+",
    r"\b\d{12,13}\b",
)
_BEDROCK_PREAMBLE = "The model returned the following errors: "
_BEDROCK_TOO_LONG = "Input is too long"


class CloudError(ApiError):
    """`said` is the cloud's own text. Only `doctor` shows it, to the operator."""

    def __init__(self, status: int, message: str, *, said: str, **more: Any) -> None:
        super().__init__(status, message, **more)
        self.said = said


class Errors:
    def __init__(self, upstream: str, private: Iterable[str]) -> None:
        self._upstream = upstream
        names = (rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in private)
        self._identifier = re.compile("|".join((*_IDENTIFIERS, *names)))

    def of_reply(self, status: int, headers: Mapping[str, str], data: bytes) -> CloudError:
        code = headers.get("x-amzn-errortype", "").partition(":")[0]
        return self.translate(data, code, status, shown_headers(headers))

    def translate(
        self,
        data: bytes,
        code: str = "",
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> CloudError:
        """`code` is the name of an AWS exception, which travels outside the body."""
        error = _error_object(data)
        said = str(error.get("message") or error.get("Message") or "")
        from_model = "type" in error or code.lower() == "validationexception"
        code = str(code or error.get("type") or error.get("status") or "").lower()
        status = _status(code, status)
        details = None
        if from_model and said and status in (400, 413):
            message = self._identifier.sub("[hidden]", said.removeprefix(_BEDROCK_PREAMBLE))
            if message.startswith(_BEDROCK_TOO_LONG):
                message = f"{TOO_LONG} for this model"
            if isinstance(inner := error.get("details"), dict) and "error_code" in inner:
                details = {"error_code": inner["error_code"]}
        else:
            message = f"The upstream {self._upstream!r} {_WORDS[status]}"
        cause = f"upstream {status} {code if code in _CODES else ERROR_TYPES[status]}"
        return CloudError(status, message, said=said, cause=cause, details=details, headers=headers)


def shown_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """The reply headers that a client can use. Others name organisations, workspaces and hosts."""
    wanted = ("anthropic-ratelimit-", "request-id", "retry-after", "x-should-retry")
    return {
        lower: value
        for name, value in headers.items()
        if (lower := name.lower()).startswith(wanted)
    }


def _status(code: str, status: int | None) -> int:
    # An exception's name says more than its status: a spent quota is a 400, which no one retries.
    if status is None or code.endswith("exception"):
        status = _CODES.get(code) or status or 500
    status = _STATUSES.get(status, status)
    return status if status in _WORDS else 400 if 400 <= status < 500 else 500


def _error_object(data: bytes) -> dict[str, Any]:
    """Anthropic, Google and Azure nest the error, Google's streams in a list; Bedrock does not."""
    try:
        value: Any = decode(data)
    except ValueError:
        return {}
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        value = value.get("error", value)
    return value if isinstance(value, dict) else {}
