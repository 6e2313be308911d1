"""The facts, arranged for look-up."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property

from secondchair.catalog.dialects import Dialects
from secondchair.catalog.facts import Feature, Platform, Source
from secondchair.catalog.model import Model

# What platforms put around a model's id. Only these two kinds of ARN end in one; the others end
# in a name that the account chose.
_WRAPPING = re.compile(
    r"""
    (?: arn:[^/]*:(?:foundation-model|inference-profile)/ | (?!arn:).*/ )?
    (?: (?:[a-z-]+\.)? anthropic\. )?
    (?P<id> [^/]+? )
    (?: -\d{8} | -latest | @\w+ )?
    (?: -v\d+ (?::\w+)* )?
    (?: \[1m] )?
    """,
    re.VERBOSE,
)
_LONGEST_NAME = 512


def family(versioned: str) -> str:
    """A type without its date: `web_search` for `web_search_20250305`."""
    stem, _, date = versioned.rpartition("_")
    return stem if date.isdigit() else versioned


class Catalog:
    def __init__(
        self,
        sources: Mapping[str, Source],
        models: dict[str, Model],
        features: dict[str, Feature],
        platforms: dict[str, Platform],
        read_dialects: Callable[[], Dialects],
    ) -> None:
        self._read_dialects = read_dialects
        self.sources = sources
        self.models = models
        self.features = features
        self.platforms = platforms
        self._names = {
            name.lower(): model
            for model in models.values()
            for name in (model.id, *model.dated_ids, *model.ids.values())
        }
        rows = features.values()
        self.tool_types = {kind: row for row in rows for kind in row.tools}
        self.tool_families = {family(kind): row for kind, row in self.tool_types.items()}
        self.fields = {name: row for row in rows for name in row.fields}
        self.blocks = {kind: row for row in rows for kind in row.blocks}
        self.context_edits = {kind: row for row in rows for kind in row.context_edits}
        self.endpoints = {path: row for row in rows for path in row.endpoints}

    @cached_property
    def dialects(self) -> Dialects:
        """Read on first use, since only a cloud upstream needs them."""
        return self._read_dialects()

    def find(self, name: str) -> Model | None:
        """The model behind any platform's id for it."""
        name = name.strip().lower()
        if name in self._names:
            return self._names[name]
        wrapped = len(name) <= _LONGEST_NAME and _WRAPPING.fullmatch(name)
        # Resellers write the version with a dot.
        return self._names.get(wrapped["id"].replace(".", "-")) if wrapped else None

    def advisors_for(self, executor: Model) -> list[Model]:
        """The valid advisors, lowest rank first."""
        valid = [model for model in self.models.values() if executor.pairs_with(model)]
        return sorted(valid, key=lambda model: model.rank or 0)

    def tool_feature(self, kind: str) -> Feature | None:
        """The feature of a tool type, also for a version that the catalog does not list."""
        return self.tool_types.get(kind) or self.tool_families.get(family(kind))

    def cite(self, source: str) -> str:
        return str(self.sources.get(source, source))
