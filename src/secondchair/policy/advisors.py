"""Which models a request's advisor tool may consult."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache

from secondchair.catalog import Model
from secondchair.policy.finding import Finding, JsonPath, unexcused
from secondchair.policy.plan import Refusal, Target
from secondchair.policy.terms import Terms


def choose(
    terms: Terms,
    path: JsonPath,
    name: str,
    executors: list[Target],
    models: Collection[str] | None,
) -> tuple[Target, list[Finding], bool]:
    """The advisor, the findings about it, and whether it is an upgrade of the one named."""
    advisor, found = terms.admit(path, name, models)
    invalid = _judge_pairs(terms, path, executors, advisor)
    if invalid and terms.config.advisor.upgrade_invalid_pair and executors[0].facts:
        valid = terms.catalog.advisors_for(executors[0].facts)
        on_sale = sorted((each for each in valid if each.status == "active"), key=price_order)
        for better, excepted in _passing(terms, (each.id for each in on_sale), executors, models):
            listed = terms.policies[better.upstream].platform.lists_models
            if not listed or better.upstream_id != better.model:
                return better, excepted, True
    return advisor, found + invalid, False


def fallbacks(
    terms: Terms,
    advisor: Target,
    max_tokens: int | None,
    executors: list[Target],
    models: Collection[str] | None,
) -> list[Target]:
    """The operator's fallbacks that this request could have named itself."""
    return [
        target
        for target, _ in _passing(terms, terms.config.advisor.fallbacks, executors, models)
        if target != advisor and not exceeds_cap(target, max_tokens)
    ]


def exceeds_cap(advisor: Target, max_tokens: int | None) -> bool:
    cap = advisor.facts and advisor.facts.max_output
    return bool(cap and max_tokens and max_tokens > cap)


def price_order(model: Model) -> tuple[float, int]:
    """Cheapest first; then, as for models with no known price, the lowest rank."""
    return _price(model.id), model.rank or 0


@cache
def _price(model: str) -> float:
    """Of a typical consultation. genai-prices is slow to import, and only upgrades need it."""
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(input_tokens=20_000, output_tokens=1_600)
        return float(calc_price(usage, model, provider_id="anthropic").total_price)
    except LookupError:
        return float("inf")


def _passing(
    terms: Terms, names: Iterable[str], executors: list[Target], models: Collection[str] | None
) -> Iterator[tuple[Target, list[Finding]]]:
    for name in names:
        try:
            target, found = terms.admit((), name, models)
        except Refusal:
            continue
        if not unexcused(found) and not _judge_pairs(terms, (), executors, target):
            yield target, found


def _judge_pairs(
    terms: Terms, path: JsonPath, executors: list[Target], advisor: Target
) -> list[Finding]:
    judge = terms.claude_api.judge_pair
    return [found for each in executors for found in judge(path, each.facts, advisor.facts)]
