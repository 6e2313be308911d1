"""What a step has used, thread by thread. The ledger has the same record."""

from operator import attrgetter

from msgspec.structs import replace

from secondchair.agents.state import Spend, Thread
from secondchair.store.entry import iterations
from secondchair.store.prices import Prices
from secondchair.wire import usage
from secondchair.wire.blocks import ADVISOR
from secondchair.wire.record import ModelCall, Record, ToolRun

_COUNTED = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation")


class Meter:
    """Gives out each model call and each search once, whether it failed or not."""

    def __init__(self, record: Record, prices: Prices, thread: Thread) -> None:
        self._record = record
        self._prices = prices
        self._thread = thread
        self._taken: set[int] = set()

    def take(self) -> list[tuple[str, Spend]]:
        """All that has ended since the last time, each with the id of the thread that pays."""
        record, taken = self._record, self._taken
        charges = []
        for call in record.calls:
            if call.ended and call.usage and id(call) not in taken and (payer := self._payer(call)):
                taken.add(id(call))
                charges.append((payer, self._priced([call], [])))
        for run in record.runs:
            if run.ended and id(run) not in taken:
                taken.add(id(run))
                charges.append((self._thread.id, self._priced([], [run])))
        return [(payer, spend) for payer, spend in charges if spend.counts]

    def _payer(self, call: ModelCall) -> str | None:
        """Consultations may overlap, but each ends as soon as its model call does."""
        if call.role == "executor":
            return self._thread.id
        runs = [run for run in self._record.runs if run.tool == ADVISOR]
        threads = [each.event for each in self._thread.calls if each.name == ADVISOR]
        later = [run for run in runs if run.ended >= call.ended]
        return threads[runs.index(min(later, key=attrgetter("ended")))] if later else None

    def _priced(self, calls: list[ModelCall], runs: list[ToolRun]) -> Spend:
        spend = Spend()
        for call in calls:
            counts = usage.iteration("message", call.usage)
            usage.add(spend.counts, {key: counts[key] for key in _COUNTED})
        for billed in iterations(replace(self._record, calls=calls, runs=runs), self._prices):
            spend.nanodollars += billed.cost or 0
            spend.unpriced |= billed.cost is None and billed.role != "search"
            if billed.searches:
                # The hosted API does not count fetches either.
                searches = {"web_search_requests": billed.searches, "web_fetch_requests": 0}
                usage.add(spend.counts, {"server_tool_use": searches})
        return spend
