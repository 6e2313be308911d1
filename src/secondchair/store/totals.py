"""Entries added up by day. Reports and metrics read these sums, never the entries."""

import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from secondchair.store.entry import Entry

DAY = 86_400
OTHER = "(other)"
"""Stands for the names that clients made up, which would otherwise add rows without end."""


class Group(NamedTuple):
    """`executor` and `advisor` are the request's pair; `model` is what was billed."""

    day: str
    tenant: str
    key: str
    executor: str
    advisor: str
    role: str
    model: str
    upstream: str


class Sums(Struct, gc=False):
    """Whatever is counted by request goes to its executor's group. Money is in nano-dollars."""

    requests: int = 0
    failed: int = 0
    offered: int = 0
    """Requests that reached their executor with an advisor declared."""
    consulted: int = 0
    """Requests that consulted it at least once."""
    consultations: int = 0
    calls: int = 0
    """Model calls, failed ones too."""
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    searches: int = 0
    cost: int = 0
    unpriced: int = 0
    caching_saved: int = 0
    caching_would_save: int = 0
    chars_read: int = 0
    chars_kept: int = 0


class Event(NamedTuple):
    """A tool's outcome and its cause, or the policy's action and its reason."""

    day: str
    kind: str
    name: str
    outcome: str
    reason: str


class Totals:
    def __init__(self, entries: Iterable[Entry], known: Container[str]) -> None:
        """`known` holds the model names that are real even if nothing has served them."""
        self.sums: defaultdict[tuple[str, ...], Sums] = defaultdict(Sums)
        """By `Group`, as a plain tuple, which is quicker to make."""
        self.events: Counter[Event] = Counter()
        self._known = known
        for entry in entries:
            self._add(entry)

    def real(self, model: str, entry: Entry) -> str:
        """The name of one of an entry's models, or `OTHER`."""
        if model in self._known or not model:
            return model
        served = any(each.model == model and each.prompt_tokens for each in entry.iterations)
        return model if served else OTHER

    def _add(self, entry: Entry) -> None:
        day = day_of(entry.at)
        executor, advisor = self.real(entry.model, entry), self.real(entry.advisor, entry)
        request = (day, entry.tenant, entry.key, executor, advisor)
        main = self.sums[(*request, "executor", executor, entry.upstream)]
        main.requests += 1
        main.failed += entry.status >= 400
        if advisor and entry.iterations:
            main.offered += 1
            main.consulted += entry.consultations > 0
        main.consultations += entry.consultations
        for each in entry.iterations:
            model = each.model if each.cost != 0 or each.searches else self.real(each.model, entry)
            sums = self.sums[(*request, each.role, model, each.upstream)]
            sums.calls += not each.searches
            sums.input_tokens += each.input_tokens
            sums.output_tokens += each.output_tokens
            sums.cache_read_tokens += each.cache_read_tokens
            sums.cache_write_tokens += each.cache_write_tokens
            sums.searches += each.searches
            if each.cost is None:
                sums.unpriced += 1
            else:
                sums.cost += each.cost
            if each.role == "advisor":
                if each.input_tokens == each.prompt_tokens:
                    sums.caching_would_save += each.caching
                else:
                    sums.caching_saved += each.caching
                if each.native:
                    self.events[Event(day, "tool", "advisor", "ok", "")] += 1
        for run in entry.runs:
            main.chars_read += run.chars_read
            main.chars_kept += run.chars_kept
            self.events[Event(day, "tool", run.tool, run.outcome, run.cause)] += 1
        for found in entry.decisions:
            self.events[Event(day, "policy", found.code, found.action, found.reason)] += 1


class Bounded:
    """Lets the first so many distinct values through, and calls the rest `OTHER`."""

    def __init__(self, limit: int, always: Container[str] = ()) -> None:
        self._limit, self._always = limit, always
        self._seen: set[str] = set()

    def __call__(self, value: str) -> str:
        if value not in self._seen and value not in self._always:
            if len(self._seen) >= self._limit:
                return OTHER
            self._seen.add(value)
        return value


def day_of(at: float) -> str:
    """The UTC date of a Unix time, as `2027-01-31`."""
    return _day(int(at) // DAY)


@lru_cache(64)
def _day(number: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(number * DAY))
