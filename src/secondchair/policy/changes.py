"""The edits that a plan makes to a request. None is made without being named."""

from secondchair.policy.finding import Edit
from secondchair.wire.record import Decision


class Changes:
    def __init__(self) -> None:
        self.edits: list[Edit] = []
        self.dropped_betas: set[str] = set()
        self.names: list[str] = []
        """For `secondchair-changed`."""
        self.decisions: list[Decision] = []
        """For the ledger."""

    def note(self, name: str) -> None:
        if name not in self.names:
            self.names.append(name)

    def make(self, code: str, change: str, reason: str, *edits: Edit) -> None:
        self.edits += edits
        if (name := f"{code}: {change}") not in self.names:
            self.names.append(name)
            self.decisions.append(Decision(code, "edited", reason))

    def rename_models(self, role: str, edits: list[Edit]) -> None:
        """An alias or an upgrade that is named already needs no second mention."""
        self.edits += edits
        if edits and not any(name.startswith(role) for name in self.names):
            self.note(f"{role}: model id mapped")
