"""Server-sent events, from bytes split anywhere, in linear time."""

from codecs import BOM_UTF8

from secondchair.wire.errors import bad_upstream

MAX_FRAME = 64 * 1024 * 1024

_BLANK_LINES = (b"\n\n", b"\n\r\n", b"\r\r", b"\n\r")


def frame(name: str, data: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


class Framer:
    """Cuts a stream after its last whole event, and changes none of its bytes."""

    __slots__ = ("held",)

    def __init__(self) -> None:
        self.held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The events that this chunk completes."""
        held = self.held
        if not held and chunk.endswith(b"\n\n"):
            return chunk
        start = max(len(held) - 2, 0)
        held += chunk
        if len(held) > MAX_FRAME:
            raise bad_upstream("sent a stream event of more than 64 MB")
        found = ((held.rfind(blank, start), len(blank)) for blank in _BLANK_LINES)
        end = max((at + length for at, length in found if at >= 0), default=0)
        frames, held[:end] = bytes(held[:end]), b""
        return frames


def data_of(frames: bytes) -> list[bytes]:
    """The data of each whole event. Both APIs that we read name the event inside it."""
    found: list[bytes] = []
    data: list[bytes] = []
    for line in frames.splitlines():
        if not line:
            if data:
                found.append(b"\n".join(data))
                data = []
        elif (name := line[:6]) == b"data: ":
            data.append(line[6:])
        elif name != b"event:" and name.partition(b":")[0] == b"data":
            data.append(line[5:])
    return found


class SseParser:
    """Gives the data of each event as it is completed."""

    __slots__ = ("_framer", "_mark")

    def __init__(self) -> None:
        self._framer = Framer()
        self._mark = BOM_UTF8

    def feed(self, chunk: bytes) -> list[bytes]:
        if not (frames := self._framer.feed(chunk)):
            return []
        frames, self._mark = frames.removeprefix(self._mark), b""
        return data_of(frames)
