"""For one call, the gateway sends what the official SDK's client for that cloud sends."""

import anthropic
import pytest

from secondchair.catalog import load_catalog
from secondchair.config import parse
from secondchair.upstreams import open_upstream
from tests.clouds.fakes import AWS_KEYS, ENV, PROJECT, REGION, WORKSPACE, on
from tests.harness import UPSTREAM_KEY, UPSTREAM_KEY_ENV, ask, client_tool, text_of, user

MODEL = "claude-haiku-4-5"
AWS = {
    "aws_access_key": AWS_KEYS.access_key,
    "aws_secret_key": AWS_KEYS.secret_key,
    "aws_session_token": AWS_KEYS.token,
    "aws_region": REGION,
}
# The SDK's client, its arguments, and its name for MODEL.
OFFICIAL = {
    "aws": (anthropic.AnthropicAWS, {**AWS, "workspace_id": WORKSPACE}, MODEL),
    "bedrock": (anthropic.AnthropicBedrock, AWS, f"us.anthropic.{MODEL}-20251001-v1:0"),
    "bedrock-messages": (anthropic.AnthropicBedrockMantle, AWS, f"anthropic.{MODEL}"),
    "foundry": (anthropic.AnthropicFoundry, {"api_key": UPSTREAM_KEY}, MODEL),
    "foundry-azure": (anthropic.AnthropicFoundry, {"api_key": UPSTREAM_KEY}, MODEL),
    "vertex": (
        anthropic.AnthropicVertex,
        {"project_id": PROJECT, "region": "global", "access_token": UPSTREAM_KEY},
        f"{MODEL}@20251001",
    ),
}
CALL = {
    "system": "Réponds en 日本語.",
    "tools": [client_tool()],
    "context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]},
    "betas": ["context-management-2025-06-27", "interleaved-thinking-2025-05-14"],
}


def platform_of(cloud):
    return parse({"upstreams": {"cloud": cloud.settings()}}).upstreams["cloud"].platform


def official_client(cloud, arguments=None):
    kind, usual, _ = OFFICIAL[platform_of(cloud)]
    return kind(
        **(arguments or usual),
        base_url=cloud.url + cloud.base_path,
        max_retries=0,
        timeout=30,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
    )


def essence(seen):
    """All that the platform acts on. The fake has verified each signature already.

    The signatures themselves differ, because the SDK also signs headers that describe itself.
    """
    names = ["content-type", "anthropic-beta", "anthropic-workspace-id", "x-api-key"]
    names += ["x-amz-security-token"]
    body = dict(seen.body)
    version = body.pop("anthropic_version", None) or seen.headers["anthropic-version"]
    return {
        "url": (seen.path, seen.query),
        "credential": seen.headers.get("authorization", "").partition(", SignedHeaders")[0],
        "headers": {name: seen.headers.get(name) for name in names},
        "version": version,
        "body": body,
    }


def compare(cloud, theirs, ours):
    theirs, ours = essence(theirs), essence(ours)
    if platform_of(cloud) == "bedrock":
        # Bedrock guarantees the SDK's newer version only from Claude 4.7 on.
        assert (theirs.pop("version"), ours.pop("version")) == ("2026-10-21", "bedrock-2023-05-31")
    assert ours == theirs


def test_a_message_is_sent_as_the_sdk_sends_it(cloud, gateway, model, stream):
    with official_client(cloud) as client:
        direct = ask(client, model=OFFICIAL[platform_of(cloud)][2], stream=stream, **CALL)
    relayed = gateway.ask(model=MODEL, stream=stream, **CALL)
    assert text_of(direct) == text_of(relayed) == "OK."
    compare(cloud, *model.requests)


def test_a_token_count_is_asked_for_as_the_sdk_asks(cloud, gateway, model):
    thinking = {"type": "enabled", "budget_tokens": 4096}
    call = {"messages": [user("Count me.")], "thinking": thinking, **CALL}
    # CountTokens takes no inference profile. The SDK leaves that to its caller.
    name = OFFICIAL[platform_of(cloud)][2].removeprefix("us.")
    with official_client(cloud) as client:
        direct = client.beta.messages.count_tokens(model=name, **call)
    relayed = gateway.client.beta.messages.count_tokens(model=MODEL, **call)
    assert relayed.input_tokens == direct.input_tokens > 0
    compare(cloud, *model.requests)


@on("bedrock")
def test_an_arn_is_encoded_and_signed_as_the_sdk_does_it(cloud, gateway, model):
    arn = f"arn:aws:bedrock:{REGION}:111122223333:inference-profile/us.anthropic.claude-opus-4-8"
    cloud.deployments[arn] = "claude-opus-4-8"
    with official_client(cloud) as client:
        ask(client, model=arn)
    gateway.ask(model=arn)
    compare(cloud, *model.requests)


@on("aws", "bedrock", "bedrock-messages")
def test_an_aws_api_key_is_sent_as_the_sdk_sends_it(cloud, start_gateway, model):
    arguments = {"api_key": UPSTREAM_KEY, "aws_region": REGION}
    if cloud.kind == "aws":
        arguments["workspace_id"] = WORKSPACE
    with official_client(cloud, arguments) as client:
        ask(client, model=OFFICIAL[platform_of(cloud)][2])
    settings = cloud.settings(api_key_env=UPSTREAM_KEY_ENV)
    start_gateway({"upstreams": {"cloud": settings}}).ask(model=MODEL)
    compare(cloud, *model.requests)


@on("aws", "bedrock", "bedrock-messages")
@pytest.mark.parametrize("wrong", [{"aws_secret_key": "wrong"}, {"aws_region": "us-east-1"}])
def test_the_fakes_refuse_a_wrong_signature(cloud, model, wrong):
    _, arguments, name = OFFICIAL[platform_of(cloud)]
    client = official_client(cloud, {**arguments, **wrong})
    with client, pytest.raises(anthropic.PermissionDeniedError):
        ask(client, model=name)
    assert model.take_refusals() == ["The request signature does not match."]


@pytest.mark.parametrize(
    ("platform", "settings", "arguments"),
    [
        ("aws", {"kind": "aws", "region": REGION, "workspace_id": WORKSPACE}, {}),
        ("bedrock", {"kind": "bedrock", "region": REGION}, {}),
        ("bedrock-messages", {"kind": "bedrock", "region": REGION, "api": "messages"}, {}),
        ("foundry", {"kind": "foundry", "resource": "made-up"}, {"resource": "made-up"}),
        *(
            ("vertex", {"kind": "vertex", "project": PROJECT, "region": name}, {"region": name})
            for name in ("global", "us", "eu", "us-east5")
        ),
    ],
)
async def test_the_default_address_is_the_sdks(platform, settings, arguments, monkeypatch):
    """Nothing is sent."""
    for name, value in {**ENV, UPSTREAM_KEY_ENV: UPSTREAM_KEY}.items():
        monkeypatch.setenv(name, value)
    config = parse({"upstreams": {"cloud": {**settings, "api_key_env": UPSTREAM_KEY_ENV}}})
    upstream = open_upstream("cloud", config.upstreams["cloud"], load_catalog())
    await upstream.aclose()
    kind, usual, _ = OFFICIAL[platform]
    with kind(**{**usual, **arguments}) as client:
        assert upstream.base_url == str(client.base_url).rstrip("/")
