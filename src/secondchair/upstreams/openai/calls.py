"""Tool calls, put together from fragments.

Fragments of several calls may be interleaved, so no call is known to be whole before the reply
ends. Servers number them from 0, from 1, all alike or not at all, and may repeat or omit ids.
"""

from collections.abc import Container

from msgspec import Struct, field

from secondchair.upstreams.openai.chunks import Fragment, Function
from secondchair.wire.codec import Json, decode, encode
from secondchair.wire.errors import bad_upstream


class _Call(Struct, gc=False):
    id: str | None
    name: str = ""
    pieces: list[str] = field(default_factory=list)


class Calls:
    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_key: dict[int | str | None, _Call] = {}

    def add(self, fragment: Fragment) -> None:
        function = fragment.function or Function()
        key = fragment.id if fragment.index is None else fragment.index
        call = self._by_key.get(key) if key is not None else None
        if call is None and self._calls and not function.name and not fragment.id:
            call = self._calls[-1]
        if call is None or _begins_another(fragment.id, function, call):
            call = self._by_key[key] = _Call(fragment.id)
            self._calls.append(call)
        call.name = call.name or function.name or ""
        if written := function.arguments:
            call.pieces.append(written if isinstance(written, str) else encode(written).decode())

    def whole(self, inputless: Container[str], *, cut_short: bool) -> list[tuple[str, Json]]:
        """Each call's name and input. Of a reply that was cut short, those that are complete."""
        calls = []
        for call in self._calls:
            written = "".join(call.pieces).strip()
            arguments = _arguments(written or ("" if cut_short else "{}"), call.name in inputless)
            if call.name and arguments is not None:
                calls.append((call.name, arguments))
            elif not cut_short:
                raise bad_upstream("sent a tool call with no name, or with input that is not JSON")
        return calls


def _begins_another(call_id: str | None, function: Function, call: _Call) -> bool:
    """Some servers repeat a call's name in each fragment, and others repeat its id in each call."""
    if not (function.name and call.name):
        return False
    if function.name != call.name or call_id not in (None, "", call.id):
        return True
    opens_object = isinstance(function.arguments, dict) or (function.arguments or "")[:1] == "{"
    return opens_object and _is_whole(call.pieces)


def _is_whole(pieces: list[str]) -> bool:
    """The end comes first, since to read it all at each inner object would take quadratic time."""
    end = next(filter(None, map(str.rstrip, reversed(pieces))), "")
    return end.endswith(("}", "null")) and _arguments("".join(pieces)) is not None


def _arguments(written: str, ignored: bool = False) -> Json | None:
    try:
        value: object = decode(written.encode())
    except ValueError:
        return None
    return value if isinstance(value, dict) else {} if value is None or ignored else None
