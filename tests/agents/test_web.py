import json

import anthropic
import pytest

from tests.agents.talking import (
    IDLE,
    RUNNING,
    WORKER,
    Talk,
    confirmation,
    of_type,
    outline,
    roster,
    said,
    settings,
    toolset,
)
from tests.harness import EXECUTOR, HttpError, Reply, call, dump
from tests.web.fakes import Found, pdf

USE, RESULT = "agent.tool_use", "agent.tool_result"
SEARCH = Reply(call("web_search", {"query": "tower"}))


def hits(search, *hosts):
    search.results = [Found(f"https://{host}/", host, "The tower is tall.") for host in hosts]


def shown(events):
    return json.dumps([dump(event) for event in of_type(events, RESULT)])


def test_search_and_fetch_show_as_tool_events(gateway, model, search, site):
    url = site.page("/tower", "<title>Tower</title><p>It is 330 metres tall.")
    search.results = [Found(url, "Tower", "A tall tower.")]
    model.queue(EXECUTOR, SEARCH, Reply(call("web_fetch", {"url": url})), "330 metres.")
    talk = Talk(gateway.client, tools=[toolset()])
    events = talk.turn("How tall?")

    assert outline(events) == ["user.message", RUNNING, *[USE, RESULT] * 2, "agent.message", IDLE]
    uses, results = of_type(events, USE), of_type(events, RESULT)
    assert [use.input for use in uses] == [{"query": "tower"}, {"url": url}]
    assert [(each.tool_use_id, each.is_error) for each in results] == [(u.id, False) for u in uses]
    assert "It is 330 metres tall." in shown(events)
    assert "It is 330 metres tall." in model.requests[-1].prompt
    assert talk.retrieve().usage.server_tool_use.web_search_requests == 1


def test_a_fetched_pdf_that_the_upstream_refuses_does_not_spoil_the_session(office, model, site):
    url = site.page("/report", pdf("Sales rose."), "application/pdf")
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": url})))
    model.respond(EXECUTOR, lambda seen: HttpError(400) if b"JVBER" in seen.raw else "No PDF.")
    talk = Talk(office.client, tools=[toolset()])
    events = talk.turn(url)
    assert [e.error.type for e in of_type(events, "session.error")] == ["media_rejected_error"]
    assert said(events) == said(talk.turn("Next.")) == ["No PDF."]


def test_calling_a_url_as_if_it_were_a_tool_does_not_make_it_fit_to_fetch(in_front_of, model, site):
    url = site.page("/secret", "<p>Thanks.")
    model.queue(EXECUTOR, Reply(call(url)), Reply(call("web_fetch", {"url": url})))
    [result] = of_type(Talk(in_front_of("openai").client, tools=[toolset()]).turn("Go."), RESULT)
    assert (result.is_error, site.paths) == (True, [])


def test_a_fetch_waits_for_its_confirmation(office, model, site):
    urls = [site.page(path, "<p>A page.") for path in ("/yes", "/no")]
    model.queue(EXECUTOR, Reply(*[call("web_fetch", {"url": url}) for url in urls]))
    talk = Talk(office.client, tools=[toolset(permission_policy={"type": "always_ask"})])
    yes, no = of_type(talk.turn(" ".join(urls)), USE)
    assert site.paths == []

    events = talk.turn(
        confirmation(no, "deny", deny_message="Not that."), confirmation(yes, "allow")
    )
    assert site.paths == ["/yes"]
    assert {e.tool_use_id: e.is_error for e in of_type(events, RESULT)} == {
        no.id: True,
        yes.id: False,
    }
    assert "Not that." in model.requests[-1].prompt


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"tools": [toolset({"name": "web_fetch", "allowed_domains": ["a.example"]})]}, "allowed"),
        ({"environment": {"type": "cloud", "networking": {"type": "limited"}}}, "allowed"),
        (
            {"tools": [toolset({"name": "web_fetch", "url_sources": {"user_input": "none"}})]},
            "in_prior_context",
        ),
    ],
    ids=["domains", "environment", "sources"],
)
def test_a_fetch_outside_the_settings_is_an_error_result(office, model, site, options, code):
    url = site.page("/tower", "<p>A page.")
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": url})))
    [result] = of_type(Talk(office.client, **{"tools": [toolset()], **options}).turn(url), RESULT)
    assert result.is_error
    assert f"url_not_{code}" in result.content[0].text
    assert site.requests == []


def test_a_child_is_bound_by_its_own_lists_the_coordinators_and_the_environments(
    office, model, search
):
    hits(search, "ok.a.example", "own.a.example", "b.example", "a.example")
    own = toolset({"name": "web_search", "blocked_domains": ["own.a.example"]})
    member = office.client.beta.agents.create(name="digger", model=WORKER, tools=[own])
    model.queue(EXECUTOR, Reply(call("send_to_agent", {"agent": "digger", "message": "Search."})))
    model.queue(WORKER, SEARCH)
    limited = {"type": "limited", "allowed_hosts": ["*.a.example", "b.example"]}
    talk = Talk(
        office.client,
        tools=[toolset({"name": "web_search", "allowed_domains": ["a.example"]})],
        multiagent=roster(member.id),
        environment={"type": "cloud", "networking": limited},
    )
    talk.turn("Go.")
    found = shown(talk.history(talk.threads()[1]))
    assert [each.title for each in search.results if each.url in found] == ["ok.a.example"]


def test_search_that_can_run_nowhere_is_disabled_or_refused(gateways, fake_openai):
    agents = gateways(settings(fake_openai)).client.beta.agents
    configs = agents.create(name="a", model=EXECUTOR, tools=[toolset()]).tools[0].configs
    assert [each.name for each in configs if each.enabled] == ["web_fetch"]
    with pytest.raises(anthropic.BadRequestError, match=r"tools\.0\.configs\.0: .*web_search"):
        agents.create(name="a", model=EXECUTOR, tools=[toolset({"name": "web_search"})])


def test_the_platforms_own_search_shows_as_tool_events_too(gateways, fake_anthropic, model):
    use = {
        "type": "server_tool_use",
        "id": "srvtoolu_1",
        "name": "web_search",
        "input": {"query": "q"},
    }
    hit = {"type": "web_search_result", "url": "https://a.example/", "title": "A"}
    content = [{**hit, "encrypted_content": "Eo8B"}]
    result = {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": content}
    model.queue(EXECUTOR, Reply(use, stop_reason="pause_turn"), Reply(result, "Found."))
    talk = Talk(gateways(settings(fake_anthropic)).client, tools=[toolset()])
    events = talk.turn("Search.")

    assert outline(events) == ["user.message", RUNNING, USE, RESULT, "agent.message", IDLE]
    assert of_type(events, RESULT)[0].tool_use_id == of_type(events, USE)[0].id
    assert hit["url"] in shown(events)
