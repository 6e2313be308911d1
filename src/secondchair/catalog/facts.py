"""What the catalog knows of features and platforms, and where it read that."""

import re
from typing import Literal

from msgspec import Struct

from secondchair.wire.shapes import ROUTINE_BLOCKS

Verdict = Literal["yes", "qualified", "no", "unknown"]


class _Entry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Source(_Entry, frozen=True, kw_only=True):
    title: str
    date: str
    url: str = ""

    def __str__(self) -> str:
        return ", ".join(filter(None, (self.title, self.date, self.url)))


class Feature(_Entry, frozen=True, kw_only=True):
    """One row of the retention table, and the marks that it leaves in a request."""

    id: str = ""
    """Its finding's code, and its name in `allow` and `remove`."""
    title: str
    source: str = ""
    zdr: Verdict = "unknown"
    hipaa: Verdict = "unknown"
    keeps: str = ""
    """What stays on the server after the response."""
    instead: str = ""
    """The way to do without it, as an imperative."""
    removable: bool = False
    """Whether a request means the same without it."""
    endpoints: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    """Top-level fields, or `outer.inner`."""
    tools: tuple[str, ...] = ()
    direct_tools: tuple[str, ...] = ()
    """Of a tool that filters by default, the versions that do not."""
    context_edits: tuple[str, ...] = ()
    blocks: tuple[str, ...] = ()
    betas: tuple[str, ...] = ()
    """Taken out with the feature. A flag alone marks nothing."""

    def __post_init__(self) -> None:
        if routine := ROUTINE_BLOCKS.intersection(self.blocks):
            raise ValueError(f"A {min(routine)} block passes unread, and so cannot mark a feature")

    @property
    def filters(self) -> bool:
        """Whether it is a tool whose later versions are called from filter code."""
        return bool(self.direct_tools)


class Platform(_Entry, frozen=True, kw_only=True):
    id: str = ""
    title: str
    source: str = ""
    offers: tuple[str, ...] = ()
    """Server-side features that it runs itself."""
    basic_web_tools: bool = False
    """Whether it has only the versions of the web tools that do not filter."""
    covers: tuple[str, ...] = ()
    """Arrangements that need no `covered_by`."""
    excludes: tuple[str, ...] = ()
    """Arrangements that its vendor says it does not offer."""
    lists_models: bool = False
    """Whether it serves only the models that have an id for it."""
    signs_thinking: bool = True
    takes_documents: bool = True
    opaque_names: str = ""
    """A regular expression for the names that could stand for any model."""

    def __post_init__(self) -> None:
        try:
            re.compile(self.opaque_names)
        except re.error as error:
            raise ValueError(f"opaque_names is no regular expression: {error}") from None

    def hides_model(self, name: str) -> bool:
        return bool(self.opaque_names and re.match(self.opaque_names, name, re.IGNORECASE))
