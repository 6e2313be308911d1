"""AWS's event stream, as Bedrock sends it, turned into server-sent events.

    frame = size:u32 headers_size:u32 crc:u32 headers payload crc:u32

The last checksum covers all that comes before it. The payload of a `chunk` frame is JSON that holds
one Messages event in base64. botocore's decoder costs many times what the rest of a relay does, so
a frame with Bedrock's usual headers is taken apart by a layout that is ready for its size.
"""

import re
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from zlib import crc32

import msgspec

from secondchair.upstreams.cloud.errors import Errors
from secondchair.upstreams.cloud.replies import StreamReply
from secondchair.upstreams.http import HttpReply
from secondchair.wire.errors import bad_upstream
from secondchair.wire.events import write_error
from secondchair.wire.sse import MAX_FRAME

_PRELUDE = struct.Struct(">III")
_SMALLEST = _PRELUDE.size + 4
_USUAL_HEADERS = (
    b"\x0b:event-type\x07\x00\x05chunk"
    b"\x0d:content-type\x07\x00\x10application/json"
    b"\x0d:message-type\x07\x00\x05event"
)

# The size of a header's value, by its type. Bytes (6) and strings (7) state their own.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}

_BURST = 3
_DELTA_LINES = b"\n\nevent: content_block_delta\ndata: "
_NOT_A_DELTA = re.compile(rb'\n(?!\{"type":"content_block_delta")([^\n]*)')


class _Chunk(msgspec.Struct, gc=False):
    event: bytes = msgspec.field(name="bytes")


_CHUNKS = msgspec.json.Decoder(_Chunk)


class EventStreamReply(StreamReply):
    def __init__(self, reply: HttpReply, errors: Errors) -> None:
        super().__init__(reply, errors)
        self._held = bytearray()
        self._wanted = _PRELUDE.size

    def _convert(self, chunk: bytes) -> bytes:
        if self._held or len(chunk) < self._wanted:
            self._held += chunk
            if len(self._held) < self._wanted:
                return b""
            chunk = bytes(self._held)
        try:
            return self._read_frames(chunk)
        except ValueError, LookupError, struct.error:
            raise bad_upstream("sent a damaged event stream") from None

    def _read_frames(self, received: bytes) -> bytes:
        # The padding gives the last frame a next size to read.
        data, length = received + b"\0\0\0\0", len(received)
        out: list[bytes] = []
        payloads: list[bytes] = []
        start, size = 0, int.from_bytes(data[:4])
        while size >= _SMALLEST and (end := start + size) <= length:
            unpack, usual_head, head_checksum = _layout(size)
            head, payload, checksum, size = unpack(data, start)
            if head == usual_head and crc32(payload, head_checksum) == checksum:
                payloads.append(payload)
            elif crc32(frame := head + payload) == checksum:
                out += self._events(payloads), self._other_frame(frame)
                payloads = []
            else:
                raise ValueError
            start = end
        self._hold(received[start:])
        out.append(self._events(payloads))
        return b"".join(out)

    def _hold(self, rest: bytes) -> None:
        self._held[:] = rest
        self._wanted = _PRELUDE.size
        if len(rest) >= _PRELUDE.size:
            self._wanted, _, checksum = _PRELUDE.unpack_from(rest)
            if crc32(rest[:8]) != checksum or not _SMALLEST <= self._wanted <= MAX_FRAME:
                raise ValueError

    def _events(self, payloads: list[bytes]) -> bytes:
        events = [chunk.event for chunk in _CHUNKS.decode_lines(b"\n".join(payloads))]
        whole = b"".join(events)
        if len(events) < _BURST or b"\n" in whole or b"\r" in whole:
            return b"".join(map(self._frame, events))
        # Runs of deltas, which need not be read, take turns with single other events.
        parts = _NOT_A_DELTA.split(b"\n".join([b"", *events]))
        parts[::2] = [run and run.replace(b"\n", _DELTA_LINES)[2:] + b"\n\n" for run in parts[::2]]
        parts[1::2] = map(self._frame, parts[1::2])
        return b"".join(parts)

    def _other_frame(self, frame: bytes) -> bytes:
        payload_at = 12 + int.from_bytes(frame[4:8])
        headers, payload = _read_headers(frame[12:payload_at]), frame[payload_at:]
        if headers[":message-type"] != "event":
            name = headers.get(":exception-type") or headers.get(":error-code", "")
            return write_error(self._errors.translate(payload, name))
        if headers.get(":event-type") != "chunk":
            return b""
        return self._events([payload])


@lru_cache(2048)
def _layout(size: int) -> tuple[Callable[[bytes, int], tuple[Any, ...]], bytes, int]:
    """How to split a frame of this size, how it usually begins, and the checksum up to there."""
    sizes = struct.pack(">II", size, len(_USUAL_HEADERS))
    head = sizes + crc32(sizes).to_bytes(4) + _USUAL_HEADERS
    split_at = min(len(head), size - 4)
    parts = struct.Struct(f">{split_at}s{size - 4 - split_at}sII")
    return parts.unpack_from, head, crc32(head)


def _read_headers(data: bytes) -> dict[str, str]:
    """The headers that are strings."""
    headers, at = {}, 0
    while at < len(data):
        kind_at = at + 1 + data[at]
        name, kind, at = data[at + 1 : kind_at], data[kind_at], kind_at + 1
        if kind in (6, 7):
            value_at, at = at + 2, at + 2 + int.from_bytes(data[at : at + 2])
            if kind == 7:
                headers[name.decode()] = data[value_at:at].decode()
        else:
            at += _VALUE_SIZES[kind]
    return headers
