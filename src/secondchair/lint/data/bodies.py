"""HTTP bodies as recorders and loggers keep them: JSON or an event stream, inside a string."""

import re
import zlib
from typing import Any

from secondchair.lint.data import json_text
from secondchair.lint.values import Broken
from secondchair.wire.sse import MAX_FRAME, SseParser

_OPENING = re.compile(r'\s*(?:\[?\s*\{\s*"|(event|data):)')
_GZIP = b"\x1f\x8b"


def read_body(body: str | bytes) -> Any:
    """The value inside, or None if it is neither. A stream gives the list of its events."""
    try:
        if isinstance(body, bytes):
            # VCR keeps a compressed body as it came.
            if body.startswith(_GZIP):
                body = zlib.decompressobj(wbits=31).decompress(body, MAX_FRAME)
            body = body.decode()
        if opening := _OPENING.match(body):
            data = body.encode()
            return read_stream(data) if opening[1] else json_text.parse(data)
    except Broken, UnicodeError, zlib.error:
        pass
    return None


def read_stream(data: bytes) -> list[Any]:
    events = []
    for event in SseParser().feed(data + b"\n\n"):
        try:
            events.append(json_text.parse(event))
        except Broken as broken:
            start = len(data[: max(data.find(event), 0)].decode(errors="replace"))
            raise Broken(str(broken), start + broken.at) from None
    return events
