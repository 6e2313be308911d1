"""Who can see a session, what is kept of it, and on whose terms it runs."""

import base64
import re
from contextlib import contextmanager

import anthropic
import psycopg
import pytest
from psycopg.sql import SQL, Identifier

from secondchair.agents.state import Session
from secondchair.agents.storage import Cipher
from secondchair.agents.tables import SCHEMA
from secondchair.config import Config
from secondchair.engine.keyring import Keyring
from secondchair.store import key_table, ledger
from secondchair.store.database import Database
from secondchair.store.key import Terms
from secondchair.store.prices import NANO
from tests.agents.talking import (
    LOOKUP,
    WORKER,
    Talk,
    advised_by,
    of_type,
    query,
    roster,
    said,
    settings,
    tool_result,
    toolset,
    until,
)
from tests.harness import (
    ADVISOR,
    CLIENT_KEY,
    EXECUTOR,
    Gate,
    Gateway,
    HttpError,
    Reply,
    Stall,
    call,
    eventually,
)
from tests.operations.schemas import differences

MARKER = "zebra-quartz-marker"


@contextmanager
def keys_of(gateway):
    with ledger.opened(Config(state_dir=gateway.state_dir)) as database:
        yield key_table.KeyTable(database)


def new_key(gateway, name, **terms):
    with keys_of(gateway) as keys:
        return gateway.sdk(keys.add(name, Terms(**terms)))


@pytest.fixture(scope="module")
def keyed(fake_anthropic):
    upstream = fake_anthropic.settings(api_key_env="FAKE_UPSTREAM_KEY")
    with Gateway({**settings(fake_anthropic), "upstreams": {"fake": upstream}}) as gateway:
        yield gateway


def assert_hidden(talk, stranger):
    beta, session, thread = stranger.beta, talk.retrieve(), talk.threads()[0].id
    agent, place, within = talk.agent.id, session.environment_id, {"session_id": talk.id}
    for attempt in (
        lambda: beta.agents.retrieve(agent),
        lambda: beta.agents.update(agent, name="mine"),
        lambda: beta.agents.archive(agent),
        lambda: beta.agents.versions.list(agent),
        lambda: beta.agents.create(name="a", model=EXECUTOR, multiagent=roster(agent)),
        lambda: beta.environments.retrieve(place),
        lambda: beta.environments.update(place, name="mine"),
        lambda: beta.environments.archive(place),
        lambda: beta.environments.delete(place),
        lambda: beta.sessions.create(agent=agent, environment_id=place),
        lambda: beta.sessions.retrieve(talk.id),
        lambda: beta.sessions.update(talk.id, title="mine"),
        lambda: beta.sessions.archive(talk.id),
        lambda: beta.sessions.delete(talk.id),
        lambda: beta.sessions.events.list(talk.id),
        lambda: beta.sessions.events.stream(talk.id),
        lambda: beta.sessions.events.send(talk.id, events=[{"type": "user.interrupt"}]),
        lambda: beta.sessions.threads.list(talk.id),
        lambda: beta.sessions.threads.retrieve(thread, **within),
        lambda: beta.sessions.threads.archive(thread, **within),
        lambda: beta.sessions.threads.events.list(thread, **within),
        lambda: beta.sessions.threads.events.stream(thread, **within),
    ):
        with pytest.raises(anthropic.NotFoundError):
            attempt()
    assert [*beta.agents.list(), *beta.environments.list(), *beta.sessions.list()] == []
    with pytest.raises(anthropic.NotFoundError):
        beta.sessions.threads.events.list(thread, session_id=Talk(stranger).id)
    assert talk.client.beta.agents.retrieve(agent) == talk.agent


def test_one_tenant_cannot_see_anothers_agents_or_sessions(keyed):
    talk = Talk(new_key(keyed, "ann", tenant="red"))
    talk.turn("Private.")
    assert_hidden(talk, new_key(keyed, "bob", tenant="blue"))
    talk.client = new_key(keyed, "cat", tenant="red")
    assert said(talk.turn("A colleague here.")) == ["OK."]


def test_without_gateway_keys_each_clients_own_key_keeps_its_sessions_apart(office):
    talk = Talk(office.client)
    assert_hidden(talk, office.sdk("sk-ant-someone-else"))
    # An older client sends the same key in another header, with another version.
    assert office.http.get(f"/v1/sessions/{talk.id}?beta=true").status_code == 200


def test_a_keys_terms_bind_every_step_and_stream_and_each_step_is_in_the_ledger(keyed, model):
    client = new_key(keyed, "dan", models=(EXECUTOR, ADVISOR))
    with pytest.raises(anthropic.PermissionDeniedError):
        client.beta.agents.create(name="a", model=WORKER)
    gate = Gate()
    model.queue(EXECUTOR, Reply(call("advisor")))
    model.queue(ADVISOR, Reply("Advice.", fault=gate))
    talk = Talk(client, multiagent=advised_by())
    with talk.listen() as stream:
        talk.send("Go.")
        until(stream, "session.thread_status_running")
        gate.wait()
        with keys_of(keyed) as keys:
            keys.revoke("dan")
        headers = client.auth_headers
        eventually(lambda: keyed.http.get("/v1/agents", headers=headers).status_code == 401)
        gate.open()
        with pytest.raises(anthropic.APIStatusError, match="revoked"):
            next(stream)

    talk.client = new_key(keyed, "eve")
    assert "revoked" in of_type(talk.settled(), "session.error")[0].error.message
    assert [seen.model for seen in model.requests] == [EXECUTOR, ADVISOR]
    billed = "SELECT count(*) FROM ledger_requests WHERE key = 'dan' AND cost > 0"
    eventually(lambda: query(keyed, billed) == [(2,)])


def test_a_key_adds_only_to_sessions_that_it_could_have_created(keyed, model):
    stall = Stall()
    model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
    model.queue(ADVISOR, Reply("Never heard.", fault=stall))
    talk = Talk(new_key(keyed, "hal"), multiagent=advised_by())
    talk.send("Go.")
    stall.wait()
    talk.client = new_key(keyed, "ivy", models=(WORKER,))
    with pytest.raises(anthropic.PermissionDeniedError):
        talk.send("On a colleague's terms.")
    assert said(talk.interrupt(talk.threads()[1].id)) == ["Done."]
    assert "colleague" not in model.requests[-1].prompt


def test_a_rate_limit_counts_a_consultation_as_no_call_of_the_executor(keyed, model):
    model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
    talk = Talk(new_key(keyed, "fay", rates={EXECUTOR: "2/day"}), multiagent=advised_by())
    assert said(talk.turn("Go.")) == ["Done."]
    [error] = of_type(talk.turn("Again."), "session.error")
    assert error.error.type == "model_rate_limited_error"


def test_a_keys_budget_stops_a_session_in_the_middle_of_a_turn(keyed, model):
    model.respond(EXECUTOR, lambda _: Reply(call("list"), usage={"input_tokens": 100_000}))
    events = Talk(new_key(keyed, "joe", budget=NANO // 2)).turn("Go.")
    [error] = of_type(events, "session.error")
    assert "has spent its $0.50" in error.error.message
    assert len(model.requests) == 2


def test_the_retention_policy_applies_to_agents(keyed):
    agents = new_key(keyed, "gus").beta.agents
    with pytest.raises(anthropic.BadRequestError, match="data retention"):
        agents.create(name="a", model=EXECUTOR, multiagent=advised_by("claude-fable-5"))
    # With no provider of its own, search is Anthropic's, whose calls cannot be held back.
    asking = toolset({"name": "web_search", "permission_policy": {"type": "always_ask"}})
    with pytest.raises(anthropic.BadRequestError, match="cannot ask for confirmation"):
        agents.create(name="a", model=EXECUTOR, tools=[asking])


def postgresql_rows(url):
    with psycopg.connect(url) as database:
        tables = database.execute(
            "SELECT schemaname, tablename FROM pg_tables"
            " WHERE schemaname NOT IN ('pg_catalog', 'information_schema')"
        ).fetchall()
        assert ("dbos", "operation_outputs") in tables
        every = SQL("SELECT * FROM {}").format
        return repr([database.execute(every(Identifier(*name))).fetchall() for name in tables])


@pytest.mark.parametrize("kept_by", ["office", "on_postgresql"])
def test_no_content_is_readable_at_rest(request, model, kept_by):
    gateway, gate = request.getfixturevalue(kept_by), Gate()
    model.queue(EXECUTOR, HttpError(529, MARKER), Reply(MARKER, call("advisor")))
    model.queue(EXECUTOR, Reply(call("lookup", {"key": MARKER})), Reply(MARKER, fault=gate))
    model.queue(ADVISOR, MARKER)
    everywhere = {"name": MARKER, "system": MARKER, "metadata": {MARKER: MARKER}}
    tools, session = [{**LOOKUP, "description": MARKER}], {"title": MARKER}
    talk = Talk(gateway.client, tools=tools, session=session, multiagent=advised_by(), **everywhere)
    [use] = of_type(talk.turn(MARKER), "agent.custom_tool_use")
    talk.send(tool_result(use, MARKER))
    gate.wait()  # In the middle of a run, DBOS has its rows and the session has the client's key.

    written = b"".join(file.read_bytes() for file in gateway.folder.rglob("*") if file.is_file())
    if kept_by == "on_postgresql":
        written += postgresql_rows(request.getfixturevalue("shared_database")).encode()
    gate.open()
    talk.settled()
    assert talk.id.encode() in written
    for secret in (MARKER, CLIENT_KEY):
        encoded = [base64.b64encode(b"x" * shift + secret.encode())[4:-4] for shift in range(3)]
        assert not any(form in written for form in (secret.encode(), *encoded))


def test_a_clients_own_key_is_kept_only_while_its_session_works(office, model):
    gate = Gate()
    model.queue(EXECUTOR, Reply("Done.", fault=gate))
    talk = Talk(office.client)

    def kept():
        [(owner, body)] = query(
            office, "SELECT owner, body FROM agent_sessions WHERE id=?", talk.id
        )
        sealing = Keyring.load(Config(state_dir=office.state_dir))
        return CLIENT_KEY in repr(Cipher(sealing, owner).open(body, talk.id, Session))

    assert not kept()
    talk.send("Go.")
    gate.wait()
    assert kept()
    assert CLIENT_KEY in repr(dict(model.requests[0].headers))
    gate.open()
    talk.settled()
    assert not kept()


def test_a_gateway_that_serves_no_agents_imports_none_of_this(start_gateway, fake_anthropic):
    gateway = start_gateway(settings(fake_anthropic), env={"PYTHONPROFILEIMPORTTIME": "1"})
    gateway.ask()
    assert "secondchair.server.agents" in gateway.log
    assert not re.search(r"\| +(dbos|secondchair\.agents)\b", gateway.log)


def test_without_the_extra_the_error_gives_the_install_command(start_gateway, fake_anthropic):
    hiding = {"sitecustomize.py": "import sys; sys.modules['dbos'] = None"}
    gateway = start_gateway(settings(fake_anthropic), files=hiding, env={"PYTHONPATH": "."})
    with pytest.raises(anthropic.BadRequestError, match=r"pip install .*\[agents\]"):
        gateway.client.beta.agents.list()


def test_the_revisions_lead_to_the_tables(tmp_path):
    database = Database(Config(state_dir=tmp_path))
    assert differences(database, SCHEMA) == []
    database.close()
