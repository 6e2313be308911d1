"""The policy's face in the SDK."""

import logging
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, Literal

import httpx2
import msgspec
from anthropic import (
    APIRequest,
    APIResponse,
    AsyncAPIResponse,
    AsyncCallNext,
    BadRequestError,
    CallNext,
    Middleware,
    omit,
)

from secondchair.catalog import load_catalog
from secondchair.policy.checks import BATCHES, Policy
from secondchair.policy.finding import Finding, edited
from secondchair.policy.plan import Refusal
from secondchair.policy.refusal import refusal
from secondchair.wire.codec import Json, decode, read_object
from secondchair.wire.errors import ApiError, dotted, invalid
from secondchair.wire.request import COUNT_TOKENS, MESSAGES, read_betas

log = logging.getLogger("secondchair.guard")


class RetentionError(BadRequestError):
    """The request was not sent.

    It is the 400 that the gateway would give, so a tool runner that was refused a thread goes on
    without one.
    """

    def __init__(self, request: APIRequest, error: ApiError) -> None:
        unsent = httpx2.Request(request.method, request.url)
        response = httpx2.Response(400, content=error.envelope(), request=unsent)
        super().__init__(error.message, response=response, body=decode(response.content))
        self.findings: tuple[Finding, ...] = error.findings if isinstance(error, Refusal) else ()


def _log_edit(finding: Finding) -> None:
    log.warning(
        "%s: %s at %s. %s", finding.code, finding.change, dotted(finding.path), finding.reason
    )


class Guard(Middleware):
    """Raises RetentionError instead of sending a request that `retention` does not cover.

    Put it last in `middleware`, so that it sees what the others add. With `fix`, dynamic filtering
    is pinned to direct calls. The features in `remove` are taken out. Each edit goes to `on_edit`.
    """

    def __init__(
        self,
        retention: Literal["zdr", "hipaa", "efs", "standard"] = "zdr",
        *,
        platform: str = "anthropic",
        allow: Collection[str] = (),
        remove: Collection[str] = (),
        fix: bool = False,
        on_edit: Callable[[Finding], object] = _log_edit,
        catalog: Sequence[Path | str] = (),
    ) -> None:
        facts = load_catalog([Path(file) for file in catalog])
        self._policy = Policy(
            retention, platform=platform, allow=allow, remove=remove, catalog=facts
        )
        self._mends = {*remove, "dynamic_filtering"} if fix else set(remove)
        self._on_edit = on_edit

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        return call_next(self._cleared(request))

    async def handle_async(
        self, request: APIRequest, call_next: AsyncCallNext
    ) -> AsyncAPIResponse[Any]:
        return await call_next(self._cleared(request))

    def _cleared(self, request: APIRequest) -> APIRequest:
        endpoint = request.url.partition("?")[0]
        if endpoint != MESSAGES:
            endpoint = "/" + request.path.lstrip("/").lower()
        try:
            body = _body(request, endpoint)
            findings = self._policy.check(body and _without_inert_history(body), endpoint)
            return self._mended(request, endpoint, body, findings) if findings else request
        except ApiError as error:
            raise RetentionError(request, error) from None

    def _mended(
        self, request: APIRequest, endpoint: str, body: Json | None, findings: list[Finding]
    ) -> APIRequest:
        mended = [each for each in findings if each.edit and each.code in self._mends]
        if body and mended and request.options.content is None:
            body = edited(body, [each.edit for each in mended if each.edit])
            findings = self._policy.check(body, endpoint)
        if findings:
            raise refusal(findings, self._policy.retention)
        for each in mended:
            self._on_edit(each)
        features = self._policy.catalog.features
        flags = {flag for each in mended for flag in features[each.code].betas}
        headers = dict(request.headers)
        for name, value in headers.items():
            if name.lower() == "anthropic-beta" and isinstance(value, str):
                kept = [flag for flag in read_betas(value) if flag not in flags]
                headers[name] = ",".join(kept) or omit
        return request.copy(body=body, headers=headers)


class _Text(msgspec.Struct, gc=False):
    type: Literal["text"]


class _InertBlock(msgspec.Struct, gc=False):
    type: Literal["text", "thinking", "tool_use", "tool_result"]
    content: str | list[_Text] | None = None


class _InertMessage(msgspec.Struct, gc=False):
    content: str | list[_InertBlock]


_INERT_HISTORY = list[_InertMessage]


def _without_inert_history(body: Json) -> Json:
    """Validating messages is the API's work, and costs more than seeing that they hide nothing."""
    try:
        msgspec.convert(body.get("messages"), _INERT_HISTORY)
    except msgspec.ValidationError:
        return body
    return {**body, "messages": None}


def _body(request: APIRequest, endpoint: str) -> Json | None:
    """The SDK has already merged `extra_body` and turned models and iterators into plain data."""
    sent = request.json if request.options.content is None else request.options.content
    if isinstance(sent, dict):
        return sent
    if sent is None or endpoint not in (MESSAGES, COUNT_TOKENS, BATCHES):
        return None
    if isinstance(sent, bytes | bytearray):
        return read_object(bytes(sent))[0]
    raise invalid((), "The body cannot be checked. Pass it as a dict or as bytes.")
