import anthropic
import pytest

from tests.harness import (
    ADVISOR,
    EXECUTOR,
    Reply,
    advisor_tool,
    assistant,
    call,
    client_tool,
    only,
    result,
    text_of,
    thinking,
    types,
    user,
)
from tests.web.fakes import Found, fetch_tool, search_tool

TOWER = Found(
    "https://a.example/tower", "Tower", "The Eiffel Tower is 330 metres tall.", date="May"
)
BRIDGE = Found("https://b.example/bridge", "Bridge", "The Golden Gate Bridge opened in 1937.")


def searching(query="landmarks"):
    return call("web_search", {"query": query})


def test_a_search_runs_here_and_the_next_turn_extends_the_prompt(gateway, model, search, stream):
    search.results = [TOWER, BRIDGE]
    answer = "Two facts. The Golden Gate Bridge opened in 1937.\n\nThat is all."
    model.queue(EXECUTOR, Reply(thinking(), "Looking.", searching()), Reply(thinking(), answer))
    first = gateway.ask("Tell me.", tools=[search_tool()], stream=stream)

    assert types(first)[:4] == ["thinking", "text", "server_tool_use", "web_search_tool_result"]
    found = first.content[3].content
    assert [(each.url, each.title, each.page_age) for each in found] == [
        (TOWER.url, "Tower", "May"),
        (BRIDGE.url, "Bridge", None),
    ]
    assert first.usage.server_tool_use.web_search_requests == 1
    assert text_of(first) == "Looking." + answer
    assert search.queries == ["landmarks"]

    replayed = assistant(first)
    for block in replayed["content"]:
        block.pop("citations", None)
    replayed["content"][3]["content"][0].pop("page_age")
    for history in (assistant(first), replayed):
        second = gateway.ask([user("Tell me."), history, user("More.")], tools=[search_tool()])
        before, after = model.requests[1].body, model.requests[-1].body
        assert after["messages"][: len(before["messages"])] == before["messages"]
        assert after["tools"] == before["tools"]
        assert answer in model.requests[-1].prompt
        assert TOWER.snippet in model.requests[-1].prompt
        assert second.usage.server_tool_use is None
    assert search.queries == ["landmarks"]


@pytest.mark.parametrize(
    ("fail", "reads"),
    [(None, "found nothing"), (429, "too_many_requests"), (500, "unavailable")],
)
def test_a_follow_up_is_accepted_after_no_hits_or_an_error(gateway, model, search, fail, reads):
    search.fail = fail
    model.queue(EXECUTOR, Reply(searching()), "Nothing.")
    first = gateway.ask("Tell me.", tools=[search_tool()])
    content = first.content[1].content
    assert content.error_code == reads if fail else content == []
    assert first.usage.server_tool_use.web_search_requests == (0 if fail else 1)
    gateway.ask([user("Tell me."), assistant(first), user("Again.")])
    assert reads in model.requests[-1].prompt


def test_search_fetch_advisor_and_a_client_tool_share_a_turn(gateway, model, search, site, stream):
    url = site.page("/deep", "<p>The lift was renewed in 1983.</p>")
    search.results = [Found(url, "Deep", "About the lift.")]
    tools = [search_tool(), fetch_tool(), advisor_tool(), client_tool()]
    model.queue(
        EXECUTOR,
        Reply(searching()),
        Reply(call("web_fetch", {"url": url}), call("lookup")),
        Reply(call("advisor")),
    )
    first = gateway.ask("Go.", tools=tools, stream=stream)
    assert (first.stop_reason, site.paths) == ("tool_use", [])
    history = [user("Go."), assistant(first), user(result(first.content[-1]))]
    second = gateway.ask(history, tools=tools, stream=stream)
    assert types(second) == [
        "web_fetch_tool_result",
        "server_tool_use",
        "advisor_tool_result",
        "text",
    ]
    assert second.usage.server_tool_use.web_fetch_requests == 1
    advised = model.sent_to(ADVISOR)[0].prompt
    assert "About the lift." in advised
    assert "renewed in 1983" in advised


@only("anthropic")
def test_a_result_can_be_fetched_although_its_url_holds_spaces(gateway, model, site, search):
    url = site.page('/annual "2026" report.txt', "Sales rose.", "text/plain")
    search.results = [Found(f" {url}", "Report", "Sales.")]
    model.queue(EXECUTOR, Reply(searching()), "Found.")
    tools = [search_tool(), fetch_tool()]
    first = gateway.ask(tools=tools)
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": first.content[1].content[0].url})))
    gateway.ask([user("Hello."), assistant(first), user("Read it.")], tools=tools)
    assert site.paths == ["/annual%20%222026%22%20report.txt"]


def test_a_forced_search_still_ends_in_a_written_answer(gateway, model, search):
    search.results = [TOWER]
    model.queue(EXECUTOR, Reply(searching()), "It is tall.")
    choice = {"type": "tool", "name": "web_search"}
    message = gateway.ask(tools=[search_tool(max_uses=8)], tool_choice=choice)
    assert types(message) == ["server_tool_use", "web_search_tool_result", "text"]


@only("anthropic")
def test_each_bad_call_gets_its_own_error_and_the_limit_counts_in_order(gateway, model, search):
    calls = [searching(), searching(" "), call("web_search", {"query": 5}), searching("x" * 401)]
    model.queue(EXECUTOR, Reply(*calls, searching()))
    message = gateway.ask(tools=[search_tool(max_uses=4)])
    assert [getattr(block.content, "error_code", None) for block in message.content[5:10]] == [
        None,
        "invalid_tool_input",
        "invalid_tool_input",
        "query_too_long",
        "max_uses_exceeded",
    ]
    assert search.queries == ["landmarks"]


@only("anthropic")
def test_a_very_long_domain_list_is_an_error_in_band(gateway, model, search):
    model.queue(EXECUTOR, Reply(searching()))
    message = gateway.ask(
        tools=[search_tool(blocked_domains=[f"d{n}.example" for n in range(1001)])]
    )
    assert (message.content[1].content.error_code, search.queries) == ("request_too_large", [])


@only("anthropic")
def test_the_searches_of_a_round_run_together(gateway, model, search):
    search.delay = 0.3
    model.queue(EXECUTOR, Reply(searching("a"), searching("b"), searching("c")))
    arrived = []
    search.results = lambda query: arrived.append(len(search.queries)) or []
    gateway.ask(tools=[search_tool()])
    assert arrived == [3, 3, 3]


@only("anthropic")
@pytest.mark.parametrize(
    ("lists", "kept"),
    [
        ({"allowed_domains": [], "blocked_domains": None}, [0, 1, 2]),
        ({"allowed_domains": ["A.example"]}, [0, 1]),
        ({"allowed_domains": ["a.example/blog"]}, [1]),
        ({"blocked_domains": ["www.a.example"]}, [0, 2]),
    ],
)
def test_domain_lists_hold_although_the_provider_ignores_them(gateway, model, search, lists, kept):
    urls = ["https://a.example/", "https://WWW.a.example./blog/1", "https://nota.example/"]
    junk = ["https://x.banned.example/", "javascript:alert(1)", urls[0] + "#again"]
    search.results = [Found(url, "Title", "Text.") for url in urls + junk]
    model.queue(EXECUTOR, Reply(searching()))
    message = gateway.ask(tools=[search_tool(**lists)])
    assert [each.url for each in message.content[1].content] == [urls[index] for index in kept]


@only("anthropic")
@pytest.mark.parametrize(
    ("tool", "says"),
    [
        (search_tool(allowed_domains=["a.example"], blocked_domains=["b.example"]), "tools.0: "),
        (search_tool(allowed_domains=["https://a.example"]), "allowed_domains.0: A domain has no"),
        (search_tool(blocked_domains=["a.example", "*.b.example"]), "blocked_domains.1: * is"),
        (search_tool(allowed_domains=["x.banned.example"]), "allowed_domains.0: the gateway's"),
        (search_tool(max_uses=0), "tools.0.max_uses: "),
        (search_tool(response_inclusion="full"), "web_search_20260318 or later"),
        (search_tool(user_location={"type": "approximate"}), "user_location: it names no place"),
        (search_tool(user_location={"type": "approximate", "country": "UK"}), "country code"),
        (fetch_tool("20260209", use_cache=False), "web_fetch_20260309 or later"),
        (fetch_tool(max_content_tokens="many"), "tools.0.max_content_tokens: "),
        (
            fetch_tool(url_sources={"client_tool_results": {"type": "only"}}),
            "client_tool_results.tools: ",
        ),
        (
            fetch_tool(
                url_sources={
                    "client_tool_results": {
                        "type": "only",
                        "tools": [{"type": "tool_reference", "name": "web_fetch"}],
                    }
                }
            ),
            "tools.0.name: no client tool",
        ),
    ],
)
def test_a_faulty_definition_is_refused_before_anything_is_sent(gateway, model, tool, says):
    with pytest.raises(anthropic.BadRequestError) as refusal:
        gateway.ask(tools=[tool])
    assert says in refusal.value.body["error"]["message"]
    assert model.requests == []


@only("anthropic")
def test_every_version_takes_the_nulls_that_clients_send(gateway, model):
    nulls = dict.fromkeys(("max_uses", "allowed_domains", "blocked_domains"))
    direct = {"allowed_callers": ["direct"], **nulls}
    for searching_version, fetching_version in [
        ("20250305", "20250910"),
        ("20260209", "20260209"),
        ("20260209", "20260309"),
        ("20260318", "20260318"),
    ]:
        tools = [
            search_tool(searching_version, user_location=None, **direct),
            fetch_tool(fetching_version, citations=None, max_content_tokens=None, **direct),
        ]
        gateway.ask(tools=tools)
    assert model.requests[0].tool_names == ["web_search", "web_fetch"]
    assert all(seen.body["tools"] == model.requests[0].body["tools"] for seen in model.requests)


@only("anthropic")
@pytest.mark.parametrize("change", ["alter", "remove", "swap"])
def test_changed_encrypted_content_is_refused_by_its_place(gateway, model, search, change):
    search.results = [TOWER]
    model.queue(EXECUTOR, Reply(searching()), TOWER.snippet)
    history = assistant(gateway.ask(tools=[search_tool()]))
    hit = history["content"][1]["content"][0]
    blob = hit.pop("encrypted_content")
    if change == "alter":
        hit["encrypted_content"] = blob[:30] + blob[31:]
    elif change == "swap":
        hit["encrypted_content"] = history["content"][2]["citations"][0]["encrypted_index"]
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.1\.content\.1"):
        gateway.ask([user("Hello."), history, user("More.")], tools=[search_tool()])


@only("anthropic")
def test_no_query_url_or_page_text_is_left_in_a_log_or_file(gateway, model, search, site):
    marker = "zebra7marker"
    good = site.page(f"/{marker}", f"<title>{marker}</title><p>The word is {marker}.")
    broken = site.page(f"/{marker}.pdf", f"%PDF-1.4 {marker}", "application/pdf")
    search.results = [Found(url, marker, marker) for url in (good, broken, f"{good}/missing")]
    fetches = [call("web_fetch", {"url": each.url}) for each in search.results]
    model.queue(EXECUTOR, Reply(searching(marker)), Reply(*fetches), f"The word is {marker}.")
    message = gateway.ask(tools=[search_tool(), fetch_tool()])
    assert marker in message.content[5].content.content.source.data
    gateway.restart()
    files = [path for path in gateway.folder.rglob("*") if path.is_file()]
    assert "the PDF is damaged" in gateway.log
    assert len(files) > 3
    assert [path for path in files if marker.encode() in path.read_bytes()] == []
