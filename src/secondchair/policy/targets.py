"""From the name that a client wrote to a real model on one upstream."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import lru_cache

from secondchair.catalog import Catalog
from secondchair.config import Config
from secondchair.config.upstreams import UpstreamSettings
from secondchair.policy.plan import Target
from secondchair.wire.errors import SetupError

# Bedrock's limit, and the most generous. It also bounds what a client can put in the cache.
_LONGEST_NAME = 2048


class Targets:
    def __init__(self, config: Config, catalog: Catalog) -> None:
        self._config = config
        self._catalog = catalog
        self._cached = lru_cache(maxsize=1024)(self._find)
        for alias, name in config.aliases.items():
            if name in config.aliases:
                raise SetupError(f"aliases.{alias}: {name} is an alias too. Name the model itself.")
        named = {f"aliases.{alias}": name for alias, name in config.aliases.items()}
        named |= {f"advisor.fallbacks.{i}": name for i, name in enumerate(config.advisor.fallbacks)}
        for key, name in named.items():
            if not self.find(name):
                raise SetupError(f"{key}: no upstream serves {name}. Add it to one's `models`.")

    def find(self, name: str) -> Target | None:
        return self._cached(name) if len(name) <= _LONGEST_NAME else None

    def is_mapped(self, target: Target) -> bool:
        return target.upstream_id in self._config.upstreams[target.upstream].model_ids.values()

    def is_among(self, target: Target, patterns: Collection[str]) -> bool:
        """Whether a key's patterns admit the real model. A pattern may be any name for it."""
        return _matches(target.model, patterns) or any(
            (named := self.find(pattern)) and named.model == target.model for pattern in patterns
        )

    def _find(self, written: str) -> Target | None:
        name = self._config.aliases.get(written, written)
        upstreams = self._config.upstreams.items()
        for key, upstream in upstreams:
            if any(_matches(each, upstream.models) for each in (name, *_mapped_to(upstream, name))):
                return self._on(key, upstream, name)
        if known := self._catalog.find(name):
            for key, upstream in upstreams:
                if _matches(known.id, upstream.models):
                    return self._on(key, upstream, name)
        return None

    def _on(self, key: str, upstream: UpstreamSettings, name: str) -> Target:
        find = self._catalog.find
        sent = upstream.model_ids.get(name)
        if sent is None:
            sent = name
            if (known := find(name)) and name in (known.id, *known.dated_ids):
                sent = upstream.model_ids.get(known.id) or known.ids.get(upstream.platform, name)
        # Where the operator's word and the id itself disagree, the one that needs retention counts.
        names = (*_mapped_to(upstream, sent), name)
        candidates = [model for each in (sent, *names) if (model := find(each))]
        facts = max(candidates, key=lambda model: model.needs_retention, default=None)
        return Target(facts.id if facts else names[0], key, sent, facts)


def _mapped_to(upstream: UpstreamSettings, upstream_id: str) -> list[str]:
    return [name for name, mapped in upstream.model_ids.items() if mapped == upstream_id]


def _matches(name: str, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
