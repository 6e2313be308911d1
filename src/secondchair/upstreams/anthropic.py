"""The Claude API, and servers that imitate it."""

from collections.abc import AsyncIterable, Awaitable, Mapping

from multidict import CIMultiDict

from secondchair.catalog import Catalog
from secondchair.config.section import secret
from secondchair.config.upstreams import AnthropicSettings
from secondchair.upstreams.base import (
    MAX_ERROR_BYTES,
    Call,
    Events,
    MessagesUpstream,
    Reply,
    for_client,
    read_all,
)
from secondchair.upstreams.http import HOP_HEADERS, Http, onward
from secondchair.upstreams.overlap import without_overlap
from secondchair.upstreams.quirks import read_error
from secondchair.wire.errors import TOO_LONG, ApiError

DEFAULT_VERSION = "2023-06-01"
KEY_HEADERS = ("x-api-key", "authorization")


class Anthropic(MessagesUpstream):
    def __init__(self, name: str, settings: AnthropicSettings, catalog: Catalog) -> None:
        self._http = Http(name, settings, settings.base_url, self_hosted=not settings.is_claude_api)
        self._is_claude_api = settings.is_claude_api
        self._withheld = HOP_HEADERS | {"anthropic-beta"}
        self._credentials: dict[str, str] = {}
        if settings.api_key_env:
            self._withheld |= set(KEY_HEADERS)
            key = secret(settings.api_key_env, f"upstreams.{name}.api_key_env")
            self._credentials = {"x-api-key": key}

    def send(self, call: Call) -> Awaitable[Reply]:
        """Keeps only bytes while it waits, so that a relay can free the parsed body first."""
        data = call.raw
        if data is None or call.body["model"] != call.target.upstream_id:
            data = call.encode({**call.body, "model": call.target.upstream_id})
        headers = self._headers(call.headers, call.betas)
        headers["content-type"] = "application/json"
        headers.setdefault("anthropic-version", DEFAULT_VERSION)
        query = f"?{call.query}" if call.query else ""
        url = f"{self._http.base_url}{call.endpoint}{query}"
        sending = self._http.request("POST", url, headers, data)
        return sending if self._is_claude_api else _with_overflow_reworded(sending)

    def stream(self, call: Call) -> Events:
        events = super().stream(call)
        return events if self._is_claude_api else without_overlap(events)

    async def forward(
        self,
        method: str,
        target: str,
        headers: Mapping[str, str],
        betas: tuple[str, ...],
        body: bytes | AsyncIterable[bytes] | None,
    ) -> Reply:
        """Any other route, as the client asked for it."""
        sent = self._headers(headers, betas)
        unread = not isinstance(body, bytes) and "content-encoding" not in headers
        if unread and (length := headers.get("content-length")):
            sent["content-length"] = length
        return await self._http.request(method, self._http.base_url + target, sent, body)

    def _headers(self, client: Mapping[str, str], betas: tuple[str, ...]) -> CIMultiDict[str]:
        if self._is_claude_api:
            headers = onward(client, self._withheld)
        else:
            version = client.get("anthropic-version", DEFAULT_VERSION)
            headers = CIMultiDict({"anthropic-version": version})
        if betas:
            headers["anthropic-beta"] = ",".join(betas)
        headers.update(self._credentials)
        return headers

    async def aclose(self) -> None:
        await self._http.aclose()


async def _with_overflow_reworded(sending: Awaitable[Reply]) -> Reply:
    """The servers that imitate Claude word an overflow as they do on their OpenAI routes."""
    reply = await sending
    if reply.status not in (400, 500):
        return reply
    data, headers = await read_all(reply, MAX_ERROR_BYTES), for_client(reply.headers)
    error = read_error(data, reply.status, headers)
    raise error if error.cause == TOO_LONG else ApiError.from_envelope(data, reply.status, headers)
