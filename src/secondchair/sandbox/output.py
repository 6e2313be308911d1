"""What a run printed, up to a limit."""

from collections.abc import Callable

_FLOOD = 16
"""Past this many times the limit, a program is taken to be printing in a loop."""


class Output:
    def __init__(self, limit: int, stop: Callable[[], None]) -> None:
        self._limit = limit
        self._stop = stop
        self._size = 0
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}

    @property
    def cut(self) -> bool:
        return self._size > self._limit

    @property
    def flooded(self) -> bool:
        return self._size > self._limit * _FLOOD

    def write(self, stream: str, text: str) -> None:
        if self.flooded:
            return
        data = text.encode()
        self._kept[stream] += data[: max(0, self._limit - self._size)]
        self._size += len(data)
        if self.flooded:
            self._stop()

    def text(self, stream: str) -> str:
        return self._kept[stream].decode(errors="ignore")  # The cut may fall inside a character.
