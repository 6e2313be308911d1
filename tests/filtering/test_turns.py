"""Filtered turns through the real process and the official SDK."""

import asyncio
import json
import re

import anthropic
import pytest

from tests.filtering.scenes import (
    CHAFF,
    FACT,
    FETCH,
    SEARCH,
    TOWER,
    check_each_prompt_extends_the_last,
    outcomes,
    run,
    runs,
    web_tools,
)
from tests.harness import (
    ADVISOR,
    EXECUTOR,
    Reply,
    advisor_tool,
    assistant,
    call,
    client_tool,
    dump,
    eventually,
    only,
    result,
    thinking,
    types,
    user,
)
from tests.web.fakes import Found, fetch_tool, search_tool

RUN, DONE = "server_tool_use", "code_execution_tool_result"
SEARCHED = ["server_tool_use", "web_search_tool_result"]
FETCHED = ["server_tool_use", "web_fetch_tool_result"]


def test_a_filtered_search_has_anthropics_layout(gateway, model, tower, stream):
    model.queue(EXECUTOR, *runs(SEARCH), "Done.")
    events = []
    message = gateway.ask(tools=[search_tool("20260318")], stream=stream, events=events)

    assert types(message) == [RUN, *SEARCHED, DONE, "text"]
    code, nested, found, done, _ = dump(message)["content"]
    assert (code["name"], code["input"]) == ("code_execution", {"code": SEARCH})
    caller = {"type": "code_execution_20260120", "tool_id": code["id"]}
    assert nested["caller"] == found["caller"] == caller
    assert nested["input"] == {"query": "tower height"}
    assert (found["tool_use_id"], done["tool_use_id"]) == (nested["id"], code["id"])
    assert done["content"]["type"] == "encrypted_code_execution_result"
    assert (done["content"]["return_code"], done["content"]["stderr"]) == (0, "")
    assert FACT not in json.dumps(dump(message))
    assert message.container.id.startswith("container_")
    assert message.usage.server_tool_use.web_search_requests == 1
    if stream:
        start, _stop = [event for event in events if event.get("index") == 1]
        assert start["content_block"] == nested

    first, second = model.requests
    assert first.tool_names == ["code_execution"]
    assert f"{tower}\n{FACT}" in second.prompt
    assert CHAFF not in second.prompt
    assert "web_search_result" not in json.dumps(second.body["messages"])


def test_a_filtered_fetch_prints_in_the_clear(gateway, model, tower, stream):
    model.queue(EXECUTOR, *runs(FETCH.format(url=tower)), "Done.")
    message = gateway.ask(f"Read {tower}", tools=[fetch_tool("20260209")], stream=stream)
    assert types(message) == [RUN, *FETCHED, DONE, "text"]
    assert outcomes(message)[0].stdout == f"{FACT}\n"
    assert CHAFF in message.content[2].content.content.source.data
    assert CHAFF not in model.requests[-1].prompt
    assert message.usage.server_tool_use.web_fetch_requests == 1


def test_variables_last_for_a_reply_and_the_model_is_told_when_they_are_gone(
    gateway, model, tower, stream
):
    again = "print(len(hits))"
    model.queue(EXECUTOR, Reply(thinking(), run(SEARCH + "1 / 0")), *runs(again), "One.")
    model.queue(EXECUTOR, *runs(again, "print(2)"), "Two.", "Three.")
    messages = [user("How tall?")]
    first = gateway.ask(messages, tools=web_tools(), stream=stream)
    failed, remembered = outcomes(first)
    assert failed.return_code == 1
    assert "ZeroDivisionError" in failed.stderr
    assert (remembered.stdout, remembered.stderr) == ("1\n", "")

    messages += [assistant(first), user("Again?")]
    second = gateway.ask(messages, tools=web_tools(), stream=stream, container=first.container.id)
    forgotten, later = outcomes(second)
    assert "variables of earlier runs are gone" in forgotten.stderr
    assert "NameError" in forgotten.stderr
    assert later.stderr == ""
    assert "variables of earlier runs are gone" in model.requests[-1].prompt

    third = gateway.ask([*messages, assistant(second), user("Thanks.")], tools=web_tools())
    assert third.container is None
    assert not any("container" in seen.body for seen in model.requests)
    check_each_prompt_extends_the_last(model.requests)


def test_filtering_mixes_with_the_advisor_direct_calls_and_client_tools(
    gateway, model, tower, stream
):
    callers = ["direct", "code_execution_20260120"]
    tools = [*web_tools(allowed_callers=callers), advisor_tool(), client_tool()]
    model.queue(ADVISOR, "Check the page.")
    model.queue(
        EXECUTOR,
        Reply(run(SEARCH), call("web_search", {"query": "tickets"})),
        Reply(call("advisor")),
        Reply(run(FETCH.format(url=tower)), call("lookup")),
        "Done.",
    )
    messages = [user("How tall?")]
    first = gateway.ask(messages, tools=tools, stream=stream)
    assert first.stop_reason == "tool_use"
    assert types(first) == [
        *(RUN, "server_tool_use", *SEARCHED, DONE, "web_search_tool_result"),
        *("server_tool_use", "advisor_tool_result", RUN, "tool_use"),
    ]
    assert FACT in model.sent_to(ADVISOR)[0].prompt

    messages += [assistant(first), user(result(first.content[-1]))]
    second = gateway.ask(messages, tools=tools, stream=stream)
    assert types(second) == [*FETCHED, DONE, "text"]
    assert second.content[0].caller.tool_id == first.content[-2].id
    assert outcomes(second)[0].stdout == f"{FACT}\n"

    gateway.ask([*messages, assistant(second), user("Thanks.")], tools=tools)
    check_each_prompt_extends_the_last(model.sent_to(EXECUTOR))


def test_a_paused_run_goes_ahead_in_the_next_request(gateways, config, model, tower):
    gateway = gateways({**config, "tools": {"max_rounds": 1}})
    model.queue(EXECUTOR, *runs(SEARCH), "Done.")
    paused = gateway.ask("How tall?", tools=web_tools())
    assert (paused.stop_reason, types(paused)) == ("pause_turn", [RUN])
    resumed = gateway.ask([user("How tall?"), assistant(paused)], tools=web_tools())
    assert types(resumed) == [*SEARCHED, DONE, "text"]
    check_each_prompt_extends_the_last(model.requests)


def test_excluded_calls_are_counted_and_their_urls_can_be_fetched_later(
    gateway, model, site, tower, stream
):
    tools = web_tools(response_inclusion="excluded")
    silent = "await web_search({'query': 'tower'})"
    unseen = site.page("/unseen", "Never shown.")
    model.queue(EXECUTOR, *runs(silent), "One.")
    model.queue(EXECUTOR, *runs(FETCH.format(url=tower), FETCH.format(url=unseen)), "Two.")
    first = gateway.ask("Search.", tools=tools, stream=stream)
    assert types(first) == [RUN, DONE, "text"]
    assert first.usage.server_tool_use.web_search_requests == 1
    assert tower not in json.dumps(dump(first))

    second = gateway.ask([user("Search."), assistant(first), user("Read it.")], tools=tools)
    assert types(second) == [RUN, DONE, RUN, DONE, "text"]
    assert [each.stdout for each in outcomes(second)] == [f"{FACT}\n", "url_not_in_prior_context\n"]
    assert site.paths == ["/tower"]
    check_each_prompt_extends_the_last(model.requests)


@only("anthropic")
@pytest.mark.parametrize(("source", "fetched"), [("web_fetch", True), ("web_search", False)])
def test_a_link_in_an_excluded_page_keeps_its_source(gateway, model, site, tower, source, fetched):
    index = site.page("/index", f"See {tower} for more.", "text/plain")
    rule = {"type": "only", "tools": [{"type": "tool_reference", "name": source}]}
    tools = web_tools(response_inclusion="excluded")
    tools[1]["url_sources"] = {"server_tool_results": rule}
    model.queue(EXECUTOR, *runs(f"await web_fetch({{'url': {index!r}}})"), "One.")
    model.queue(EXECUTOR, *runs(FETCH.format(url=tower)), "Two.")
    first = gateway.ask(index, tools=tools)
    gateway.ask([user(index), assistant(first), user("Follow it.")], tools=tools)
    assert ("/tower" in site.paths) is fetched


@only("anthropic")
def test_printing_a_url_does_not_make_it_fetchable(gateway, model, site, tower):
    model.queue(EXECUTOR, *runs(f"print({tower!r})", FETCH.format(url=tower)), "One.")
    model.queue(EXECUTOR, *runs(FETCH.format(url=tower)), "Two.")
    first = gateway.ask("Go.", tools=web_tools())
    second = gateway.ask([user("Go."), assistant(first), user("Again.")], tools=web_tools())
    assert outcomes(first)[1].stdout == outcomes(second)[0].stdout == "url_not_in_prior_context\n"
    assert site.paths == []


@only("anthropic")
def test_code_obeys_max_uses_and_the_domain_lists(gateway, model, site, search, tower):
    tools = [
        search_tool("20260318", max_uses=2),
        fetch_tool("20260318", allowed_domains=["example.com"]),
    ]
    three = "import asyncio\nawait asyncio.gather(*[web_search({'query': q}) for q in 'abc'])"
    model.queue(EXECUTOR, *runs(three, FETCH.format(url=tower)), "Done.")
    message = gateway.ask(f"Read {tower}", tools=tools)
    assert sorted(search.queries) == ["a", "b"]
    assert message.content[6].content.error_code == "max_uses_exceeded"
    assert outcomes(message)[1].stdout == "url_not_allowed\n"
    assert site.paths == []


@only("anthropic")
def test_runs_of_one_round_go_in_order_and_calls_of_one_run_overlap(gateway, model, site):
    both_here = asyncio.Barrier(2)
    urls = [site.page(f"/{name}", name, "text/plain") for name in "ab"]
    for path, respond in list(site.pages.items()):

        async def together(request, respond=respond):
            await asyncio.wait_for(both_here.wait(), 10)
            return await respond(request)

        site.pages[path] = together
    gather = f"import asyncio\npages = await asyncio.gather(*[web_fetch(url) for url in {urls}])"
    read = "import json\nprint([json.loads(p)['content']['source']['data'] for p in pages])"
    model.queue(EXECUTOR, Reply(run(gather), run(read)), "Done.")
    assert outcomes(gateway.ask(" ".join(urls), tools=web_tools()))[1].stdout == "['a', 'b']\n"


@only("anthropic")
def test_a_tool_without_a_code_caller_is_not_in_the_sandbox(gateway, model, search):
    model.queue(EXECUTOR, *runs(SEARCH), "Done.")
    message = gateway.ask(tools=[search_tool("20250305"), fetch_tool("20260318")])
    assert "NameError: name 'web_search'" in outcomes(message)[0].stderr
    assert search.queries == []
    description = model.requests[0].body["tools"][-1]["description"]
    assert "Do not call web_search" in description
    assert "Do not call web_fetch" not in description


@only("anthropic")
def test_the_characters_read_and_kept_are_counted(start_gateway, config, model, tower):
    gateway = start_gateway(config)
    model.queue(EXECUTOR, *runs(FETCH.format(url=tower)), "Done.")
    gateway.ask(tower, tools=web_tools())

    def counts():
        found = re.findall(
            r'_total\{\w+="(read|kept)"} ([1-9][\d.]*)', gateway.http.get("/metrics").text
        )
        return {name: float(value) for name, value in found}

    counted = eventually(counts)
    assert counted["kept"] == len(FACT) + 1
    assert len(TOWER) < counted["read"] < len(TOWER) + 500


def test_haiku_can_filter(gateway, model, tower):
    model.queue("claude-haiku-4-5", *runs(SEARCH), "Done.")
    gateway.ask(model="claude-haiku-4-5", tools=web_tools())
    assert FACT in model.requests[-1].prompt


def test_a_claim_from_filtered_output_is_cited(gateway, model, tower, stream):
    model.queue(EXECUTOR, *runs(SEARCH), FACT)
    message = gateway.ask(tools=web_tools(), stream=stream)
    (citation,) = [each for block in message.content[4:] for each in block.citations or ()]
    assert (citation.url, citation.cited_text) == (tower, FACT)


@only("anthropic")
def test_sealed_output_that_was_altered_is_a_400_that_names_the_block(gateway, model, tower):
    model.queue(EXECUTOR, *runs(SEARCH), "Done.")
    reply = assistant(gateway.ask("Go.", tools=web_tools()))
    content = reply["content"][3]["content"]
    content["encrypted_stdout"] = content["encrypted_stdout"][:-8]
    with pytest.raises(anthropic.BadRequestError, match=r"messages\.1\.content\.3"):
        gateway.ask([user("Go."), reply, user("More.")], tools=web_tools())


@only("openai")
def test_a_history_that_anthropic_filtered_can_be_continued(gateway, model):
    def exchange(call_id, **content):
        content = {"stderr": "", "return_code": 0, "content": [], **content}
        code = {"type": RUN, "id": call_id, "name": "code_execution", "input": {"code": "x = 1"}}
        return code, {"type": DONE, "tool_use_id": call_id, "content": content}

    reply = assistant(
        *exchange("srvtoolu_1", type="encrypted_code_execution_result", encrypted_stdout="Eqo="),
        *exchange("srvtoolu_2", type="code_execution_result", stdout="In the clear."),
        "One.",
    )
    gateway.ask([user("Go."), reply, user("More.")], tools=web_tools())
    assert "In the clear." in model.requests[0].prompt
    assert "cannot be read here" in model.requests[0].prompt
    assert b"Eqo=" not in model.requests[0].raw


@only("anthropic")
@pytest.mark.parametrize("callers", [None, ["direct", "code_execution_20260120"]])
def test_a_filtering_tools_cache_marker_goes_upstream_once(gateway, model, callers):
    marker = {"type": "ephemeral", "ttl": "1h"}
    gateway.ask(tools=[search_tool("20260318", allowed_callers=callers, cache_control=marker)])
    sent = model.requests[0].body["tools"]
    assert [tool["cache_control"] for tool in sent if "cache_control" in tool] == [marker]


@pytest.mark.parametrize("inclusion", ["full", "excluded"])
def test_a_link_printed_from_a_search_result_can_be_fetched_on_a_later_turn(
    gateway, model, site, search, inclusion
):
    link, made_up = site.page("/lift", FACT, "text/plain"), site.page("/other", FACT, "text/plain")
    search.results = [Found("https://a.example/", "Tower", "", f"{TOWER} See [lifts]({link}).")]
    program = f"{SEARCH}print(passages(hits[0]['content'], 'lifts', 80), {made_up!r})"
    later = (FETCH.format(url=url) for url in (link, made_up))
    model.queue(EXECUTOR, *runs(program), "Found.", *runs(*later))
    tools = web_tools(response_inclusion=inclusion)
    first = gateway.ask(tools=tools)
    second = gateway.ask([user("Hello."), assistant(first), user("Lifts?")], tools=tools)
    assert [each.stdout for each in outcomes(second)] == [f"{FACT}\n", "url_not_in_prior_context\n"]


def fetched_on_the_next_turn(gateway, model, program, link, *, said="Hello.", **fields):
    model.queue(EXECUTOR, *runs(program), "Found.", *runs(FETCH.format(url=link)))
    tools = web_tools(**fields)
    first = gateway.ask(said, tools=tools)
    second = gateway.ask([user(said), assistant(first), user("Go on.")], tools=tools)
    return outcomes(second)[0].stdout


@only("anthropic")
@pytest.mark.parametrize("text", ["[昇降機]({})を参照。", "[a](https://a.example/a)[b]({})"])
def test_a_link_that_code_picked_out_of_its_markup_can_be_fetched_later(
    gateway, model, site, search, text
):
    link = site.page("/lift", FACT, "text/plain")
    search.results = [Found("https://a.example/", "Tower", "", f"{TOWER} {text.format(link)}")]
    program = f"{SEARCH}import re\nprint(re.findall(r'http[^)]+', hits[0]['content'])[-1])"
    assert fetched_on_the_next_turn(gateway, model, program, link) == f"{FACT}\n"


@only("anthropic")
def test_a_printed_link_outlasts_another_snippet_of_its_page(gateway, model, site, search):
    link = site.page("/lift", FACT, "text/plain")
    snippets = {"lifts": f"{TOWER} See {link}", "stairs": "There are 600."}
    search.results = lambda query: [Found("https://a.example/", "Tower", snippets[query])]
    program = "print([await web_search(query) for query in ('lifts', 'stairs')])"
    assert fetched_on_the_next_turn(gateway, model, program, link) == f"{FACT}\n"


@only("anthropic")
def test_a_link_printed_from_deep_in_an_excluded_page_can_be_fetched_later(gateway, model, site):
    link = site.page("/lift", FACT, "text/plain")
    others = " ".join(f"https://a.example/{number}" for number in range(1500))
    index = site.page("/index", f"{others} {link}", "text/plain")
    program = f"print((await web_fetch({index!r}))[-300:])"
    given = {"said": index, "response_inclusion": "excluded"}
    assert fetched_on_the_next_turn(gateway, model, program, link, **given) == f"{FACT}\n"
