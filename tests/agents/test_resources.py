import uuid
from base64 import urlsafe_b64encode
from datetime import timedelta

import anthropic
import pytest

from tests.agents.talking import (
    LOOKUP,
    Talk,
    advised_by,
    message,
    of_type,
    query,
    roster,
    toolset,
    until,
)
from tests.harness import ADVISOR, EXECUTOR, Reply, Stall, dump, eventually, thinking

OFF = {"type": "disabled"}
ENTRY = {"type": "advisor", "model": ADVISOR}
SWITCHES = {"type": "multiagent_20261001"}


@pytest.fixture(params=["office", "on_postgresql"], ids=["sqlite", "postgresql"])
def client(request):
    """With a key of its own, and so with nothing saved yet."""
    with request.getfixturevalue(request.param).sdk(f"sk-ant-{uuid.uuid4()}") as client:
        yield client


def test_each_change_to_an_agent_makes_a_version(client):
    agents = client.beta.agents
    model = {"id": EXECUTOR, "effort": "low"}
    first = agents.create(name="a", model=model, system="One.", metadata={"k": "v", "old": "x"})
    second = agents.update(first.id, version=1, model=EXECUTOR, system=None, metadata={"old": None})

    assert (second.version, second.system, second.metadata) == (2, None, {"k": "v"})
    assert second.model.effort.type == "low"
    assert agents.update(first.id, name="a") == second == agents.retrieve(first.id)
    assert agents.retrieve(first.id, version=1) == first
    assert list(agents.versions.list(first.id, limit=1)) == [second, first]
    with pytest.raises(anthropic.ConflictError):
        agents.update(first.id, version=1, name="b")


def fixed_to(value):
    return [{**LOOKUP, "input_schema": {"type": "object", "properties": {"a": {"const": value}}}}]


def test_a_change_from_one_to_true_is_a_change(client):
    talk = Talk(client, tools=fixed_to(1))
    assert client.beta.agents.update(talk.agent.id, tools=fixed_to(True)).version == 2
    talk.sessions.update(talk.id, agent={"tools": fixed_to(True)})
    assert talk.history()[-1].type == "session.updated"


def test_the_longest_number_that_is_accepted_can_be_read_back(client):
    talk = Talk(client, tools=fixed_to(1 - 10**4300))
    assert list(client.beta.agents.list()) == [talk.agent]
    assert talk.retrieve().agent.tools == talk.agent.tools


def test_an_archived_agent_keeps_its_sessions_and_starts_no_more(client):
    talk = Talk(client)
    assert client.beta.agents.archive(talk.agent.id).archived_at
    assert list(client.beta.agents.list()) == []
    assert len(list(client.beta.agents.list(include_archived=True))) == 1
    assert talk.turn("Still there?")[-1].stop_reason.type == "end_turn"
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        client.beta.agents.update(talk.agent.id, name="b")
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        talk.sessions.create(agent=talk.agent.id, environment_id=talk.retrieve().environment_id)


def test_a_roster_pins_versions_and_lists_the_advisor_last(client):
    agents = client.beta.agents
    member = agents.create(name="member", model=EXECUTOR, system="Old.")
    talk = Talk(client, multiagent=roster(ENTRY, member.id, {"type": "self"}))
    agents.update(member.id, system="New.")
    lead = agents.update(talk.agent.id, system="Changed.")

    assert dump(lead.multiagent)["agents"] == [
        {"type": "agent", "id": member.id, "version": 1},
        {"type": "agent", "id": lead.id, "version": 2},
        ENTRY,
    ]
    assert [each.system for each in talk.retrieve().agent.multiagent.agents[:2]] == ["Old.", None]
    assert agents.update(lead.id, multiagent=None).multiagent is None


def test_the_newer_form_merges_and_shows_what_is_not_offered_as_disabled(client):
    agents = client.beta.agents
    member = agents.create(name="member", model=EXECUTOR)
    agent = agents.create(name="a", model=EXECUTOR, multiagent=advised_by())
    assert dump(agent.multiagent) == {**advised_by(), "subagents": OFF, "workflows": OFF}

    subagents = {"type": "enabled", "predefined_agents": [member.id]}
    merged = agents.update(agent.id, multiagent={**SWITCHES, "subagents": subagents}).multiagent
    assert (merged.advisor.model, merged.subagents.inline_agents.type) == (ADVISOR, "disabled")
    cleared = agents.update(agent.id, multiagent={**SWITCHES, "advisor": None}).multiagent
    assert (cleared.advisor.type, cleared.subagents) == ("disabled", merged.subagents)


def test_a_bare_toolset_shows_shell_and_file_tools_disabled_and_can_be_sent_back(client):
    agent = client.beta.agents.create(name="a", model=EXECUTOR, tools=[toolset(), LOOKUP])
    configs = agent.tools[0].configs
    assert {each.name for each in configs if each.enabled} == {"web_search", "web_fetch"}
    assert len(configs) == 8
    same = [tool.to_dict() for tool in agent.tools]
    assert client.beta.agents.update(agent.id, tools=same).version == 1


def fetching(**config):
    return {"tools": [toolset({"name": "web_fetch", **config})]}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (
            {"tools": [toolset({"name": "bash", "enabled": True})]},
            "shell and file tools such as bash",
        ),
        ({"tools": [{"type": "mcp_toolset", "mcp_server_name": "m"}]}, "MCP"),
        ({"mcp_servers": [{"type": "url", "name": "m", "url": "https://example.com"}]}, "MCP"),
        ({"skills": [{"type": "anthropic", "skill_id": "xlsx"}]}, "skills"),
        ({"multiagent": {**SWITCHES, "workflows": {"type": "enabled"}}}, "workflows"),
        ({"multiagent": {**SWITCHES, "subagents": {"type": "enabled"}}}, "inline agents"),
        ({"multiagent": roster(ENTRY, ENTRY)}, "one advisor at most"),
        ({"multiagent": roster({**ENTRY, "max_uses": 1})}, "multiagent.agents.0.max_uses"),
        ({"multiagent": roster({**ENTRY, "max_tokens": 2048})}, "max_tokens"),
        ({"multiagent": roster({**ENTRY, "caching": {"type": "ephemeral"}})}, "caching"),
        ({"multiagent": roster({"type": "self"}, {"type": "self"})}, "listed twice"),
        ({"name": "anthropic.advisor", "multiagent": roster(ENTRY, {"type": "self"})}, "Rename"),
        ({"tools": [{**LOOKUP, "name": "advisor"}], "multiagent": advised_by()}, "two tools"),
        ({"tools": [LOOKUP, LOOKUP]}, "two tools"),
        ({"tools": [toolset({"name": ["bash"]})]}, "tools.0.configs.0.name"),
        (fetching(allowed_domains=["https://example.com"]), "allowed_domains.0"),
        (fetching(allowed_domains=["10.0.0.1"]), "not a public hostname"),
        (fetching(blocked_domains=["example.com/blog"]), "has a path"),
        (fetching(allowed_domains=["a.com"], blocked_domains=["b.com"]), "not both"),
        (fetching(url_sources={"user_input": {"type": "only"}}), "url_sources.user_input"),
        (
            {"tools": [toolset({"name": "web_search", "user_location": {"type": "approximate"}})]},
            "user_location",
        ),
        ({"metadata": {str(key): "v" for key in range(17)}}, "metadata"),
        ({"model": None}, "model"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(office, fields, named):
    response = office.http.post("/v1/agents", json={"name": "a", "model": EXECUTOR, **fields})
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"vault_ids": ["vlt_1"]}, "vaults"),
        ({"resources": [{"type": "file", "file_id": "file_1"}]}, "files"),
        ({"async_tools": {"type": "enabled"}}, "asynchronous tools"),
        ({"initial_events": [{"type": "user.define_outcome"}]}, "outcomes"),
        ({"initial_events": [{"type": "user.message", "content": [{"type": "redacted"}]}]}, "red"),
    ],
)
def test_a_session_that_asks_for_what_is_not_offered_is_refused(client, fields, named):
    with pytest.raises(anthropic.BadRequestError, match=named):
        Talk(client, session=fields)
    assert list(client.beta.sessions.list()) == []


def test_a_header_that_could_not_be_passed_on_is_refused(office):
    route, events = f"/v1/sessions/{Talk(office.client).id}/events", {"events": [message("Go.")]}
    response = office.http.post(route, json=events, headers={"anthropic-workspace-id": b"\xff"})
    assert response.status_code == 400
    assert "anthropic-workspace-id" in response.json()["error"]["message"]


def test_an_environment_is_a_record(client):
    environments = client.beta.environments
    limited = {"type": "limited", "allowed_hosts": ["example.com"]}
    made = environments.create(name="e", config={"type": "cloud", "networking": limited})
    packages = {"type": "cloud", "packages": {"pip": ["numpy"]}}
    changed = environments.update(made.id, config=packages, metadata={"k": "v"})

    assert changed.config.networking == made.config.networking
    assert (changed.name, changed.config.packages.pip) == ("e", ["numpy"])
    assert list(environments.list()) == [changed] == [environments.retrieve(made.id)]
    assert environments.archive(made.id).archived_at
    assert list(environments.list()) == []
    assert environments.delete(made.id).environment_id == made.id
    with pytest.raises(anthropic.NotFoundError):
        environments.retrieve(made.id)


def test_sessions_are_listed_in_pages_both_ways(client):
    sessions, talks = client.beta.sessions, [Talk(client) for _ in range(5)]
    ids = [talk.id for talk in talks]
    assert [each.id for each in sessions.list(limit=2)] == ids[::-1]
    assert [each.id for each in sessions.list(limit=2, order="asc")] == ids
    assert [each.id for each in sessions.list(agent_id=talks[1].agent.id)] == ids[1:2]
    assert list(sessions.list(statuses=["running", "terminated"])) == []
    third = talks[2].retrieve().created_at
    assert [each.id for each in sessions.list(created_at_gt=third)] == ids[:2:-1]
    assert list(sessions.list(created_at_lte=third - timedelta(days=1))) == []

    first = sessions.list(limit=2)
    back = sessions.list(limit=2, page=sessions.list(limit=2, page=first.next_page).prev_page)
    assert ([each.id for each in back.data], back.prev_page) == (ids[:2:-1], None)
    deep = urlsafe_b64encode(b'["desc",false,1,"a",' + b"[" * 5500).decode()
    turned = {"page": first.next_page, "order": "asc"}
    for wrong in (turned, {"page": "é"}, {"page": deep}, {"limit": 0}):
        with pytest.raises(anthropic.BadRequestError, match=next(iter(wrong))):
            sessions.list(**wrong)


def test_events_are_listed_in_pages_and_by_type(client):
    talk = Talk(client)
    events = talk.turn("One.") + talk.turn("Two.")
    assert talk.history(limit=3) == events == talk.history(order="desc", limit=4)[::-1]
    assert talk.history(types=["agent.message"]) == of_type(events, "agent.message")


def test_a_page_of_large_events_ends_early_and_the_next_goes_on(client):
    talk, texts = Talk(client), [letter * 2_000_000 for letter in "abc"]
    talk.send(*texts, {"type": "user.interrupt"})
    page = talk.sessions.events.list(talk.id, types=["user.message"])
    assert (len(page.data), [event.content[0].text for event in page] == texts) == (2, True)


def test_a_sessions_tools_can_change_between_turns(client, model):
    model.queue(EXECUTOR, Reply(thinking("Signed for the old tools."), "Ready."))
    talk = Talk(client)
    talk.turn("Think.")
    talk.sessions.update(talk.id, title="New", agent={"tools": [LOOKUP]})
    updated = talk.history()[-1]
    assert (updated.title, updated.agent.tools[0].name) == ("New", "lookup")
    talk.turn("Go.")
    assert model.requests[-1].tool_names == ["lookup"]
    assert client.beta.agents.retrieve(talk.agent.id).tools == []


def test_a_session_must_be_idle_to_be_archived_or_deleted(client, model):
    model.queue(EXECUTOR, Reply("On and on", fault=Stall()))
    talk = Talk(client)
    talk.send("Go.")
    for action in (talk.sessions.archive, talk.sessions.delete):
        with pytest.raises(anthropic.BadRequestError, match="running"):
            action(talk.id)
    talk.interrupt()
    assert talk.sessions.archive(talk.id).status == "terminated"
    assert talk.history()[-1].type == "session.status_terminated"
    with pytest.raises(anthropic.BadRequestError, match="archived"):
        talk.send("Hello?")
    talk.sessions.delete(talk.id)
    assert list(talk.sessions.list(include_archived=True)) == []


def test_deleting_a_session_ends_its_stream_and_leaves_no_row(office):
    talk = Talk(office.client)
    talk.turn("Remember this.")
    names = [talk.id, talk.threads()[0].id]

    def tables_that_name_it():
        tables = [
            name for [name] in query(office, "SELECT name FROM sqlite_master WHERE type='table'")
        ]
        dumps = {name: repr(query(office, f'SELECT * FROM "{name}"')) for name in tables}
        return [table for table, rows in dumps.items() if any(name in rows for name in names)]

    assert len(tables_that_name_it()) == 5
    with talk.listen() as stream:
        talk.sessions.delete(talk.id)
        assert until(stream, "session.deleted")
        assert list(stream) == []
    assert tables_that_name_it() == []
    eventually(lambda: query(office, "SELECT count(*) FROM workflow_status") == [(0,)])
