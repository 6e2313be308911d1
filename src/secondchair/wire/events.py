"""The events of a streamed reply.

    stream = MessageStart block* MessageDelta MessageStop
    block  = BlockStart BlockDelta* BlockStop

Blocks never overlap and their indexes count up from 0. A failure is an `ApiError` raised in place
of the next event, and pings belong to the connection, so neither is an event here. Events travel
in batches, one per network read, so that a burst costs one write.
"""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from secondchair.wire import sse
from secondchair.wire.blocks import Block
from secondchair.wire.codec import Json, decode, encode
from secondchair.wire.errors import ApiError, bad_upstream
from secondchair.wire.shapes import Typed

PING = sse.frame("ping", b'{"type": "ping"}')


class MessageStart(Struct, tag="message_start", gc=False):
    message: Json


class BlockStart(Struct, tag="content_block_start", gc=False):
    index: int
    content_block: Block


class BlockDelta(Struct, tag="content_block_delta", gc=False):
    index: int
    delta: Json


class BlockStop(Struct, tag="content_block_stop", omit_defaults=True, gc=False):
    index: int
    incomplete: bool | None = None


class MessageDelta(Struct, tag="message_delta", gc=False):
    delta: Json
    usage: Json
    more: Json = {}
    """Its other fields, such as `context_management`. They belong to the message."""


class MessageStop(Struct, tag="message_stop", gc=False):
    pass


class Unknown(Struct, gc=False):
    """An event newer than this code, carried through as it came."""

    name: str
    data: bytes


Known = MessageStart | BlockStart | BlockDelta | BlockStop | MessageDelta | MessageStop
Event = Known | Unknown

_KNOWN: msgspec.json.Decoder[Known] = msgspec.json.Decoder(Known)
_TYPED = msgspec.json.Decoder(Typed)
_PREFIXES = {
    kind: f"event: {kind.__struct_config__.tag}\ndata: ".encode() for kind in Known.__args__
}
_NAMES = {kind.__struct_config__.tag for kind in Known.__args__}


def read_event(data: bytes) -> Event | None:
    """One event from its JSON, or None for a ping. An `error` event is raised."""
    try:
        try:
            event = decode(data, _KNOWN)
            if isinstance(event, MessageDelta):
                fields: Json = decode(data)
                event.more = {
                    key: fields[key] for key in fields.keys() - {"type", "delta", "usage"}
                }
            return event
        except msgspec.ValidationError:
            name = decode(data, _TYPED).type
            if name in _NAMES or not name.isidentifier():
                raise
    except ValueError:
        raise bad_upstream("sent a stream event that is not valid") from None
    if name == "error":
        raise ApiError.from_envelope(data)
    return None if name == "ping" else Unknown(name, data.replace(b"\n", b" "))


def write_events(events: Iterable[Event]) -> bytes:
    parts: list[bytes] = []
    for event in events:
        if isinstance(event, Unknown):
            parts.append(sse.frame(event.name, event.data))
        elif isinstance(event, MessageDelta):
            fields = {"type": "message_delta", "delta": event.delta, "usage": event.usage}
            parts.append(sse.frame("message_delta", encode(fields | event.more)))
        else:
            parts += _PREFIXES[type(event)], encode(event), b"\n\n"
    return b"".join(parts)


def write_error(error: ApiError, request_id: str | None = None) -> bytes:
    return sse.frame("error", error.envelope(request_id).replace(b"\n", b" ").replace(b"\r", b" "))


def message_start(message_id: str, model: str, usage: Json | None = None) -> MessageStart:
    return MessageStart(
        {
            "id": message_id,
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "stop_details": None,
            "usage": usage or {"input_tokens": 0, "output_tokens": 0},
        }
    )


def message_end(stop_reason: str, usage: Json, stop_sequence: str | None = None) -> list[Event]:
    delta = {"stop_reason": stop_reason, "stop_sequence": stop_sequence, "stop_details": None}
    return [MessageDelta(delta, usage), MessageStop()]
