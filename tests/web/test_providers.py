import re
from contextlib import aclosing

import pytest

from secondchair.config.file import parse
from secondchair.web.access import Web
from secondchair.web.domains import Domains, Rule, anywhere, parse_url
from secondchair.web.errors import WebError
from secondchair.web.providers.base import Location, Query
from secondchair.wire.errors import SetupError
from tests.harness import UPSTREAM_KEY, UPSTREAM_KEY_ENV
from tests.web.fakes import PROVIDERS, FakeBrave, FakeExa, FakeSearxng, FakeTavily, Found

FOUND = Found("https://a.example/x", "Fish\n& chips", "It's <b> & more.", date="2026-01-02")


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(UPSTREAM_KEY_ENV, UPSTREAM_KEY)


@pytest.fixture(params=PROVIDERS, ids=lambda kind: kind.provider)
def provider(request, fakes):
    return fakes(request.param)


async def ask(provider, query=None, *, fetch=None, retention="zdr", **settings):
    config = parse({"search": provider.settings(**settings), "fetch": fetch or {}})
    async with aclosing(Web(config)) as web:
        return await web.search(query or Query("東京 fish & chips"), retention)


async def test_results_are_read(provider):
    provider.results = [FOUND] + [Found(f"https://a.example/{n}", "", "") for n in range(30)]
    hits = await ask(provider)
    first = hits[0]
    assert (first.url, first.title, first.age) == (FOUND.url, "Fish & chips", FOUND.date)
    assert (first.snippet or first.page) == FOUND.snippet
    assert (len(hits), hits[1].title) == (10, "https://a.example/0")
    assert provider.queries == ["東京 fish & chips"]


async def test_an_empty_reply_is_no_error(provider):
    assert await ask(provider) == []


@pytest.mark.parametrize("status", [302, 400, 401, 402, 414, 422, 429, 432, 500])
async def test_a_refusal_becomes_an_error_code_that_quotes_nothing(provider, status):
    provider.fail = status
    with pytest.raises(WebError) as failure:
        await ask(provider)
    codes = {429: "too_many_requests", 414: "request_too_large"}
    assert failure.value.code == codes.get(status, "unavailable")
    assert failure.value.cause.startswith(f"{provider.provider} answered {status}")
    assert not re.search("fish|as told", failure.value.cause)


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"{}", b""])
async def test_a_reply_of_another_shape_is_not_taken_for_no_results(provider, body):
    provider.body = body
    with pytest.raises(WebError, match="something other than results"):
        await ask(provider)


async def test_a_slow_provider_is_given_up(provider):
    provider.delay = 5
    with pytest.raises(WebError, match=r"search\.timeout"):
        await ask(provider, timeout=0.05)


@pytest.mark.parametrize("kind", [FakeBrave, FakeTavily, FakeExa])
async def test_a_wrong_or_missing_key_is_named(fakes, kind, monkeypatch):
    monkeypatch.setenv(UPSTREAM_KEY_ENV, "wrong")
    with pytest.raises(WebError, match="check the key"):
        await ask(fakes(kind))
    monkeypatch.delenv(UPSTREAM_KEY_ENV)
    with pytest.raises(SetupError, match=UPSTREAM_KEY_ENV):
        await ask(fakes(kind))


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        (FakeSearxng, {"q": "q site:a.example OR site:b.example"}),
        (FakeBrave, {"q": "q site:a.example OR site:b.example", "country": "JP"}),
        (FakeTavily, {"include_domains": ["a.example", "b.example"], "country": "japan"}),
        (FakeExa, {"includeDomains": ["a.example", "b.example"], "userLocation": "JP"}),
    ],
)
async def test_domains_and_country_go_in_each_providers_own_terms(fakes, kind, sent):
    domains = Domains((Rule("a.example", "/x"), Rule("a.example", "/y"), Rule("b.example")))
    await ask(fakes(kind), Query("q", domains, Location(city="Kyoto", country="JP")))
    assert sent.items() <= fakes(kind).asked[0].items()


async def test_long_lists_and_small_countries_stay_within_the_providers_limits(provider):
    rules = tuple(Rule(f"site{number}.example") for number in range(400))
    provider.results = [Found("https://site399.example/", "Last", "Text.")]
    assert len(await ask(provider, Query("q", Domains(rules), Location(country="TV")))) == 1
    assert await ask(provider, Query("q", Domains(blocked=rules))) == []


async def test_tavily_is_given_a_top_level_domain_as_a_pattern(fakes):
    tavily = fakes(FakeTavily)
    await ask(tavily, Query("q", Domains([Rule("gov"), Rule("a.example")], [Rule("is")])))
    assert tavily.asked[0]["include_domains"] == ["*.gov", "a.example"]
    assert tavily.asked[0]["exclude_domains"] == ["*.is"]


async def test_a_query_cannot_command_searxng(search):
    await ask(search, Query("!!g !bing :fr <9 std::vector a != b"))
    assert search.queries == ["g bing fr 9 std::vector a = b"]


@pytest.mark.parametrize("method", ["POST", "GET"])
async def test_searxng_is_reached_by_whichever_method_its_proxy_passes(search, method):
    search.methods, search.results = [method], [FOUND]
    assert [hit.url for hit in await ask(search)] == [FOUND.url]
    assert search.queries == ["東京 fish & chips"]


async def test_searxng_says_what_is_wrong_with_it(search):
    search.unresponsive = [["duckduckgo", "CAPTCHA"]]
    with pytest.raises(WebError, match="engines"):
        await ask(search)
    search.formats = ["html"]
    with pytest.raises(WebError, match=r"add json to search\.formats"):
        await ask(search)


async def test_the_top_pages_are_fetched_and_a_failure_leaves_the_snippet(search, site):
    urls = [site.page("/0", "<p>Whole page."), site.url + "/gone", site.page("/2", "Not asked.")]
    search.results = [Found(url, "Title", "Snippet.") for url in urls]
    hits = await ask(search, fetch=site.settings(), fetch_pages=2)
    assert [(hit.snippet, hit.page) for hit in hits] == [
        ("Snippet.", "Whole page."),
        ("Snippet.", ""),
        ("Snippet.", ""),
    ]
    assert sorted(site.paths) == ["/0", "/gone"]


async def test_a_further_test_holds_for_results_and_for_the_hops_to_their_pages(search, site):
    urls = [site.page("/no"), site.redirect("/round", "/no")]
    search.results = [Found(url, "Title", "Snippet.") for url in urls]
    config = parse({"search": search.settings(fetch_pages=2), "fetch": site.settings()})
    async with aclosing(Web(config)) as web:
        hits = await web.search(Query("q"), "zdr", lambda url: url.path != "/no")
    assert ([hit.url for hit in hits], site.paths) == (urls[1:], ["/round"])


async def test_under_hipaa_only_listed_sites_are_reached(search, site):
    url = site.page("/", "Page.", "text/plain")
    search.results = [Found(url, "Title", "Snippet.")]
    await ask(search, fetch=site.settings(), fetch_pages=1, retention="hipaa")
    async with aclosing(Web(parse({"fetch": site.settings()}))) as web:
        with pytest.raises(WebError, match="domain lists"):
            await web.fetch(parse_url(url), anywhere, "hipaa")
    assert site.requests == []
    listed = site.settings(allowed_domains=["127.0.0.1"])
    assert (await ask(search, fetch=listed, fetch_pages=1, retention="hipaa"))[0].page == "Page."


@pytest.mark.parametrize(
    ("table", "says"),
    [
        ({"search": {"provider": "searxng"}}, "base_url is missing"),
        ({"search": {"provider": "folder"}}, "path is missing"),
        ({"fetch": {"allow_networks": ["10.0.0.1/8"]}}, "host bits"),
        ({"fetch": {"blocked_domains": ["*.a.example"]}}, "fetch.blocked_domains: '*.a.example'"),
        ({"fetch": {"allowed_domains": ["a.example/docs"]}}, "an entry with a path"),
    ],
)
def test_settings_that_cannot_work_stop_the_start(table, says):
    with pytest.raises(SetupError, match=re.escape(says)):
        Web(parse(table))
