"""What each cloud is sent: model ids, beta flags, fields, sources and sizes."""

import json

import anthropic
import pytest

from secondchair.catalog import load_catalog
from tests.clouds.fakes import CLOUDS, ENV, REGION, FakeBedrock, FakeFoundry, on
from tests.harness import ADVISOR, ADVISOR_BETA, EXECUTOR, advisor_tool, client_tool, text_of, user

MODEL = "claude-opus-4-8"
PARTNERS = ("bedrock", "bedrock-messages", "vertex")
CLAUDE_CODE_BETAS = [
    "claude-code-20250219",
    "interleaved-thinking-2025-05-14",
    "context-management-2025-06-27",
    "per-turn-control-2026-07-01",
    "mid-conversation-tool-changes-2026-07-01",
    "thinking-token-count-2026-05-13",
    "advanced-tool-use-2025-11-20",
    "effort-2025-11-24",
]


def post(gateway, betas=(), **fields):
    body = {"model": MODEL, "max_tokens": 64, "messages": [user("Hello.")], **fields}
    headers = {"anthropic-beta": ",".join(betas)} if betas else {}
    return gateway.http.post("/v1/messages", json=body, headers=headers)


def changes(response):
    assert response.status_code == 200, response.text
    return set(filter(None, response.headers.get("secondchair-changed", "").split(", ")))


def betas_of(seen):
    return seen.body.get("anthropic_beta") or seen.betas


def test_every_cloud_has_a_dialect():
    assert load_catalog().dialects.platforms.keys() == CLOUDS.keys()


def test_a_plain_request_is_not_edited(cloud, gateway):
    assert changes(post(gateway)) == set()


def test_claude_codes_flags_and_fields_are_accepted(cloud, gateway, model):
    fields = {
        "messages": [
            user("Hello."),
            {"role": "system", "content": "Be brief.", "output_config": {"effort": "low"}},
        ],
        "tools": [client_tool(), client_tool("rare", defer_loading=True)],
        "thinking": {"type": "adaptive", "display": "omitted"},
        "output_config": {"effort": "high"},
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        "metadata": {"user_id": "device"},
    }
    assert post(gateway, CLAUDE_CODE_BETAS, **fields).status_code == 200
    [seen] = model.requests
    assert {name: seen.body[name] for name in fields} == fields


@on(*PARTNERS)
def test_an_unknown_flag_is_removed_with_its_fields_and_reported(cloud, gateway, model):
    response = post(gateway, ["novelty-2099-01-01", "context-1m-2025-08-07"], novelty={"on": True})
    assert changes(response) == {"removed beta novelty-2099-01-01", "removed novelty"}
    assert betas_of(model.requests[0]) == ["context-1m-2025-08-07"]


@on("aws", "foundry")
def test_an_unknown_flag_is_kept_where_anthropic_runs_the_api(cloud, gateway, model):
    cloud.extra_fields = {"novelty"}
    assert changes(post(gateway, ["novelty-2099-01-01"], novelty=1)) == set()
    assert (model.requests[0].betas, model.requests[0].body["novelty"]) == (
        ["novelty-2099-01-01"],
        1,
    )


@on(*PARTNERS)
def test_a_known_flag_takes_its_nested_fields_and_nothing_else(cloud, gateway, model):
    marker = {"type": "ephemeral", "scope": "global"}
    response = post(
        gateway,
        ["prompt-caching-scope-2026-01-05", "task-budgets-2026-03-13"],
        system=[{"type": "text", "text": "Be kind.", "cache_control": marker}],
        output_config={"effort": "low", "task_budget": {"type": "tokens", "total": 50_000}},
    )
    assert changes(response) == {
        "removed beta prompt-caching-scope-2026-01-05",
        "removed system.cache_control.scope",
        "removed beta task-budgets-2026-03-13",
        "removed output_config.task_budget",
    }
    body = model.requests[0].body
    assert body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert body["output_config"] == {"effort": "low"}


@on(*PARTNERS)
def test_a_flag_with_another_name_there_is_renamed_once(cloud, gateway, model):
    theirs = "tool-search-tool-2025-10-19"
    response = post(gateway, ["advanced-tool-use-2025-11-20", theirs])
    assert changes(response) == {f"renamed beta advanced-tool-use-2025-11-20 to {theirs}"}
    assert betas_of(model.requests[0]) == [theirs]


@on("bedrock")
def test_flags_in_the_body_cannot_go_round_the_policy(cloud, gateway, model):
    response = post(gateway, anthropic_beta=["context-1m-2025-08-07"])
    assert changes(response) == {"removed anthropic_beta"}
    assert not betas_of(model.requests[0])


@on("bedrock")
def test_automatic_caching_is_removed_only_for_models_that_reject_it(cloud, gateway):
    marker = {"type": "ephemeral"}
    assert changes(post(gateway, cache_control=marker, model=EXECUTOR)) == {"removed cache_control"}
    assert changes(post(gateway, cache_control=marker)) == set()


@on(*PARTNERS, "foundry")
def test_a_residency_setting_is_refused_and_never_dropped(cloud, gateway, model):
    response = post(gateway, ["novelty-2099-01-01"], inference_geo="us")
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith("inference_geo: the upstream 'cloud'")
    assert not model.requests


@on(*PARTNERS)
@pytest.mark.parametrize(
    "source",
    [{"type": "url", "url": "https://example.com/a.png"}, {"type": "file", "file_id": "f"}],
)
def test_a_source_that_the_cloud_cannot_read_is_refused_by_its_path(cloud, gateway, model, source):
    response = post(gateway, messages=[user("See.", {"type": "image", "source": source})])
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith("messages.0.content.1.source: ")
    assert not model.requests


@on(*PARTNERS)
def test_such_a_source_is_found_in_a_long_request_that_has_spaces(cloud, gateway, model):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    messages = [user("Long. " * 5000, image)]
    body = {"model": EXECUTOR, "max_tokens": 9, "messages": messages, "tools": [advisor_tool()]}
    headers = {"anthropic-beta": ADVISOR_BETA}
    response = gateway.http.post("/v1/messages", content=json.dumps(body), headers=headers)
    assert response.json()["error"]["message"].startswith("messages.0.content.1.source: ")
    assert not model.requests


def test_header_bytes_that_are_not_text_go_to_no_cloud(cloud, gateway, model):
    body = {"model": MODEL, "max_tokens": 64, "messages": [user("Hello.")]}
    refused = gateway.http.post("/v1/messages", json=body, headers={"anthropic-version": b"2\xff"})
    assert refused.json()["error"]["message"].startswith("anthropic-version: ")
    assert not model.requests
    sent = gateway.http.post("/v1/messages", json=body, headers={"anthropic-beta": b"x\xff"})
    assert changes(sent) == {"removed beta (unnamed)"}


@on("bedrock")
def test_a_tool_schema_that_only_looks_like_a_source_is_sent(cloud, gateway):
    assert (
        changes(
            post(
                gateway,
                tools=[client_tool(input_examples=[{"source": {"kind": "url"}, "type": "url"}])],
            )
        )
        == set()
    )


@on("bedrock")
def test_a_request_over_the_clouds_limit_is_refused_before_the_upload(cloud, gateway, model):
    response = post(gateway, messages=[user("x" * cloud.limit)])
    assert (response.status_code, response.json()["error"]["type"]) == (413, "request_too_large")
    assert str(cloud.limit) in response.text
    assert not model.requests


@on("bedrock")
@pytest.mark.parametrize("name", ["..", "a b", "claude;x", "a?b", "é"])
def test_a_name_that_cannot_be_a_bedrock_id_is_refused(cloud, gateway, model, name):
    assert post(gateway, model=name).status_code in (400, 404)
    assert not model.requests


@on("vertex")
def test_a_model_name_stays_inside_its_path_segment(cloud, gateway, model):
    assert post(gateway, model="../../endpoints/1:predict?x=#").status_code == 404
    [seen] = model.requests
    assert seen.path.endswith("/models/..%2F..%2Fendpoints%2F1%3Apredict%3Fx%3D%23:rawPredict")
    assert model.take_refusals()


@on("bedrock")
@pytest.mark.parametrize(
    ("written", "sent"),
    [
        (MODEL, f"us.anthropic.{MODEL}"),
        (f"anthropic.{MODEL}", f"us.anthropic.{MODEL}"),
        (f"global.anthropic.{MODEL}", f"global.anthropic.{MODEL}"),
    ],
)
def test_a_bedrock_id_gets_the_regions_own_profile(cloud, gateway, model, written, sent):
    gateway.ask(model=written)
    assert model.requests[0].path == f"/model/{sent}/invoke"


def test_an_operator_extends_the_dialect_with_a_catalog_file(fakes, start_gateway, model):
    fake = fakes(FakeBedrock)
    fake.strict = False
    extra = """
        [dialects.platforms.bedrock.betas]
        "fast-mode-2026-02-01" = true
        "context-1m-2025-08-07" = false
    """
    settings = fake.settings(inference_profile="global")
    config = {"catalog": ["extra.toml"], "upstreams": {"cloud": settings}}
    gateway = start_gateway(config, env=ENV, files={"extra.toml": extra})
    flags = ["fast-mode-2026-02-01", "context-1m-2025-08-07", "effort-2025-11-24"]
    assert changes(post(gateway, flags, speed="fast")) == {"removed beta context-1m-2025-08-07"}
    [seen] = model.requests
    assert (betas_of(seen), seen.body["speed"]) == ([flags[0], flags[2]], "fast")
    assert seen.path.startswith("/model/global.")


PROFILE = f"arn:aws:bedrock:{REGION}:111122223333:application-inference-profile/"


@pytest.mark.parametrize(("kind", "prefix"), [(FakeBedrock, PROFILE), (FakeFoundry, "team-")])
def test_the_checks_see_the_real_model_behind_an_operators_id(
    fakes, start_gateway, model, kind, prefix
):
    fake = fakes(kind)
    ids = {EXECUTOR: prefix + "a1", ADVISOR: prefix + "b2", "claude-fable-5": prefix + "c3"}
    fake.deployments = {theirs: real for real, theirs in ids.items()}
    gateway = start_gateway({"upstreams": {"cloud": fake.settings(model_ids=ids)}}, env=ENV)
    assert text_of(gateway.ask(model=EXECUTOR, tools=[advisor_tool(ids[ADVISOR])])) == "OK."
    with pytest.raises(anthropic.BadRequestError, match="claude-fable-5"):
        gateway.ask(model=ids["claude-fable-5"])
    with pytest.raises(anthropic.BadRequestError, match=EXECUTOR):
        gateway.ask(model=ids[ADVISOR], tools=[advisor_tool(ids[EXECUTOR])])
    assert [seen.model for seen in model.requests] == [EXECUTOR]
