"""Records to put in a ledger, and ways to read a gateway's."""

import random
import time

import sqlalchemy as sa

from secondchair.config import load, parse
from secondchair.store import tables
from secondchair.store.entry import enter
from secondchair.store.key import Terms
from secondchair.store.key_table import KeyTable
from secondchair.store.ledger import Ledger, opened
from secondchair.store.prices import Prices
from secondchair.store.reports import Reports, Usage
from secondchair.wire.record import Decision, ModelCall, Record, ToolRun, new_request_id
from tests.harness import ADVISOR, EXECUTOR, ask

PRICES = Prices(parse({"search": {"provider": "searxng", "base_url": "http://127.0.0.1:1"}}))
PAIRS = [
    (EXECUTOR, ADVISOR),
    (EXECUTOR, "claude-opus-5"),
    ("claude-haiku-4-5", ADVISOR),
    ("claude-sonnet-5", "claude-opus-5-5"),
    (EXECUTOR, ""),
]
MODELS = {model for pair in PAIRS for model in pair}


def model_call(model=EXECUTOR, role="executor", upstream="claude", times=(0, 1), **usage):
    return ModelCall(role, model, upstream, *times, usage)


def record(*calls, **fields):
    fields = {"model": EXECUTOR, "upstream": "claude", "status": 200, "retention": "zdr", **fields}
    return Record(new_request_id(), "/v1/messages", calls=list(calls), **fields)


def write(database, *records):
    entries = [enter(each, PRICES) for each in records]
    Ledger(database, MODELS).write(entries)
    return entries


def traffic(count, days, keys, seed=0):
    """A team's requests in order of time, the last one now."""
    dice, now = random.Random(seed), time.time()
    for number in range(count):
        at = now - days * 86_400 * (1 - (number + 1) / count) ** 1.3
        (executor, advisor), key = dice.choice(PAIRS), dice.choice(keys)
        made = record(model=executor, advisor=advisor, at=at, key=key, stream=True, first_byte=0.4)
        if dice.random() < 0.02:
            made.status, made.cause, made.upstream = 400, "refused by the policy", ""
            made.decisions = [Decision("code_execution", "refused", "It is not eligible for ZDR.")]
        else:
            _play(made, dice)
        yield made


def _play(made, dice):
    prompt = dice.randrange(2_000, 40_000)

    def step(seconds):
        started, made.seconds = made.seconds, made.seconds + dice.uniform(0.5, 1.5) * seconds
        return started, made.seconds

    def think(model, role, seconds):
        usage = {"input_tokens": prompt, "output_tokens": dice.randrange(200, 1500)}
        made.calls.append(model_call(model, role, times=step(seconds), **usage))

    think(made.model, "executor", 2)
    if dice.random() < 0.2:
        times, read = step(1), dice.randrange(20_000, 90_000)
        made.runs.append(ToolRun("code_execution", *times, "ok", "", read, read // 9))
        made.runs.append(ToolRun("web_search", times[0], times[1] - 0.1, "ok"))
        think(made.model, "executor", 2)
    if made.advisor and dice.random() < 0.55:
        started, made.advised, made.route = made.seconds, dice.random(), {"advisor": "local"}
        failures = [("overloaded", "529 overloaded_error"), ("too_many_requests", "over the limit")]
        ending = dice.choices([("ok", ""), *failures], [95, 2, 3])[0]
        if ending[0] == "ok":
            think(made.advisor, "advisor", 6)
        made.runs.append(ToolRun("advisor", started, made.seconds, *ending))
        think(made.model, "executor", 3)


def database_of(gateway):
    return opened(load(gateway.config_file))


def add_key(storage, name, **terms):
    """Quicker than the command, for a test that is about something else."""
    with opened(parse(storage)) as database:
        return KeyTable(database).add(name, Terms(**terms))


def fails(client, error):
    try:
        ask(client)
    except error:
        return True
    return False


def rows(database):
    with database.engine.connect() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(tables.requests))


def total(database):
    return Usage.total(Reports(database).usage("day").values())
