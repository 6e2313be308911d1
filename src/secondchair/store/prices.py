"""What a model costs on an upstream: genai-prices, under the operator's overrides.

genai-prices takes longer over one sum than the gateway takes over a request, so it is asked for
rates, which are kept, and the sums are done here.
"""

import time
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import asdict

from secondchair.catalog import load_catalog
from secondchair.config import Config
from secondchair.config.operations import PriceSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

NANO = 10**9
"""Money is counted in whole billionths of a dollar, so that sums are exact."""

_PROVIDERS = {
    "anthropic": "anthropic",
    "aws": "anthropic",
    "bedrock": "aws",
    "vertex": "google",
    "foundry": "azure",
}
_LISTED_AS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
    "cache_write_1h": "cache_write_1h_mtok",
    "searches": "web_searches_kcount",
    "call": "requests_kcount",
}
_SELF_HOSTED_SEARCH = ("searxng", "folder")
_OPEN_WEIGHTS = "gpt-oss"
# Some prices depend on the time of day, and change on the quarter hour at the finest.
_QUARTER_HOUR = 900


class Rates(Struct, frozen=True, gc=False):
    """Nano-dollars for one of each."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    searches: float | None
    call: float
    above: int = -1
    """These rates hold for prompts of more tokens than this."""


class Prices:
    """The first use imports the price list, which takes a few tenths of a second."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._tiers = lru_cache(4096)(self._find_tiers)
        self.loaded = False
        self.catalog = load_catalog(config.catalog)
        self._overrides = {self._as_billed(name): each for name, each in config.prices.items()}
        self.search_provider = config.search.provider if config.search else "search"

    def _as_billed(self, name: str) -> str:
        """An override may use any of a model's names, but the ledger knows the catalog's id."""
        upstream, slash, model = name.partition("/")
        if not (slash and upstream in self._config.upstreams):
            upstream, slash, model = "", "", name
        facts = self.catalog.find(model)
        return f"{upstream}{slash}{facts.id}" if facts else name

    def load(self) -> None:
        from genai_prices.data_snapshot import get_snapshot

        get_snapshot()
        self.loaded = True

    def rates(
        self, model: str, upstream: str, at: float = 0, prompt: int = 0, fast: bool = False
    ) -> Rates | None:
        """None when there is no price. `at` is a Unix time, by default the present."""
        quarter = int(at or time.time()) // _QUARTER_HOUR
        for rates in self._tiers(model, upstream, quarter, fast):
            if prompt > rates.above:
                return rates
        return None

    def local_search(self) -> float | None:
        """Nano-dollars for one search by the configured provider."""
        price = self._config.prices.get(self.search_provider, PriceSettings()).searches
        if price is None:
            return 0 if self.search_provider in _SELF_HOSTED_SEARCH else None
        return price * NANO / 1000

    def _find_tiers(self, model: str, upstream: str, quarter: int, fast: bool) -> tuple[Rates, ...]:
        """Rates by length of prompt, the longest first."""
        prices: dict[str, Any] = {}
        if info := self._listing(model, upstream):
            moment = datetime.fromtimestamp(quarter * _QUARTER_HOUR, UTC)
            listed = info.get_prices(moment, {"speed": "fast"} if fast else None)
            prices = {ours: getattr(listed, theirs) for ours, theirs in _LISTED_AS.items()}
            # The list leaves out what is not charged for, and so all prices of a free model.
            if any(prices.values()) or not any(vars(listed).values()):
                prices |= {unit: prices[unit] or 0 for unit in ("input", "output")}
        settings = self._config.upstreams.get(upstream)
        theirs = settings.model_ids.get(model, model) if settings else model
        for name in (model, theirs, f"{upstream}/{model}", f"{upstream}/{theirs}"):
            override = asdict(self._overrides.get(name, PriceSettings()))
            prices |= {unit: price for unit, price in override.items() if price is not None}
        if prices.get("input") is None or prices.get("output") is None:
            return ()
        starts = {tier.start for each in prices.values() for tier in getattr(each, "tiers", ())}
        return tuple(_rates(prices, above) for above in sorted({-1, *starts}, reverse=True))

    def _listing(self, model: str, upstream: str) -> ModelInfo | None:
        from genai_prices.data_snapshot import get_snapshot

        settings, snapshot = self._config.upstreams.get(upstream), get_snapshot()
        if settings is None:
            return None
        facts = self.catalog.models.get(model)
        theirs = facts.ids.get(settings.kind, model) if facts else model
        if profile := getattr(settings, "inference_profile", None):
            theirs = f"{profile}.{theirs}"
        names = settings.model_ids.get(model, theirs), theirs, model
        vendor = None if settings.platform == "compatible" else _PROVIDERS.get(settings.kind)
        try:
            providers = [snapshot.find_provider(None, vendor, getattr(settings, "base_url", None))]
        except LookupError:
            providers = []
        if not providers and _OPEN_WEIGHTS not in model:
            # An unknown server that offers a closed model can only be a proxy for its maker.
            providers += [snapshot.find_provider(None, id, None) for id in ("anthropic", "openai")]
        found = (
            provider.find_model(name.lower(), all_providers=snapshot.providers)
            for provider in providers
            for name in names
        )
        return next(filter(None, found), None)


def _rates(prices: dict[str, Any], above: int) -> Rates:
    def rate(unit: str, per: int) -> float | None:
        price: Any = prices.get(unit)
        if hasattr(price, "tiers"):
            reached = [tier.price for tier in price.tiers if tier.start <= above]
            price = reached[-1] if reached else price.base
        return None if price is None else float(price * (NANO // per))

    def tokens(unit: str, *broader: str) -> float:
        """A kind of token with no price of its own costs what the broader kind does."""
        return next(found for each in (unit, *broader) if (found := rate(each, 10**6)) is not None)

    return Rates(
        input=tokens("input"),
        output=tokens("output"),
        cache_read=tokens("cache_read", "input"),
        cache_write=tokens("cache_write", "input"),
        cache_write_1h=tokens("cache_write_1h", "cache_write", "input"),
        searches=rate("searches", 1000),
        call=rate("call", 1000) or 0,
        above=above,
    )


def dollars(cost: int) -> str:
    """To the cent, or finer where that would hide a small cost."""
    amount = abs(cost) / NANO
    places = 2 if amount >= 1 or not cost else 4 if amount >= 0.0001 else 6
    return f"{'-' * (cost < 0)}${amount:,.{places}f}"
