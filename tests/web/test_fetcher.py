"""The fetcher, with a resolver and a dialer that lead every address to the fake site."""

import asyncio
import gzip
import os
import signal
import socket

import psutil
import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver

from secondchair.config.web import FetchSettings
from secondchair.web.addresses import AddressGuard
from secondchair.web.domains import Domains, Rule, parse_url
from secondchair.web.download import Downloader
from secondchair.web.errors import WebError
from secondchair.web.fetcher import Fetcher
from secondchair.web.parsers import Parsers
from tests.web.fakes import pdf

PUBLIC, PRIVATE = "93.184.216.34", "10.0.0.7"


class Network(AbstractResolver):
    def __init__(self, site):
        self.names = {"a.example": [PUBLIC], "b.example": [PUBLIC], "inside.example": [PRIVATE]}
        self.dialled = dialled = []

        class Socket(socket.socket):
            def connect(self, address):
                dialled.append(address[0])
                super().connect(("127.0.0.1", site.port))

        self.dial = lambda info: Socket(socket.AF_INET, socket.SOCK_STREAM)

    async def resolve(self, host, port=0, family=socket.AF_INET):
        if host not in self.names:
            raise OSError("unknown name")
        fields = {"hostname": host, "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}
        return [{"host": address, **fields} for address in self.names[host]]

    async def close(self):
        pass


@pytest.fixture
def network(site):
    return Network(site)


@pytest.fixture
async def parsers():
    parsers = Parsers(20)
    yield parsers
    await parsers.aclose()


@pytest.fixture
def fetch(network, parsers):
    """The pages' texts, or their error codes, from one fetcher. One URL gives one."""

    async def fetch(*urls, domains=None, **settings):
        settings, outcomes = FetchSettings(**settings), []
        downloader = Downloader(settings, network, network.dial)
        fetcher = Fetcher(settings, downloader, parsers)
        for url in urls:
            try:
                page = await fetcher.fetch(parse_url(url), (domains or Domains()).admits)
                outcomes.append(page.text)
            except WebError as error:
                outcomes.append(error.code)
        await downloader.aclose()
        return outcomes if len(urls) > 1 else outcomes[0]

    return fetch


NOT_PUBLIC = """127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
168.63.129.16 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254
fec0::1 ff02::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1:: 2001::a00:1
2130706433 localhost"""


def test_only_public_addresses_are_permitted():
    guard = AddressGuard([])
    assert [each for each in NOT_PUBLIC.split() if guard.permits(each)] == []
    for address in (PUBLIC, "2606:4700::1111", f"::ffff:{PUBLIC}", f"64:ff9b::{PUBLIC}"):
        assert guard.permits(address)


async def test_a_private_address_is_never_dialled_however_it_is_reached(fetch, network, site):
    site.redirect("/name", "http://inside.example/")
    site.redirect("/number", f"http://{PRIVATE}/")
    urls = "inside.example", PRIVATE, f"[::ffff:{PRIVATE}]", "a.example/name", "a.example/number"
    assert await fetch(*(f"http://{url}" for url in urls)) == ["url_not_allowed"] * len(urls)
    assert set(network.dialled) == {PUBLIC}


async def test_of_a_names_addresses_only_the_public_one_is_dialled(fetch, network, site):
    network.names["a.example"] = [PRIVATE, PUBLIC]
    site.page("/", "Hello.", "text/plain")
    assert (await fetch("http://a.example/"), network.dialled) == ("Hello.", [PUBLIC])


async def test_a_listed_network_is_reached(fetch, network, site):
    site.page("/", "Hello.", "text/plain")
    assert await fetch("http://inside.example/", allow_networks=("10.0.0.0/24",)) == "Hello."
    assert (
        await fetch("http://inside.example/", allow_networks=("10.0.1.0/24",)) == "url_not_allowed"
    )
    assert network.dialled == [PRIVATE]


async def test_only_a_proxy_set_on_purpose_is_used(fetch, network, site, monkeypatch):
    site.page("/", "Hello.", "text/plain")
    monkeypatch.setenv("http_proxy", "http://10.9.9.9:3128")
    monkeypatch.setenv("no_proxy", "")
    assert (await fetch("http://a.example/"), network.dialled) == ("Hello.", [PUBLIC])
    urls = "http://only-the-proxy-knows.example/", "http://inside.example/", f"http://{PRIVATE}/"
    outcomes = await fetch(*urls, proxy="http://10.8.8.8:3128")
    assert outcomes == ["Hello.", "url_not_allowed", "url_not_allowed"]
    assert network.dialled == [PUBLIC, "10.8.8.8"]


async def test_each_redirect_is_checked_and_no_cookie_is_kept(fetch, site):
    for number in range(6):
        headers = {"Location": f"/{number + 1}", "Set-Cookie": "id=1"}
        site.page(f"/{number}", status=302, headers=headers)
    site.page("/6", "End.", "text/plain")
    site.redirect("/away", "http://b.example/6")
    site.redirect("/file", "ftp://a.example/6")
    site.redirect("/login", "http://me:word@a.example/6")
    urls = (f"http://a.example/{path}" for path in ("1", "0", "away", "file", "login"))
    outcomes = await fetch(*urls, domains=Domains(blocked=(Rule("b.example"),)))
    assert outcomes == ["End.", "url_not_accessible", *["url_not_allowed"] * 3]
    assert {each.host for each in site.requests} == {"a.example"}
    assert not any({"Cookie", "Authorization"} & set(each.headers) for each in site.requests)


async def test_robots_rules_are_read_once_and_hold_after_a_redirect(fetch, site):
    rules = "\ufeffUser-agent: secondchair\r\nDisallow: /no\r\n\r\nUser-agent: *\r\nDisallow: /"
    site.page("/robots.txt", rules, "text/plain")
    site.page("/yes", "Yes.", "text/plain")
    site.redirect("/round", "/no")
    outcomes = await fetch(*(f"http://a.example/{path}" for path in ("yes", "no", "round")))
    assert outcomes == ["Yes.", "url_not_allowed", "url_not_allowed"]
    assert [each.path for each in site.requests] == ["/robots.txt", "/yes", "/round"]


@pytest.mark.parametrize(("status", "outcome"), [(403, "Yes."), (503, "url_not_accessible")])
async def test_absent_robots_rules_allow_and_failing_ones_do_not(fetch, site, status, outcome):
    site.page("/robots.txt", "User-agent: *\nDisallow: /", status=status)
    site.page("/", "Yes.", "text/plain")
    assert await fetch("http://a.example/") == outcome


async def test_size_is_counted_after_decompression_and_time_over_the_whole_body(fetch, site):
    site.page("/bomb", gzip.compress(b"a" * 20_000_000), headers={"Content-Encoding": "gzip"})
    site.page("/broken", b"not gzip", headers={"Content-Encoding": "gzip"})
    site.page("/cut", gzip.compress(b"Half a page.")[:-9], headers={"Content-Encoding": "gzip"})

    async def drip(request):
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        while True:
            await response.write(b"a")
            await asyncio.sleep(0.05)

    site.pages["/drip"] = drip
    urls = [f"http://a.example/{path}" for path in ("bomb", "broken", "cut")]
    urls.append("http://nowhere.example/")
    assert await fetch(*urls, max_bytes=100_000) == [
        "content_too_large",
        *["url_not_accessible"] * 3,
    ]
    assert await fetch("http://a.example/drip", timeout=0.3) == "url_not_accessible"


async def test_a_gzipped_body_is_read_to_its_last_member(fetch, site):
    one, two = gzip.compress(b"One. "), gzip.compress(b"Two. " * 4000, compresslevel=0)
    bodies = one + two + one, one + b"\r\n", one + two[:-9], one + gzip.compress(b"a" * 29_996)
    for number, body in enumerate(bodies):
        site.page(f"/{number}", body, "text/plain", headers={"Content-Encoding": "gzip"})
    urls = (f"http://a.example/{number}" for number in range(len(bodies)))
    assert await fetch(*urls, max_bytes=30_000) == [
        f"One. {'Two. ' * 4000}One. ",
        "One. ",
        "url_not_accessible",
        "content_too_large",
    ]


async def test_each_kind_of_content_is_read_as_a_browser_would(fetch, site):
    words = "経費の精算は月末までに行ってください。"
    cases = [
        (f'<meta charset="Shift_JIS"><p>{words}'.encode("cp932"), "text/html", words),
        (f"<p>{words}".encode("euc_jp"), "text/html; charset=EUC-JP", words),
        (f"{words}\r\n".encode("utf-16"), "text/plain", f"{words}\n"),
        (
            f'<meta charset="Shift_JIS"> {words}',
            "text/plain",
            f'<meta charset="Shift_JIS"> {words}',
        ),
        (f"<p>{words}".encode("euc_jp"), "text/plain; charset=EUC-JP", f"<p>{words}"),
        (b"\xad\xa1\xa4\xa2 <", "text/plain; charset=EUC-JP", "①あ <"),
        ("<p>Top</p>" + "<div>" * 2000 + "Deep", "text/html", "Top\n\nDeep"),
        (r"<p>p &lt; 0.05 [1] `a` \\b \[ &amp;lt;", "text/html", r"p < 0.05 [1] `a` \\b \[ &lt;"),
        (
            r"<code>\[a`</code> [b]<pre>\<\\</pre>",
            "text/html",
            "`` \\[a` `` [b]\n\n```\n\\<\\\\\n```",
        ),
        ("<!doctype html><p>Unlabelled.", "", "Unlabelled."),
        ("<hr><p>One</p><hr><p>Two", "text/html", "---\n\nOne\n\n---\n\nTwo"),
        ('{"a": "<b>"}', "application/json", '{"a": "<b>"}'),
        (pdf("One.", "Two."), "application/pdf", "One.\n\nTwo."),
        (pdf("One."), "application/force-download", "One."),
        (b"\xef\xbb\xbf\r\n" + pdf("One."), "application/octet-stream", "One."),
        (pdf("One.").replace(b"(Report)", b"<FEFFD83D>"), "application/pdf", "One."),
        ("<p>10<sup>3</sup> t of CO<sub>2</sub>", "text/html", "10^3^ t of CO2"),
        ("<head><title/></head><p>One</p>", "application/xhtml+xml", "One"),
        ('<p>One</p><textarea id="a" /><p>Two</p>', "application/xhtml+xml", "One\n\nTwo"),
        ("<p>One<br/>Two</p><noscript/><hr/>", "application/xhtml+xml", "One  \nTwo\n\n---"),
        ("<p><![CDATA[if a < b]]> then</p>", "application/xhtml+xml", "if a < b then"),
        ("<script>//<![CDATA[\na<b//]]></script><p>One</p>", "application/xhtml+xml", "One"),
        ("<p>Kranken&shy;kasse", "text/html", "Krankenkasse"),
        ("One\0two", "text/plain", "One\0two"),
        (b"%PDF-1.7 cut off", "application/pdf", "unsupported_content_type"),
        (pdf("One.").replace(b"Count 1", b"Count 2"), "", "unsupported_content_type"),
        (b"\1\2" * 50, "text/html", "unsupported_content_type"),
        (b"PK\3\4\0\0", "application/octet-stream", "unsupported_content_type"),
    ]
    for number, (body, kind, _) in enumerate(cases):
        site.page(f"/{number}", body, kind)
    outcomes = await fetch(*(f"http://a.example/{number}" for number in range(len(cases))))
    assert outcomes == [expected for _, _, expected in cases]


@pytest.mark.parametrize("fate", ["crash", "hang"])
async def test_a_parser_that_crashes_or_hangs_costs_one_call(parsers, fate, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "made-up")
    await parsers.extract(b"One.", "text/plain", "http://a.example/")
    pid = parsers._idle[0].pid
    assert "SOME_API_KEY" not in psutil.Process(pid).environ()
    os.kill(pid, signal.SIGSTOP)
    if fate == "crash":
        asyncio.get_running_loop().call_later(0.05, os.kill, pid, signal.SIGKILL)
    with (
        monkeypatch.context() as patch,
        pytest.raises(WebError, match=r"crashed|in time") as failure,
    ):
        patch.setattr(parsers, "_timeout", 0.2 if fate == "hang" else 20)
        await parsers.extract(b"Two." * 500_000, "text/plain", "http://a.example/")
    assert failure.value.code == "unavailable"
    assert not psutil.pid_exists(pid)
    assert (await parsers.extract(b"Three.", "text/plain", "http://a.example/")).text == "Three."


async def test_a_parser_does_not_stay_on_with_the_memory_of_a_large_page(parsers):
    await parsers.extract(b"Small.", "text/plain", "http://a.example/")
    pid = parsers._idle[0].pid
    await parsers.extract(b"Small.", "text/plain", "http://a.example/")
    assert psutil.pid_exists(pid)
    page = await parsers.extract(b"Large." * 400_000, "text/plain", "http://a.example/")
    assert (len(page.text), psutil.pid_exists(pid)) == (2_400_000, False)
