"""A request as the ledger and the log hold it: priced, and with every value bounded.

Names come from clients and counts from upstreams. Whatever they send, the entry can be stored.
"""

from typing import Any, Literal

from msgspec import Struct

from secondchair.store.prices import Prices, Rates
from secondchair.wire.codec import Json
from secondchair.wire.record import Decision, ModelCall, Record, ToolRun

MAX_NAME = 200
MAX_SENTENCE = 1000
MAX_FINDINGS = 50
MAX_COUNT = 10**9

_PLACES = 5


class Iteration(Struct, gc=False, omit_defaults=True):
    """One thing that is billed: a model's pass over a prompt, or searches."""

    role: Literal["executor", "advisor", "search"]
    model: str
    upstream: str
    started: float
    ended: float
    cost: int | None
    """Nano-dollars, or None when there is no price."""
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    searches: int = 0
    native: str = ""
    """Its type in `usage.iterations`, if it ran inside an upstream's call, whose times it bears."""
    cause: str = ""
    caching: int = 0
    """For an advisor: the nano-dollars that caching saved or, if it was off, would have saved."""

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens


class Entry(Struct, gc=False, omit_defaults=True):
    """The fields of `Record`, with its calls as iterations."""

    id: str
    at: float
    endpoint: str
    tenant: str
    key: str
    retention: str
    model: str
    upstream: str
    status: int
    first_byte: float
    seconds: float
    cost: int
    """Of the iterations that have a price."""
    unpriced: int = 0
    consultations: int = 0
    advisor: str = ""
    stream: bool = False
    cause: str = ""
    route: dict[str, str] = {}
    decisions: list[Decision] = []
    changes: list[str] = []
    iterations: list[Iteration] = []
    runs: list[ToolRun] = []


def enter(record: Record, prices: Prices) -> Entry:
    entry = Entry(
        record.id,
        record.at,
        name(record.endpoint),
        record.tenant,
        record.key,
        record.retention,
        name(record.model),
        record.upstream,
        record.status,
        round(record.first_byte, _PLACES),
        round(record.seconds, _PLACES),
        cost=0,
        advisor=record.advisor and name(record.advisor),
        stream=record.stream,
        cause=record.cause and sentence(record.cause),
        route=record.route,
        iterations=iterations(record, prices),
        runs=record.runs,
    )
    for each in entry.iterations:
        if each.cost is None:
            entry.unpriced += 1
        else:
            entry.cost += each.cost
        if each.native and each.role == "advisor":
            entry.consultations += 1
    for run in record.runs:
        run.started, run.ended = _times(run)
        run.cause = sentence(run.cause)
        entry.consultations += run.tool == "advisor"
    if record.decisions or record.changes:
        entry.changes = [sentence(change) for change in record.changes[:MAX_FINDINGS]]
        entry.decisions = [
            Decision(name(each.code), each.action, sentence(each.reason))
            for each in record.decisions[:MAX_FINDINGS]
        ]
    return entry


def iterations(record: Record, prices: Prices) -> list[Iteration]:
    """Everything billed for a request, each thing once and at its own model's price."""
    found: list[Iteration] = []
    for call in record.calls:
        usage, at = call.usage, record.at
        inner = usage.get("iterations")
        if inner and isinstance(inner, list):
            # The top level repeats some of these, and leaves out the others.
            found += _native(call, [each for each in inner if isinstance(each, dict)], at, prices)
        else:
            found.append(each := _priced(call, usage, call.role, call.model, at, prices))
            answered = usage and record.status == 200 and not call.cause
            if answered and not (each.prompt_tokens or each.output_tokens):
                # The upstream gave no counts, so only a free model has a known cost.
                rates = prices.rates(each.model, call.upstream, at)
                each.cost = 0 if rates and not (rates.input or rates.output) else None
        if searches := _inner_count(usage, "server_tool_use", "web_search_requests"):
            model = name(call.model)
            rates = prices.rates(model, call.upstream, at)
            price = rates.searches if rates else None
            found.append(_searches(model, call.upstream, call, searches, price))
    for run in record.runs:
        if run.tool == "web_search" and run.outcome == "ok":
            found.append(_searches(prices.search_provider, "", run, 1, prices.local_search()))
    if record.advisor:
        _weigh_caching(found, record, prices)
    return found


def _native(call: ModelCall, usages: list[Json], at: float, prices: Prices) -> list[Iteration]:
    found = []
    fell_back = any(usage.get("type") == "fallback_message" for usage in usages)
    for usage in usages:
        kind, model = name(str(usage.get("type"))), str(usage.get("model") or call.model)
        model = facts.id if (facts := prices.catalog.find(model)) else model
        each = _priced(
            call, usage, "advisor" if kind == "advisor_message" else call.role, model, at, prices
        )
        each.native = kind
        if fell_back and kind == "message" and not each.output_tokens:
            each.cost = 0  # An attempt that declines before any output is reported but not billed.
        found.append(each)
    return found


def _priced(
    call: ModelCall,
    usage: Json,
    role: Literal["executor", "advisor"],
    model: str,
    at: float,
    prices: Prices,
) -> Iteration:
    model = name(model)
    fresh, output = _count(usage.get("input_tokens")), _count(usage.get("output_tokens"))
    read = _count(usage.get("cache_read_input_tokens"))
    written = _count(usage.get("cache_creation_input_tokens"))
    cost: int | None = 0
    if (prompt := fresh + read + written) or output:
        fast = role == call.role and call.usage.get("speed") == "fast"
        if rates := prices.rates(model, call.upstream, at, prompt, fast):
            long = written and _inner_count(usage, "cache_creation", "ephemeral_1h_input_tokens")
            cost = round(_input_cost(rates, fresh, read, written, long) + output * rates.output)
        else:
            cost = None
    each = Iteration(role, model, call.upstream, *_times(call), cost, fresh, output, read, written)
    if call.cause:
        each.cause = sentence(call.cause)
    return each


def _input_cost(rates: Rates, fresh: float, read: float, written: float, long: int = 0) -> float:
    return (
        rates.call
        + fresh * rates.input
        + read * rates.cache_read
        + written * rates.cache_write
        + min(long, written) * (rates.cache_write_1h - rates.cache_write)
    )


def _searches(
    model: str, upstream: str, during: ModelCall | ToolRun, count: int, price: float | None
) -> Iteration:
    cost = None if price is None else round(count * price)
    return Iteration("search", model, upstream, *_times(during), cost, searches=count)


def _weigh_caching(found: list[Iteration], record: Record, prices: Prices) -> None:
    """Each consultation's prompt extends the last, so with caching only the new part is written."""
    seen = record.advised * found[0].prompt_tokens if found else 0
    for each in found:
        if each.role != "advisor" or not each.cost:
            continue
        prompt = each.prompt_tokens
        if rates := prices.rates(each.model, each.upstream, record.at, prompt):
            if each.input_tokens == prompt:
                cached = _input_cost(rates, 0, min(seen, prompt), max(prompt - seen, 0))
            else:
                cached = each.cost - each.output_tokens * rates.output
            each.caching = round(_input_cost(rates, prompt, 0, 0) - cached)
        seen = prompt


def _times(of: ModelCall | ToolRun) -> tuple[float, float]:
    return round(of.started, _PLACES), round(of.ended, _PLACES)


def _count(value: Any) -> int:
    return value if type(value) is int and 0 <= value <= MAX_COUNT else 0


def _inner_count(usage: Json, table: str, key: str) -> int:
    inner = usage.get(table)
    return _count(inner.get(key)) if isinstance(inner, dict) else 0


def name(text: str, limit: int = MAX_NAME) -> str:
    """Text that any database can store and any terminal can show."""
    if len(text) <= limit and text.isascii() and text.isprintable():
        return text
    # PostgreSQL limits an index's entries in bytes, and these texts are parts of keys.
    data = "".join(c if c.isprintable() else "\ufffd" for c in text[: limit + 1]).encode()
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def sentence(text: str) -> str:
    return name(text, MAX_SENTENCE)
