import random
from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data_snapshot import get_snapshot

from secondchair.config import parse
from secondchair.store.entry import enter
from secondchair.store.prices import NANO, Prices
from secondchair.wire.record import ToolRun
from tests.harness import ADVISOR, EXECUTOR
from tests.operations.records import PRICES, model_call, record

MILLION = {"input_tokens": 10**6}
UPSTREAMS = {
    "claude": {"kind": "anthropic"},
    "openai": {"kind": "openai"},
    "deepseek": {"kind": "openai", "base_url": "https://api.deepseek.com/v1"},
    "bedrock": {"kind": "bedrock"},
    "global": {"kind": "bedrock", "inference_profile": "global"},
    "own": {"kind": "openai", "base_url": "http://127.0.0.1:1/v1"},
}


def cost(call, **config):
    entry = enter(record(call), Prices(parse({"upstreams": UPSTREAMS, **config})))
    return None if entry.unpriced else entry.cost / NANO


@pytest.mark.parametrize(
    ("upstream", "provider"),
    [("claude", "anthropic"), ("openai", "openai"), ("deepseek", "deepseek"), ("bedrock", "aws")],
)
def test_every_listed_model_costs_what_genai_prices_says(upstream, provider):
    dice, prices = random.Random(1), Prices(parse({"upstreams": UPSTREAMS}))
    models = get_snapshot().find_provider(None, provider, None).models
    models = [model.id for model in models if model.is_match(model.id)]
    assert models
    for model in models:
        for size in (1000, 90_000, 400_000):
            fresh, read, short, long, output = (dice.randrange(size) for _ in range(5))
            at, speed = 1_798_900_000 - dice.randrange(3 * 10**7), dice.choice(["fast", "standard"])
            call = model_call(
                model,
                upstream=upstream,
                input_tokens=fresh,
                output_tokens=output,
                cache_read_input_tokens=read,
                cache_creation_input_tokens=short + long,
                cache_creation={"ephemeral_1h_input_tokens": long},
                speed=speed,
            )
            listed = genai_prices.calc_price(
                genai_prices.Usage(
                    input_tokens=fresh + read + short + long,
                    output_tokens=output,
                    cache_read_tokens=read,
                    cache_write_tokens=short + long,
                    cache_write_1h_tokens=long,
                ),
                model,
                provider_id=provider,
                genai_request_timestamp=datetime.fromtimestamp(at, UTC),
                price_context={"speed": speed},
            )
            entry = enter(record(call, at=at), prices)
            if listed.total_price or not listed.model_price.__dict__:
                assert entry.cost == pytest.approx(float(listed.total_price * NANO), abs=1), model
                assert not entry.unpriced


def test_each_native_iteration_is_priced_once_at_its_own_model():
    inner = [
        {"type": "compaction", **MILLION},
        {"type": "message", **MILLION},
        {"type": "advisor_message", "model": ADVISOR, **MILLION},
        {"type": "message", "output_tokens": 10**6},
    ]
    call = model_call(
        iterations=inner, output_tokens=10**6, server_tool_use={"web_search_requests": 3}, **MILLION
    )
    entry = enter(record(call, advisor=ADVISOR), PRICES)
    assert [(each.role, each.model, each.cost / NANO) for each in entry.iterations] == [
        ("executor", EXECUTOR, 3),
        ("executor", EXECUTOR, 3),
        ("advisor", ADVISOR, 5),
        ("executor", EXECUTOR, 15),
        ("search", EXECUTOR, 0.03),
    ]
    assert entry.consultations == 1


def test_an_attempt_that_declined_before_any_output_is_counted_but_not_billed():
    inner = [
        {"type": "message", "model": EXECUTOR, **MILLION},
        {"type": "fallback_message", "model": ADVISOR, "output_tokens": 0, **MILLION},
    ]
    assert cost(model_call(iterations=inner)) == 5


@pytest.mark.parametrize(
    ("model", "upstream", "expected"),
    [
        (EXECUTOR, "bedrock", 3.3),
        (EXECUTOR, "global", 3),
        ("claude-haiku-4-5", "bedrock", 1.1),
        (EXECUTOR, "own", 3),
        ("claude-opus-9", "claude", None),
        ("deepseek-chat", "own", None),
        ("gpt-oss-120b", "own", None),
    ],
)
def test_the_price_is_that_of_the_upstream_or_else_unknown(model, upstream, expected):
    assert cost(model_call(model, upstream=upstream, **MILLION)) == expected


def test_an_answer_that_reports_no_usage_has_an_unknown_cost_unless_it_is_free():
    silent = model_call(input_tokens=0, output_tokens=0)
    assert cost(silent) is None
    assert cost(silent, prices={EXECUTOR: {"input": 0, "output": 0}}) == 0
    assert not enter(record(silent, status=529), PRICES).unpriced


def test_an_override_replaces_only_what_it_names():
    call = model_call(output_tokens=10**6, **MILLION)
    assert cost(call, prices={EXECUTOR: {"input": 1}}) == 16
    assert cost(call, prices={EXECUTOR: {"input": 1}, f"claude/{EXECUTOR}": {"input": 2}}) == 17
    assert cost(call, prices={f"bedrock/{EXECUTOR}": {"input": 1}}) == 18
    dated = {"claude-haiku-4-5-20251001": {"input": 7}}
    assert cost(model_call("claude-haiku-4-5", **MILLION), prices=dated) == 7
    own = model_call("qwen", upstream="own", **MILLION)
    assert cost(own, prices={"qwen": {"input": 0, "output": 0}}) == 0
    assert cost(own, prices={"qwen": {"input": 1}}) is None


@pytest.mark.parametrize("name", ["prod", "azure/prod"])
def test_an_override_may_use_the_upstreams_own_id(name):
    upstreams = {**UPSTREAMS, "azure": {"kind": "foundry", "model_ids": {EXECUTOR: "prod"}}}
    settings = {"upstreams": upstreams, "prices": {name: {"input": 1}}}
    assert cost(model_call(upstream="azure", **MILLION), **settings) == 1
    assert cost(model_call(**MILLION), **settings) == 3


@pytest.mark.parametrize(
    ("provider", "prices", "expected"),
    [("searxng", {}, 0), ("brave", {}, None), ("brave", {"brave": {"searches": 5}}, 5_000_000)],
)
def test_a_local_search_costs_what_its_provider_does(provider, prices, expected):
    search = {"provider": provider, "base_url": "http://127.0.0.1:1"}
    if provider == "brave":
        search["api_key_env"] = "MADE_UP"
    runs = [ToolRun("web_search", 0, 1, "ok"), ToolRun("web_search", 0, 1, "unavailable")]
    entry = enter(record(runs=runs), Prices(parse({"search": search, "prices": prices})))
    assert [each.cost for each in entry.iterations] == [expected]


def caching(*prompts, advised=0.0, **usage):
    calls = [model_call(ADVISOR, "advisor", input_tokens=size, **usage) for size in prompts]
    made = record(model_call(**MILLION), *calls, advisor=ADVISOR, advised=advised)
    return sum(each.caching for each in enter(made, PRICES).iterations) / NANO


def test_advisor_caching_loses_on_one_consultation_and_pays_on_several():
    # $5 for a million tokens as they are, $6.25 to write them and $0.50 to read them.
    assert caching(10**6) == 5 - 6.25
    assert caching(10**6, 10**6, 10**6) == 15 - 6.25 - 2 * 0.5
    assert caching(10**6, advised=0.5) == 5 - 6.25 / 2 - 0.5 / 2
    assert caching(0, cache_read_input_tokens=10**6) == 5 - 0.5
