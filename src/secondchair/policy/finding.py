"""What the policy has to say about a request, and the edits that would answer it."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from secondchair.wire.codec import Json
from secondchair.wire.errors import dotted

JsonPath = tuple[str | int, ...]

# Every other code is the id of a feature in the catalog.
CODES = {
    "model_retention": "The model needs 30-day retention",
    "unmapped_model": "The name could stand for any model",
    "invalid_pair": "The executor cannot consult this advisor",
    "platform": "The platform does not offer the arrangement",
    "unknown_tool": "The catalog does not know the tool type",
    "unknown_field": "The catalog does not know the field",
    "unknown_endpoint": "The catalog does not know the endpoint",
}


class Edit(Struct, frozen=True, gc=False):
    path: JsonPath
    value: Any = None
    """None takes the value out."""


class Finding(Struct, frozen=True, gc=False):
    code: str
    path: JsonPath
    reason: str
    """Fixed words and the catalog's names, never the client's, so it may go in the ledger."""
    source: str
    fix: str
    edit: Edit | None = None
    """What would make the request eligible and leave it working."""
    allowed: bool = False
    """Whether `allow` makes an exception for it."""

    def __str__(self) -> str:
        where = f"{dotted(self.path)}: " if self.path else ""
        return f"{where}{self.reason} {self.fix} [{self.code}; {self.source}]"

    @property
    def change(self) -> str:
        """Its edit in a few words."""
        pinned = self.edit is not None and self.edit.value is not None
        return "pinned to direct" if pinned else "removed"


def unexcused(findings: Iterable[Finding]) -> list[Finding]:
    """Those for which `allow` makes no exception."""
    return [each for each in findings if not each.allowed]


def unmendable(findings: Iterable[Finding]) -> list[Finding]:
    """Those that neither `allow` nor an edit answers."""
    return [each for each in findings if not each.allowed and not each.edit]


_GONE = object()


def edited(body: Json, edits: Iterable[Edit]) -> Json:
    """A new body that shares all that it can with `body`. What a removal empties goes too."""
    tree: dict[Any, Any] = {}
    for edit in edits:
        node = tree
        for step in edit.path[:-1]:
            node = node.setdefault(step, {})
        node[edit.path[-1]] = edit
    result = _apply(body, tree)
    return {} if result is _GONE else result


def _apply(value: Any, change: Edit | dict[Any, Any]) -> Any:
    if isinstance(change, Edit):
        return _GONE if change.value is None else change.value
    members = dict(value if isinstance(value, dict) else enumerate(value))
    for step, inner in change.items():
        members[step] = _apply(members.get(step), inner)
    kept = {step: member for step, member in members.items() if member is not _GONE}
    return (kept if isinstance(value, dict) else list(kept.values())) or _GONE
