"""Server-sent events, from bytes split anywhere, in linear time."""

from secondchair.wire.errors import bad_upstream

MAX_FRAME = 64 * 1024 * 1024


def frame(name: str, data: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


class SseParser:
    """Gives the data of each complete event. Both APIs that we read name the event inside it."""

    def __init__(self) -> None:
        self._held = bytearray()
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        held = self._held
        if held:
            searched = len(held) - 1
            held += chunk
            if held.find(b"\n\n", searched) < 0:
                if len(held) > MAX_FRAME:
                    raise bad_upstream("sent a stream event of more than 64 MB")
                return []
            chunk = bytes(held)
        *frames, held[:] = chunk.split(b"\n\n")
        if self._at_start and frames:
            frames[0], self._at_start = frames[0].removeprefix(b"\xef\xbb\xbf"), False
        found = []
        for lines in frames:
            before, _, last = lines.rpartition(b"\n")
            if last.startswith(b"data: ") and b"data" not in before:
                found.append(last[6:])
            elif (data := _join_data(lines)) is not None:
                found.append(data)
        return found


def _join_data(lines: bytes) -> bytes | None:
    fields = (line.partition(b":") for line in lines.split(b"\n"))
    data = [value.removeprefix(b" ") for name, _, value in fields if name == b"data"]
    return b"\n".join(data) if data else None
