"""Which route each web tool took in a saved reply, and whether the server ran code."""

from collections.abc import Iterator
from typing import Any

from secondchair.lint.values import Path
from secondchair.policy.breach import breach
from secondchair.wire.blocks import RESULT_TYPES, WEB_FETCH, WEB_SEARCH, from_code, is_ours
from secondchair.wire.codec import Json

_WEB_TOOLS = (WEB_SEARCH, WEB_FETCH)


class Reply:
    """A message, the events of a stream, or one such event."""

    def __init__(self, value: Any) -> None:
        self.routes: dict[tuple[str, str], Path] = {}
        """For a tool and `direct`, `filtered` or `local`, where that first shows."""
        self.breach: tuple[Path, str] | None = None
        counted: dict[str, Path] = {}
        ran_here = False
        for path, part in _parts(value, ()):
            ours = is_ours(part.get("tool_use_id") or part.get("id"))
            ran_here |= ours
            if self.breach is None and (sign := breach(part)):
                self.breach = path, sign.reason
            kind = str(part.get("type"))
            tool = part.get("name") if kind == "server_tool_use" else RESULT_TYPES.get(kind)
            if tool in _WEB_TOOLS:
                route = "local" if ours else "filtered" if from_code(part) else "direct"
                self.routes.setdefault((tool, route), path)
            counted.update((tool, (*path, "usage")) for tool in _counted(part))
        # With response_inclusion, the calls that code made are left out, and only counted.
        for tool in counted.keys() - {tool for tool, _ in self.routes}:
            if ran_here or self.breach:
                self.routes[tool, "local" if ran_here else "filtered"] = counted[tool]


def _parts(value: Any, path: Path) -> Iterator[tuple[Path, Json]]:
    """Blocks come before what holds them, since they are the better place to point at."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _parts(item, (*path, index))
    elif isinstance(value, dict):
        if value.get("type") == "message":
            yield from _parts(value.get("content"), (*path, "content"))
        for key in ("message", "content_block", "delta"):
            yield from _parts(value.get(key), (*path, key))
        yield path, value


def _counted(part: Json) -> list[str]:
    usage = part.get("usage")
    counts = usage.get("server_tool_use") if isinstance(usage, dict) else None
    if not isinstance(counts, dict):
        return []
    return [tool for tool in _WEB_TOOLS if counts.get(f"{tool}_requests")]
