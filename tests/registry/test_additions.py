"""An upstream, a search provider and a server tool each take one new file and one line.

Each test does just that to a copy of the package, and starts the real process from the copy.
"""

import shutil
from pathlib import Path

import anthropic
import pytest

import secondchair
from tests.harness import (
    CLIENT_KEY,
    EXECUTOR,
    Reply,
    StartFailed,
    advisor_tool,
    call,
    text_of,
    types,
    user,
)

ADDITIONS = Path(__file__).with_name("additions")
ECHO = (
    "upstreams/echo.py",
    "UPSTREAMS",
    '"echo": Upstream("upstreams.echo:Echo", "upstreams.echo:EchoSettings"),',
)
ALMANAC = (
    "web/providers/almanac.py",
    "SEARCH_PROVIDERS",
    '"almanac": "web.providers.almanac:Almanac",',
)
SHOUT = (
    "tools/shout.py",
    "SERVER_TOOLS",
    '"shout": Tool("tools.shout:Shout", types=("shout_20270102",)),',
)
SHOUT_TOOL = {"type": "shout_20270102", "name": "shout"}
SEARCH_TOOL = {"type": "web_search_20250305", "name": "web_search"}


@pytest.fixture
def extended(tmp_path, start_gateway):
    """Add a file and a line to a copy of the package. Returns a way to start it."""

    def extended(file, table, line):
        package = tmp_path / "secondchair"
        shutil.copytree(Path(secondchair.__file__).parent, package)
        shutil.copy(ADDITIONS / Path(file).name, package / file)
        registry, opening = package / "registry.py", f"\n{table} = {{\n"
        registry.write_text(registry.read_text().replace(opening, f"{opening}    {line}\n"))
        return lambda config: start_gateway(config, env={"PYTHONPATH": str(tmp_path)})

    return extended


def echo(**more):
    return {"kind": "echo", "models": ["parrot"], "prefix": "You said: ", **more}


def test_a_new_upstream_answers_and_advises(extended, fake_anthropic, model):
    upstreams = {"bird": echo(covered_by=["zdr"]), "claude": fake_anthropic.settings()}
    gateway = extended(*ECHO)({"upstreams": upstreams})
    for stream in (False, True):
        assert text_of(gateway.ask("Hello.", model="parrot", stream=stream)) == "You said: Hello."

    model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
    advised = gateway.ask("Sort this.", tools=[advisor_tool("parrot")])
    assert advised.content[1].content.text.startswith("You said: ")

    with pytest.raises(anthropic.BadRequestError, match="bird has no web_search tool of its own"):
        gateway.ask(model="parrot", tools=[SEARCH_TOOL])
    examined = gateway.run("doctor", "--model", "parrot")
    assert "The platform has none." in examined.stdout, examined.stderr


def test_a_new_upstream_is_under_no_terms_and_its_settings_are_checked(extended):
    start = extended(*ECHO)
    with pytest.raises(StartFailed, match="The upstream bird is not covered_by zdr"):
        start({"upstreams": {"bird": echo()}})
    with pytest.raises(StartFailed, match=r"bird\.prefx: No such key\. Did you mean prefix\?"):
        start({"upstreams": {"bird": echo(prefx="")}})


def test_a_new_upstream_with_no_settings_class_has_the_common_keys(extended):
    start = extended(*ECHO[:2], '"echo": Upstream("upstreams.echo:Echo"),')
    with pytest.raises(StartFailed, match=r"bird\.prefix: No such key\. .* base_url, api_key_env"):
        start({"upstreams": {"bird": echo(base_url="http://127.0.0.1")}})


def test_a_new_search_provider_searches_once_it_is_covered(extended, fake_anthropic, model):
    start = extended(*ALMANAC)
    config = {"upstreams": {"claude": fake_anthropic.settings()}, "tools": {"web_search": "local"}}
    with pytest.raises(StartFailed, match="The search provider almanac is not covered_by zdr"):
        start(config | {"search": {"provider": "almanac"}})

    gateway = start(config | {"search": {"provider": "almanac", "covered_by": ["zdr"]}})
    model.queue(EXECUTOR, Reply(call("web_search", {"query": "tides"})), "Noon.")
    message = gateway.ask("When is high tide?", tools=[SEARCH_TOOL])
    assert [hit.url for hit in message.content[1].content] == ["https://almanac.example/tides"]
    assert "On tides: high at noon." in model.requests[-1].prompt


def shout(gateway, messages, *, tool=SHOUT_TOOL, stream=False):
    """The SDK has no type for the new blocks, so this client is not the validating one."""
    http = anthropic.DefaultHttpxClient(trust_env=False)
    with anthropic.Anthropic(base_url=gateway.url, api_key=CLIENT_KEY, http_client=http) as client:
        asked = {"model": EXECUTOR, "max_tokens": 64, "messages": messages}
        if not stream:
            return client.beta.messages.create(**asked, tools=[tool])
        with client.beta.messages.stream(**asked, tools=[tool]) as events:
            return events.get_final_message()


def test_a_new_tool_runs_and_its_history_rebuilds(extended, fake_anthropic, model):
    config = {"allow": ["shout"], "upstreams": {"claude": fake_anthropic.settings()}}
    gateway = extended(*SHOUT)(config)
    for stream in (False, True):
        model.queue(EXECUTOR, Reply(call("shout", {"words": "land ahoy"})), "Done.")
        message = shout(gateway, [user("Tell them.")], stream=stream)
        assert types(message) == ["server_tool_use", "shout_tool_result", "text"]
        last = model.requests[-1].body
        assert "LAND AHOY" in model.requests[-1].prompt

        said = {"role": "assistant", "content": message.to_dict(warnings=False)["content"]}
        shout(gateway, [user("Tell them."), said, user("Thanks.")])
        later = model.requests[-1].body
        assert (later["tools"], later["messages"][:3]) == (last["tools"], last["messages"])


def test_a_new_tool_runs_only_where_the_policy_lets_it(extended, fake_anthropic, model, tmp_path):
    start, upstreams = extended(*SHOUT), {"claude": fake_anthropic.settings()}
    with pytest.raises(anthropic.BadRequestError, match=r'allow = \["shout"]'):
        shout(start({"upstreams": upstreams}), [user("Tell them.")])

    # A verdict in the catalog is about a platform's tool of that name, and not about this one.
    (facts := tmp_path / "facts.toml").write_text('[features.shout]\nzdr = "yes"')
    with pytest.raises(anthropic.BadRequestError, match="may send data where zdr does not hold"):
        shout(start({"upstreams": upstreams, "catalog": [facts]}), [user("Tell them.")])
    assert model.requests == []

    shout(start({"upstreams": upstreams, "retention": "standard"}), [user("Tell them.")])
    assert model.requests[-1].tool_names == ["shout"]


def test_a_new_tool_that_keeps_its_data_here_needs_no_exception(extended, fake_anthropic, model):
    start = extended(*SHOUT[:2], '"shout": Tool("tools.shout:Shout", needs_allow=False),')
    gateway = start({"retention": "hipaa", "upstreams": {"claude": fake_anthropic.settings()}})
    shout(gateway, [user("Tell them.")], tool={"type": "shout", "name": "shout"})
    assert model.requests[-1].tool_names == ["shout"]
