"""Prometheus metrics. They name no key and no tenant, and only so many models."""

import atexit
import collections
import os
import shutil
import tempfile
from collections.abc import Container, Sequence
from pathlib import Path

from secondchair.store.entry import Entry
from secondchair.store.prices import NANO
from secondchair.store.totals import Bounded, Group, Totals

MAX_UNKNOWN_MODELS = 100
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)
_TOKENS = ("input", "output", "cache_read", "cache_write")


def share_between_workers() -> None:
    """prometheus_client then counts in mapped files, which any worker can add up."""
    # Writing to a mapped file on a full disk kills the process.
    memory = Path("/dev/shm")
    parent = memory if os.access(memory, os.W_OK) else None
    folder = os.environ[_FOLDER_VARIABLE] = tempfile.mkdtemp("-metrics", "secondchair-", parent)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)


class Metrics:
    def __init__(self, known: Container[str]) -> None:
        # It chooses between memory and files as it is imported.
        from prometheus_client import CollectorRegistry, Counter, Histogram, metrics

        metrics.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        self._model = Bounded(MAX_UNKNOWN_MODELS, known)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, "secondchair", registry=registry)

        def histogram(name: str, meaning: str) -> Histogram:
            return Histogram(
                name, meaning, ["model"], "secondchair", registry=registry, buckets=_SECONDS
            )

        billed = "role", "model", "upstream"
        self._requests = counter("requests", "Requests ended.", "model", "upstream", "status")
        self._tokens = counter("tokens", "Tokens of every iteration.", *billed, "type")
        self._cost = counter("cost_dollars", "Cost of the iterations that have a price.", *billed)
        self._unpriced = counter("unpriced", "Iterations that have no price.", *billed)
        self._searches = counter("searches", "Web searches.", *billed)
        self._runs = counter("tool_runs", "Consultations and local tool runs.", "tool", "outcome")
        self._decisions = counter("policy_decisions", "Policy findings.", "code", "action")
        self._filtered = counter("filter_characters", "Characters that filters saw.", "stage")
        self._seconds = histogram("request_seconds", "Time to the end of the reply.")
        self._first_byte = histogram("first_byte_seconds", "Time to the start of a stream.")
        self._code = Bounded(200)
        self.written = counter("ledger_written", "Records that have reached the database.")
        self.failures = counter("ledger_failures", "Tries at the database that failed.")

    def count(self, entries: Sequence[Entry], totals: Totals) -> None:
        alike = collections.defaultdict(list)
        for entry in entries:
            alike[totals.real(entry.model, entry), entry.upstream, entry.status].append(entry)
        for (executor, upstream, status), group in alike.items():
            model = self._model(executor)
            self._requests.labels(model, upstream, status).inc(len(group))
            seconds, first_byte = self._seconds.labels(model), self._first_byte.labels(model)
            for entry in group:
                seconds.observe(entry.seconds)
                if entry.stream and entry.first_byte:
                    first_byte.observe(entry.first_byte)

        for fields, sums in totals.sums.items():
            of = Group(*fields)
            billed = of.role, self._model(of.model), of.upstream
            amounts = [
                (self._cost, billed, sums.cost / NANO),
                (self._unpriced, billed, sums.unpriced),
                (self._searches, billed, sums.searches),
                (self._filtered, ("read",), sums.chars_read),
                (self._filtered, ("kept",), sums.chars_kept),
                *((self._tokens, (*billed, t), getattr(sums, f"{t}_tokens")) for t in _TOKENS),
            ]
            for counter, labels, amount in amounts:
                if amount:
                    counter.labels(*labels).inc(amount)
        for event, times in totals.events.items():
            counter = self._runs if event.kind == "tool" else self._decisions
            counter.labels(self._code(event.name), event.outcome).inc(times)

    def text(self) -> bytes:
        from prometheus_client import CollectorRegistry, generate_latest, multiprocess

        registry = self._registry
        if _FOLDER_VARIABLE in os.environ:
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
