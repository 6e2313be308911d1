"""What a step has used, for its thread and its session. The ledger has the same record."""

from msgspec.structs import replace

from secondchair.agents.state import Spend
from secondchair.store.entry import iterations
from secondchair.store.prices import Prices
from secondchair.wire import usage
from secondchair.wire.blocks import ADVISOR
from secondchair.wire.record import Record

_COUNTED = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation")


class Meter:
    """Gives out each model call and each tool run once."""

    def __init__(self, record: Record, prices: Prices) -> None:
        self._record = record
        self._prices = prices
        self._taken: set[int] = set()

    def owes(self) -> bool:
        return any(call.usage and id(call) not in self._taken for call in self._record.calls)

    def take(self, tool: str | None = None) -> Spend:
        """All that has ended since the last time, or just one tool's share of it."""
        record, taken = self._record, self._taken
        calls = [
            call
            for call in record.calls
            if call.ended and call.usage and id(call) not in taken and tool in (None, ADVISOR)
        ]
        runs = [run for run in record.runs if run.ended and id(run) not in taken]
        runs = [run for run in runs if tool in (None, run.tool)]
        taken.update(map(id, (*calls, *runs)))

        spend = Spend()
        for call in calls:
            counts = usage.iteration("message", call.usage)
            usage.add(spend.counts, {key: counts[key] for key in _COUNTED})
        for billed in iterations(replace(record, calls=calls, runs=runs), self._prices):
            spend.nanodollars += billed.cost or 0
            spend.unpriced |= billed.cost is None and billed.role != "search"
            if billed.searches:
                searches = {"web_search_requests": billed.searches, "web_fetch_requests": 0}
                usage.add(spend.counts, {"server_tool_use": searches})
        return spend
