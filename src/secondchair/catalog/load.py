"""The built-in TOML, with an operator's files laid over it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct

from secondchair.catalog.dialects import Dialects
from secondchair.catalog.facts import Feature, Platform, Source
from secondchair.catalog.index import Catalog
from secondchair.catalog.model import Model
from secondchair.registry import SERVER_TOOLS, UPSTREAMS
from secondchair.wire.codec import Json
from secondchair.wire.toml import read_table, typed

_ORIGIN = "the built-in catalog"
_SECTIONS = ("sources", "models", "features", "platforms")


class _Tables(Struct, forbid_unknown_fields=True):
    sources: dict[str, Source]
    models: dict[str, Model]
    features: dict[str, Feature]
    platforms: dict[str, Platform]
    dialects: Dialects | None = None


def load_catalog(extra: Sequence[Path] = ()) -> Catalog:
    """Later files win, key by key, so an override states only what differs."""
    if not extra:
        return _built_in()
    table = _built_in_table(*_SECTIONS, "dialects")
    for file in extra:
        table = _overlay(table, _read(file))
        # Checked after each file, so that an error names the one at fault.
        catalog = _index(table, str(file))
    return catalog


@cache
def _built_in() -> Catalog:
    return _index(_built_in_table(*_SECTIONS), _ORIGIN)


def _built_in_table(*sections: str) -> Json:
    table = {name: _read(Path(__file__).with_name(f"{name}.toml"))[name] for name in sections}
    if "features" in table:
        _add_unlisted(table)
    return table


def _add_unlisted(table: Json) -> None:
    """Give a cautious entry to each registered upstream and tool that the files leave out."""
    for kind in UPSTREAMS:
        third_party = {"signs_thinking": False, "takes_documents": False}
        table["platforms"].setdefault(kind, {**_entry(kind), **third_party})
    for name, tool in SERVER_TOOLS.items():
        verdict = "unknown" if tool.needs_allow else "yes"
        row = {"zdr": verdict, "hipaa": verdict, "tools": tool.types or (name,)}
        table["features"].setdefault(name, {**_entry(name), **row})


def _entry(name: str) -> Json:
    return {"id": name, "title": name, "source": "secondchair"}


def _read(file: Path) -> Json:
    table = read_table(file)
    for section in ("models", "features", "platforms"):
        entries = table.get(section)
        for name, entry in entries.items() if isinstance(entries, dict) else ():
            if isinstance(entry, dict):
                entries[name] = {"source": file.name, **entry, "id": name}  # type: ignore[index]
    return table


def _overlay(under: Json, over: Json) -> Json:
    merged = dict(under)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(under.get(key), dict)
        merged[key] = _overlay(under[key], value) if both_tables else value
    return merged


def _index(table: Json, origin: str) -> Catalog:
    tables = typed(table, _Tables, origin)

    def dialects() -> Dialects:
        return tables.dialects or typed(_built_in_table("dialects")["dialects"], Dialects, _ORIGIN)

    return Catalog(tables.sources, tables.models, tables.features, tables.platforms, dialects)
