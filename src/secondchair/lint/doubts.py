"""Parting a request into what is known, for the policy, and what is not, to be reported."""

from typing import Any

from secondchair.catalog import family
from secondchair.lint.values import Path, Table, Unknown
from secondchair.policy.checks import Policy
from secondchair.policy.uses import DIRECT
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError
from secondchair.wire.request import notable_blocks

_BLANK = {"role": "user", "content": ""}
# A value whose type or model is unknown is unknown as a whole.
_DECIDING = ("type", "model")
# Of any other member, the policy asks only whether it is there.
_LOOKED_INTO = ("context_management", "edits", "multiagent", "agents", "advisor")
_DEEPEST = 8


class Doubts:
    """Tools and messages keep their indexes, so that a finding's path still leads to its place."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._found: list[tuple[Path, Unknown]] = []
        self._advised = False

    def that_matter(self) -> list[tuple[Path, Unknown]]:
        """Those that could have been a finding under this arrangement."""
        models_matter = self._advised or self._policy.limits_models
        features_matter = self._policy.retention != "standard"
        return [
            (path, unknown)
            for path, unknown in self._found
            if (models_matter if "model" in path else features_matter)
        ]

    def request(self, body: Json, *, whole: bool, path: Path = ()) -> Json:
        fields, known = self._policy.catalog.fields, {}
        if isinstance(body, Table) and body.rest:
            self._found.append((path, body.rest))
        self._advised |= bool(body.get("multiagent"))
        for name, value in body.items():
            inner = (*path, name)
            if name == "tools":
                known[name] = self._tools(value, inner, whole=whole)
            elif name == "messages":
                known[name] = [_message(each) for each in value] if isinstance(value, list) else []
            elif name == "requests" and isinstance(value, list):
                known[name] = [self._item(each, (*inner, i)) for i, each in enumerate(value)]
            elif name == "model" and not whole and not isinstance(value, str | Unknown):
                continue
            elif name == "mcp_servers" and not whole and isinstance(value, dict):
                continue  # The Agent SDK's, by name, which the client itself connects to.
            elif (whole or name in fields) and self._may_matter(name):
                known[name] = self._prune(value, inner)
        return {name: value for name, value in known.items() if value is not None}

    def tool(self, tool: Any, path: Path, *, whole: bool = True) -> Json:
        """An empty object stands for one of the client's own tools, which no rule is about."""
        kind = tool.get("type") if isinstance(tool, dict) else tool
        if isinstance(kind, Unknown):
            self._found.append((path if kind is tool else (*path, "type"), kind))
        if isinstance(kind, Unknown) or not isinstance(tool, dict):
            return {}
        known = {"type": kind} if isinstance(kind, str) else {}
        undated = known and family(known["type"]) == kind
        if undated and not whole and kind not in self._policy.catalog.tool_types:
            return {}  # another vendor's, or a framework's
        rest = tool.rest if isinstance(tool, Table) else None
        callers, model = tool.get("allowed_callers", rest), tool.get("model")
        for caller in callers if isinstance(callers, list) else [callers]:
            if isinstance(caller, Unknown):
                self._found.append(((*path, "allowed_callers"), caller))
                callers = DIRECT
        if str(kind).startswith("advisor_"):
            self._advised = True
            model = self._prune(tool.get("model", rest), (*path, "model"))
        settled = {"allowed_callers": callers, "model": model if isinstance(model, str) else None}
        return known | {key: value for key, value in settled.items() if value is not None}

    def _tools(self, tools: Any, path: Path, *, whole: bool) -> list[Json]:
        if isinstance(tools, Unknown):
            self._found.append((path, tools))
        listed = list(tools.values()) if isinstance(tools, dict) else tools
        if not isinstance(listed, list):
            return []
        return [self.tool(tool, (*path, i), whole=whole) for i, tool in enumerate(listed)]

    def _item(self, item: Any, path: Path) -> Json:
        params = item.get("params") if isinstance(item, dict) else item
        if isinstance(params, dict):
            return {"params": self.request(params, whole=True, path=(*path, "params"))}
        self._prune(params, path)
        return {"params": {}}

    def _may_matter(self, name: str) -> bool:
        catalog = self._policy.catalog
        features = [each for key, each in catalog.fields.items() if key.partition(".")[0] == name]
        if name in ("model", "fallbacks", "context_management") or not features:
            return True
        return not all(self._policy.permits(feature.id) for feature in features)

    def _prune(self, value: Any, path: Path) -> Any:
        """None for a value that is unknown, or whose type or model is."""
        if isinstance(value, Unknown):
            self._found.append((path, value))
            return None
        if isinstance(value, list | dict) and len(path) > _DEEPEST:
            return None
        if isinstance(value, list):
            kept = (self._prune(each, (*path, index)) for index, each in enumerate(value))
            return [each for each in kept if each is not None]
        if not isinstance(value, dict):
            return value
        for key in (*_DECIDING, "id") if path[-1] == "model" else _DECIDING:
            if isinstance(value.get(key), Unknown):
                return self._prune(value[key], (*path, key))
        if isinstance(value, Table) and value.rest and path[-1] in _LOOKED_INTO:
            self._found.append((path, value.rest))
        return {
            key: True
            if isinstance(each, Unknown) and key not in _LOOKED_INTO
            else self._prune(each, (*path, key))
            for key, each in value.items()
        }


def _message(message: Any) -> Json:
    """What a program puts in a conversation is not verified; what it spells out is judged."""
    if not isinstance(message, dict):
        return _BLANK
    filled = {"role": "user", "content": _fill(message.get("content"), 0)}
    try:
        notable_blocks([filled])
    except ApiError:
        return _BLANK
    return filled


def _fill(value: Any, depth: int) -> Any:
    if isinstance(value, Unknown) or depth > _DEEPEST:
        return ""
    if isinstance(value, list):
        blank = {"type": "text", "text": ""}
        return [blank if isinstance(each, Unknown) else _fill(each, depth + 1) for each in value]
    if isinstance(value, dict):
        return {key: _fill(each, depth + 1) for key, each in value.items()}
    return value
