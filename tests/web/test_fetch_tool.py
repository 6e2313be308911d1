import base64

import pytest

from tests.harness import EXECUTOR, Reply, assistant, call, client_tool, only, result, user
from tests.web.fakes import Found, fetch_tool, pdf, search_tool

PAGE = """<html><head><title>Tower &amp; lift</title><meta name="keywords" content="spam"></head>
<body><nav>Menu</nav><form><h1>Tower</h1><p>See <a href="/lift">the lift</a>.</p></form>
<script>track()</script><footer>Legal</footer></body></html>"""


def fetching(url):
    return call("web_fetch", {"url": url})


def outcomes(message):
    results = [block.content for block in message.content if block.type == "web_fetch_tool_result"]
    return [getattr(each, "error_code", "ok") for each in results]


def test_a_page_becomes_markdown_whose_links_can_be_fetched_later(gateway, model, site, stream):
    url, lift = site.page("/tower", PAGE), site.page("/lift", "Up.", "text/plain")
    model.queue(EXECUTOR, Reply(fetching(url)), "Read.", Reply(fetching(lift)))
    first = gateway.ask(f"Read {url}.", tools=[fetch_tool()], stream=stream)
    fetched = first.content[1].content
    assert (fetched.url, fetched.content.title) == (url, "Tower & lift")
    assert fetched.content.source.data == f"# Tower\n\nSee [the lift]({lift})."
    assert first.usage.server_tool_use.web_fetch_requests == 1

    history = [user(f"Read {url}."), assistant(first), user("And the lift?")]
    assert outcomes(gateway.ask(history, tools=[fetch_tool()], stream=stream)) == ["ok"]
    before, after = model.requests[1].body["messages"], model.requests[2].body["messages"]
    assert after[: len(before)] == before
    assert site.paths == ["/tower", "/lift"]
    assert not any("Authorization" in each.headers for each in site.requests)


def test_a_pdf_goes_as_a_document_where_it_can_and_as_text_elsewhere(
    gateway, model, site, upstream
):
    data = pdf("First page.", "Second page.")
    url = site.page("/report", data, "application/octet-stream")
    model.queue(EXECUTOR, Reply(fetching(url)))
    first = gateway.ask(url, tools=[fetch_tool()])
    gateway.ask([user(url), assistant(first), user("More.")], tools=[fetch_tool()])
    document = first.content[1].content.content
    assert document.title == "Report"
    if upstream.kind == "anthropic":
        assert base64.b64decode(document.source.data) == data
    else:
        assert document.source.data == "First page.\n\nSecond page."
    assert document.source.data in model.requests[-1].prompt


# The standard security handler, with the empty password and a filter that changes nothing.
RESTRICTED = (
    "/ID[<00><00>]/Encrypt<</Filter/Standard/V 4/R 4/Length 128/P -4"
    "/CF<<>>/StmF/Identity/StrF/Identity"
    f"/O<{'00' * 32}>/U<54eda445a7e784cf8969f0236c2a009e{'00' * 16}>>>"
)


@only("anthropic")
@pytest.mark.parametrize("data", [pdf("Rules.", trailer=RESTRICTED), b"Warning\n" + pdf("Rules.")])
def test_a_pdf_that_is_encrypted_or_malformed_goes_as_text(gateway, model, site, data):
    url = site.page("/rules", data, "application/pdf")
    model.queue(EXECUTOR, Reply(fetching(url)))
    source = gateway.ask(url, tools=[fetch_tool()]).content[1].content.content.source
    assert (source.type, source.data) == ("text", "Rules.")


@only("anthropic")
def test_pdfs_count_against_the_page_limit_across_turns(gateway, model, site):
    url = site.page("/long.pdf", pdf(*["Page."] * 60), "application/pdf")
    model.queue("claude-haiku-4-5", Reply(fetching(url)), "Read.", Reply(fetching(url)))
    asking = {"model": "claude-haiku-4-5", "tools": [fetch_tool()]}
    first = gateway.ask(url, **asking)
    second = gateway.ask([user(url), assistant(first), user("Again.")], **asking)
    assert outcomes(first) + outcomes(second) == ["ok", "content_too_large"]


@only("anthropic")
def test_every_error_is_in_band_and_the_turn_goes_on(gateway, model, site):
    cases = {
        "ftp://a.example/file": "invalid_tool_input",
        site.page("/" + "x" * 250): "url_too_long",
        "https://banned.example/": "url_not_allowed",
        site.page("/private/a"): "url_not_allowed",
        site.url.replace("//", "//me:word@"): "url_not_allowed",
        site.url + "/missing": "url_not_accessible",
        site.page("/busy", status=429): "too_many_requests",
        site.page("/photo", b"\x89PNG", "image/png"): "unsupported_content_type",
        site.page("/huge", "x" * 200_001): "content_too_large",
        site.page("/fine", "Fine."): "ok",
    }
    unseen = site.page("/unseen")
    model.queue(EXECUTOR, Reply(*map(fetching, [*cases, unseen, site.url + "/fine"])), "Done.")
    tool = fetch_tool(max_uses=len(cases) + 1, blocked_domains=["127.0.0.1/private"])
    message = gateway.ask(" ".join(cases), tools=[tool])
    assert outcomes(message) == [*cases.values(), "url_not_in_prior_context", "max_uses_exceeded"]
    assert sorted(site.paths) == ["/busy", "/fine", "/huge", "/missing", "/photo"]
    assert message.content[-1].text == "Done."


@only("anthropic")
@pytest.mark.parametrize("text", ["word " * 2000, "日本語の文章。" * 2000])
def test_a_page_is_cut_to_max_content_tokens_and_says_so(gateway, model, site, text):
    url = site.page("/long", text, "text/plain")
    model.queue(EXECUTOR, Reply(fetching(url)))
    message = gateway.ask(url, tools=[fetch_tool(max_content_tokens=100)])
    data = message.content[1].content.content.source.data
    kept = data.removesuffix("\n\n[Cut here for length.]")
    assert kept != data
    assert text.startswith(kept)
    assert 390 < len(data.encode()) <= 400


def named(kind, name):
    return {"type": kind, "tools": [{"type": "tool_reference", "name": name}]}


@only("anthropic")
@pytest.mark.parametrize(
    ("sources", "fetched"),
    [
        (None, ["client", "found", "user"]),
        ({"user_input": {"type": "none"}}, ["client", "found"]),
        ({"client_tool_results": {"type": "none"}}, ["found", "user"]),
        ({"client_tool_results": named("except", "lookup")}, ["found", "user"]),
        ({"client_tool_results": named("only", "lookup")}, ["client", "found", "user"]),
        ({"server_tool_results": named("only", "web_fetch")}, ["client", "user"]),
    ],
)
def test_only_urls_from_permitted_sources_are_fetched(
    gateway, model, site, search, sources, fetched
):
    url = {name: site.page(f"/{name}") for name in ("system", "user", "model", "client", "found")}
    search.results = [Found(url["found"], "Found", "Text.")]
    asking = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {"key": url["model"]}}
    history = [
        user(f"See {url['user']}, please."),
        assistant(f"I might try {url['model']}", asking),
        user(result(asking, f'{{"link": "{url["client"]}"}}')),
    ]
    searching = call("web_search", {"query": url["model"]})
    model.queue(EXECUTOR, Reply(searching), Reply(*map(fetching, url.values())))
    tools = [fetch_tool(url_sources=sources), search_tool(), client_tool()]
    gateway.ask(history, system=f"Never mind {url['system']}", tools=tools)
    assert sorted(site.paths) == [f"/{name}" for name in fetched]


@only("anthropic")
def test_the_models_spelling_of_a_url_carries_nothing_out(gateway, model, site):
    url, other = site.page("/page"), site.page("/other")
    model.queue(EXECUTOR, Reply(fetching(f"{site.url}/p%61ge/#{other}")), Reply(fetching(other)))
    message = gateway.ask(url, tools=[fetch_tool()])
    assert outcomes(message) == ["ok", "url_not_in_prior_context"]
    assert site.paths == ["/page"]


@only("anthropic")
@pytest.mark.parametrize(("system", "outcome"), [("Hi.", "url_not_allowed"), ("Use k3y-123", "ok")])
def test_a_secret_in_a_url_must_come_from_the_user_or_system(gateway, model, site, system, outcome):
    url = site.page("/data") + "?api_key=k3y-123"
    asking = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {}}
    model.queue(EXECUTOR, Reply(fetching(url)))
    history = [user("Go."), assistant(asking), user(result(asking, url))]
    message = gateway.ask(history, system=system, tools=[fetch_tool(), client_tool()])
    assert outcomes(message) == [outcome]


@only("openai")
def test_blocks_from_the_claude_api_go_on_as_notes_where_they_cannot_be_read(gateway, model, site):
    url = site.page("/found", "Still here.")
    hit = {
        "type": "web_search_result",
        "url": url,
        "title": "Found",
        "encrypted_content": "EqgfCio",
    }
    source = {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="}
    page = {
        "type": "web_fetch_result",
        "url": url,
        "content": {"type": "document", "source": source},
    }
    blocks = []
    for name, content in (("web_search", [hit]), ("web_fetch", page)):
        blocks += (
            {"type": "server_tool_use", "id": f"srvtoolu_{name}", "name": name, "input": {}},
            {"type": f"{name}_tool_result", "tool_use_id": f"srvtoolu_{name}", "content": content},
        )
    model.queue(EXECUTOR, Reply(fetching(url)))
    message = gateway.ask([user("Go."), assistant(*blocks), user("More.")], tools=[fetch_tool()])
    prompt = model.requests[0].prompt
    assert "encrypted by another platform" in prompt
    assert "Fetch it again" in prompt
    assert "EqgfCio" not in prompt
    assert outcomes(message) == ["ok"]


@pytest.mark.parametrize(
    ("source", "outcome"), [("all", "ok"), ("none", "url_not_in_prior_context")]
)
def test_a_hit_of_a_native_search_can_be_fetched_here_in_the_same_reply(
    gateways, fake_anthropic, model, site, source, outcome
):
    gateway = gateways({"upstreams": {"up": fake_anthropic.settings()}, "fetch": site.settings()})
    url = site.page("/tower", PAGE)
    search = {**call("web_search", {"query": "tower"}, "srvtoolu_01"), "type": "server_tool_use"}
    hit = {"type": "web_search_result", "url": url, "title": "Tower", "encrypted_content": "Eo8C"}
    found = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_01", "content": [hit]}
    program = call("code_execution", {"code": f"await web_fetch({{'url': {url!r}}})"})
    model.queue(EXECUTOR, Reply(search, found, program))
    fetch = fetch_tool("20260209", url_sources={"server_tool_results": {"type": source}})
    assert outcomes(gateway.ask(tools=[search_tool("20260209"), fetch])) == [outcome]


def test_the_operators_lists_hold_although_the_upstream_has_the_tools(
    gateways, fake_anthropic, model, site, search
):
    lists = {"blocked_domains": ["banned.example"]}
    tables = {"search": search.settings(**lists), "fetch": site.settings(**lists)}
    gateway = gateways({"upstreams": {"up": fake_anthropic.settings()}, **tables})
    for tool in (search_tool(), fetch_tool()):
        gateway.ask(tools=[tool])
        assert "type" not in model.requests[-1].body["tools"][0]


@only("anthropic")
def test_a_signed_link_keeps_its_spelling_also_through_a_redirect(gateway, model, site):
    query = "?path=a%2Fb%3Ac&ids=1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18&sig=x%7Ey"
    site.page("/new:1,2", "Here.", "text/plain")
    site.redirect("/old@1", f"/new%3A1%2c2{query}")
    url = f"{site.url}/old%401{query}"
    model.queue(EXECUTOR, Reply(fetching(url)))
    message = gateway.ask(f"Read [this]({url}), please.", tools=[fetch_tool()])
    assert site.paths == [f"/old%401{query}", f"/new%3A1%2c2{query}"]
    assert message.content[1].content.url == url
