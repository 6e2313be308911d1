"""A request as one platform takes it. What is removed is reported; what matters is refused."""

import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from secondchair.catalog.dialects import Dialects
from secondchair.upstreams.base import Call
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, invalid
from secondchair.wire.request import Skimmed, notable_blocks
from secondchair.wire.skim import may_hold

# A long request's messages keep the client's own spaces.
_SOURCE_OBJECT = re.compile(rb'"source"\s*:\s*\{')


class _Flags(NamedTuple):
    kept: tuple[str, ...]
    changes: tuple[str, ...]
    lost_fields: tuple[str, ...]
    lost_unknown: bool
    """Whether a flag was removed whose fields the catalog does not know."""


class Fitter:
    def __init__(self, upstream: str, platform: str, dialects: Dialects) -> None:
        self.dialect = dialects.platforms[platform]
        self._who = f"the upstream {upstream!r} ({platform})"
        self._beta_fields = dialects.beta_fields
        self._known_fields = {name for name, known in dialects.common_fields.items() if known}
        self._known_fields.update(*dialects.beta_fields.values())
        self._refused = [name for name, refused in self.dialect.refuses.items() if refused]
        self._unread = [kind for kind, read in self.dialect.sources.items() if not read]
        # A client sends the same flags every time.
        self._flags = lru_cache(64)(self._sort_flags)

    def fit(self, call: Call) -> tuple[Json, tuple[str, ...]]:
        """A copy of the body, and the beta flags to go with it."""
        body = call.body
        for name in self._refused:
            if body.get(name):
                raise invalid(
                    [name], f"{self._who} does not offer this. Remove it, or use another upstream."
                )
        flags = self._flags(call.betas)
        for change in flags.changes:
            call.record.changed(change)
        lost = [*flags.lost_fields, *self._refused]
        for name, models in self.dialect.drops.items():
            if name in body and any(fnmatchcase(call.target.model, each) for each in models):
                lost.append(name)
        for path in lost:
            if (edited := _without(body, path.split("."))) is not body:
                call.record.changed(f"removed {path}")
                body = edited
        body = dict(body)
        if flags.lost_unknown:
            for name in [name for name in body if name not in self._known_fields]:
                call.record.changed(f"removed {_shown(name)}")
                del body[name]
        return body, flags.kept

    def check(self, body: Json, data: bytes) -> None:
        """Refuse what the platform would, before the upload. `data` is `body`, encoded."""
        if len(data) > (limit := self.dialect.request_bytes):
            raise ApiError(
                413,
                f"The request is {len(data)} bytes, and {self._who} takes at most {limit}."
                " Send fewer or smaller images and documents.",
            )
        first = data.find(b'"source"') if self._unread else -1  # Far quicker than the pattern.
        if first < 0 or not _SOURCE_OBJECT.search(data, first):
            return
        for path, block in notable_blocks(body["messages"]):
            if block["type"] in ("image", "document") and block["source"]["type"] in self._unread:
                raise invalid(
                    [*path, "source"],
                    f"{self._who} cannot read a {block['source']['type']} source."
                    " Send the content as base64.",
                )

    def _sort_flags(self, flags: tuple[str, ...]) -> _Flags:
        # Bytes that are not text could not be signed, and no real flag has any.
        spellings = {
            flag: self.dialect.spelling(flag) if flag.isascii() else None for flag in flags
        }
        removed = [flag for flag, spelling in spellings.items() if not spelling]
        kept = tuple(dict.fromkeys(filter(None, spellings.values())))
        changes = tuple(
            f"renamed beta {flag} to {spelling}" if spelling else f"removed beta {_shown(flag)}"
            for flag, spelling in spellings.items()
            if spelling != flag
        )
        needed = {path for flag in kept for path in self._beta_fields.get(flag, ())}
        lost = {path for flag in removed for path in self._beta_fields.get(flag, ())}
        unknown = any(flag not in self._beta_fields for flag in removed)
        return _Flags(kept, changes, tuple(sorted(lost - needed)), unknown)


def _shown(name: str) -> str:
    """A client's name for something, if it is fit for a header and the ledger."""
    plain = len(name) <= 64 and name.replace("-", "_").isidentifier() and name.isascii()
    return name if plain else "(unnamed)"


def _without(value: Any, path: list[str]) -> Any:
    """`value` without the field at `path`: the same object if it had none."""
    if isinstance(value, Skimmed):
        opened = value.opened() if may_hold(path) else []
        return value if (edited := _without(opened, path)) is opened else edited
    if isinstance(value, list):
        items = [_without(item, path) for item in value]
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    name = path[0]
    if not isinstance(value, dict) or name not in value:
        return value
    if len(path) == 1:
        return {key: item for key, item in value.items() if key != name}
    inner = _without(value[name], path[1:])
    return value if inner is value[name] else {**value, name: inner}
