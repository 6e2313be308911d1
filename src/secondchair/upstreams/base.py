"""What the engine asks of a model platform."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Mapping
from typing import Protocol

import msgspec
from msgspec import Struct, field

from secondchair.policy.plan import Target
from secondchair.wire.codec import Json, decode, encode
from secondchair.wire.errors import ApiError, bad_upstream, invalid
from secondchair.wire.events import Event, MessageStop, read_event
from secondchair.wire.fold import unfold
from secondchair.wire.record import Record
from secondchair.wire.request import MESSAGES
from secondchair.wire.sse import MAX_FRAME, SseParser

Events = AsyncGenerator[list[Event]]

MAX_ERROR_BYTES = 1024 * 1024

_OBJECT = msgspec.json.Decoder(Json)


class Call(Struct, gc=False):
    """One Messages request to one model. `body` is shared: copy what you change."""

    target: Target
    body: Json
    record: Record
    """`record.changed` takes each edit that an upstream has to make."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """The client's; look them up in lower case. Only the Claude API may be shown their key."""
    betas: tuple[str, ...] = ()
    raw: bytes | None = None
    """`body` as the client wrote it, if nothing has been changed."""
    endpoint: str = MESSAGES
    query: str = ""
    verbatim: Mapping[int, msgspec.Raw] = field(default_factory=dict)
    """See `Request.verbatim`."""
    reply_headers: Mapping[str, str] = field(default_factory=dict)
    """Set by the upstream: those that a client should see, such as rate limits."""

    def encode(self, body: Json) -> bytes:
        """`body`, or the upstream's variation of it, as JSON."""
        if written := self.verbatim:
            messages = body["messages"]
            body = {**body, "messages": [written.get(id(each), each) for each in messages]}
        return encode(body)


class Upstream(ABC):
    """Built as `Kind(name, settings, catalog)` inside the running loop, once for each worker."""

    @abstractmethod
    def stream(self, call: Call) -> Events:
        """The reply in batches that follow the grammar in `wire.events`.

        If `body` asks for no stream, one batch will do. Any failure, before the first event or
        after it, is an ApiError. Closing the generator stops the upstream's work.
        """

    async def count_tokens(self, call: Call) -> Json:
        """The exact count, as `/v1/messages/count_tokens` gives it."""
        raise invalid(
            ["model"],
            f"the upstream {call.target.upstream!r} cannot count tokens, and the gateway does not"
            " guess. Read usage.input_tokens from a reply instead.",
        )

    async def aclose(self) -> None:  # noqa: B027
        """Release connections."""


class Reply(Protocol):
    """An HTTP reply in the Claude API's format, still being read."""

    status: int
    headers: Mapping[str, str]

    async def read(self) -> bytes:
        """The next bytes, or none at the end. Raises ApiError."""

    def close(self) -> None:
        """Drop the connection, unless the reply has all arrived and it can be used again."""

    def finish(self) -> None:
        """The last event has been read: let the few bytes that end the reply arrive, then close."""


async def read_all(reply: Reply, limit: int) -> bytes:
    chunks, size = [], 0
    try:
        while chunk := await reply.read():
            chunks.append(chunk)
            if (size := size + len(chunk)) > limit:
                raise bad_upstream(f"sent a reply of more than {limit} bytes")
    finally:
        reply.close()
    return b"".join(chunks)


def for_client(headers: Mapping[str, str]) -> dict[str, str]:
    """The reply headers that still hold when the body is ours and not the upstream's."""
    wanted = ("anthropic-", "retry-after", "x-should-retry")
    return {name: value for name, value in headers.items() if name.lower().startswith(wanted)}


class MessagesUpstream(Upstream):
    """A platform that speaks the Messages format itself, so that replies can be relayed."""

    @abstractmethod
    def send(self, call: Call) -> Awaitable[Reply]:
        """Post to `call.endpoint`. Errors from the platform come back as replies or are raised."""

    async def stream(self, call: Call) -> Events:
        reply = await self._accepted(call)
        if not call.body.get("stream"):
            data = await read_all(reply, MAX_FRAME)
            try:
                whole = unfold(decode(data, _OBJECT))
            except ValueError, KeyError, TypeError:
                raise bad_upstream("sent a reply that is not a message") from None
            yield whole
            return
        try:
            parser, finished = SseParser(), False
            while not finished and (chunk := await reply.read()):
                events: list[Event] = []
                try:
                    for event in filter(None, map(read_event, parser.feed(chunk))):
                        events.append(event)
                        if finished := isinstance(event, MessageStop):
                            break
                except ApiError:
                    if events:
                        yield events
                    raise
                if events:
                    yield events
            if not finished:
                raise bad_upstream("ended its stream early")
            reply.finish()
        finally:
            reply.close()

    async def count_tokens(self, call: Call) -> Json:
        data = await read_all(await self._accepted(call), MAX_ERROR_BYTES)
        try:
            return decode(data, _OBJECT)
        except ValueError:
            raise bad_upstream("sent a token count that is not valid") from None

    async def _accepted(self, call: Call) -> Reply:
        reply = await self.send(call)
        call.reply_headers = for_client(reply.headers)
        if reply.status != 200:
            data = await read_all(reply, MAX_ERROR_BYTES)
            raise ApiError.from_envelope(data, reply.status, call.reply_headers)
        return reply
