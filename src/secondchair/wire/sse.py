"""Server-sent events, from bytes split anywhere, in linear time."""

from secondchair.wire.errors import bad_upstream

MAX_FRAME = 64 * 1024 * 1024


def frame(name: str, data: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


class SseParser:
    """Gives the data of each complete event. Both APIs that we read name the event inside it."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False
        self._at_start = True

    def feed(self, chunk: bytes) -> list[bytes]:
        data, found = self._data, []
        for line in self._lines(chunk):
            if not line:
                if data:
                    found.append(b"\n".join(data))
                    data.clear()
            elif (name := line[:6]) == b"data: ":
                data.append(line[6:])
            elif name != b"event:" and name.partition(b":")[0] == b"data":
                data.append(line[5:])
        self._size = 0 if found or not (data or self._line) else self._size + len(chunk)
        if self._size > MAX_FRAME:
            raise bad_upstream("sent a stream event of more than 64 MB")
        return found

    def _lines(self, chunk: bytes) -> list[bytes]:
        """Those that this chunk completes."""
        if self._after_cr and chunk:
            chunk, self._after_cr = chunk.removeprefix(b"\n"), False
        if b"\r" in chunk:
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = chunk.split(b"\n")
        unfinished = lines.pop()
        if lines and self._line:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
        if lines and self._at_start:
            lines[0], self._at_start = lines[0].removeprefix(b"\xef\xbb\xbf"), False
        self._line += unfinished
        return lines
