import os
import shutil
from contextlib import aclosing

import pytest

from secondchair.config.file import parse
from secondchair.web import index
from secondchair.web.access import Web
from secondchair.web.domains import Domains, Rule, anywhere, parse_url
from secondchair.web.errors import WebError
from secondchair.web.indexing import refresh
from secondchair.web.providers.base import Query
from secondchair.wire.errors import SetupError
from tests.harness import EXECUTOR, Reply, call
from tests.web.fakes import fetch_tool, pdf, search_tool

BASE = "https://folder.invalid/"
EXPENSES = "# 経費規程\n\n出張の宿泊費は一泊12000円までとする。領収書は月末までに提出する。\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "docs").mkdir()
    return tmp_path / "docs"


@pytest.fixture
def config(folder, tmp_path):
    search = {"provider": "folder", "path": str(folder)}
    return parse({"state_dir": str(tmp_path / "state"), "search": search})


@pytest.fixture
async def web(config):
    async with aclosing(Web(config)) as web:
        yield web


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


async def found(web, text, **domains):
    hits = await web.search(Query(text, Domains(**domains)), "zdr")
    return [parse_url(hit.url).path[1:] for hit in hits]


async def test_every_kind_of_document_is_found_in_english_and_japanese(folder, config, web):
    files = {
        "leave.txt": "Parental leave lasts sixteen weeks.",
        "規程/経費.md": EXPENSES,
        "vpn #1 100%.HTML": "<title>VPN</title><p>Connecting needs a hardware token.</p>",
        "audit.pdf": pdf("Nothing here.", "The auditors visit in March."),
    }
    write(folder, files)
    assert (await refresh(config)).added == 4
    queries = ["parental leaves", "宿泊費の上限はいくら", "connected tokens", "auditor"]
    assert [await found(web, query) for query in queries] == [[name] for name in files]
    assert await found(web, "円") == ["規程/経費.md"]
    assert await found(web, 'title:"(*') == await found(web, "?!") == []
    for query, title in zip(queries, ["leave", "経費規程", "VPN", "Report"], strict=True):
        (hit,) = await web.search(Query(query), "zdr")
        page = await web.fetch(parse_url(hit.url), anywhere, "hipaa")
        assert hit.title == page.title == title
        assert hit.snippet in page.text
    assert await web.check() == "the folder's index holds 4 documents"


async def test_a_file_reads_the_same_however_it_was_saved(folder, config, web):
    encodings = "utf-8", "utf-8-sig", "utf-16", "cp932"
    write(folder, {f"{each}.md": EXPENSES.replace("\n", "\r\n").encode(each) for each in encodings})
    await refresh(config)
    hits = await web.search(Query("領収書", whole_pages=True), "zdr")
    assert [(hit.title, hit.page) for hit in hits] == [("経費規程", EXPENSES)] * len(encodings)


async def test_a_refresh_reads_only_what_changed_and_is_seen_at_once(folder, config, web):
    with pytest.raises(WebError, match="secondchair index"):
        await found(web, "apples")
    write(folder, {"a.txt": "apples", "b.txt": "pears", "c.txt": "plums"})
    await refresh(config)
    assert await found(web, "apples") == ["a.txt"]

    before = (folder / "a.txt").stat()
    write(folder, {"a.txt": "grapes", "d.txt": "figs"})
    os.utime(folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "b.txt").unlink()
    steps = []
    summary = await refresh(config, lambda *step: steps.append(step))
    assert (summary.added, summary.updated, summary.removed, summary.unchanged) == (1, 1, 1, 1)
    assert steps == [(1, 2), (2, 2)]
    assert await found(web, "apples pears") == []
    assert sorted(await found(web, "grapes plums figs")) == ["a.txt", "c.txt", "d.txt"]

    (index.location(config) / "files.json").write_text("{cut off")
    assert (await refresh(config)).added == 3
    assert await found(web, "plums") == ["c.txt"]
    shutil.rmtree(config.state_dir)
    write(folder, {"c.txt": "limes"})
    await refresh(config)
    assert await found(web, "limes") == ["c.txt"]


async def test_nothing_outside_the_folder_or_hidden_in_it_can_be_read(folder, config, web):
    write(folder.parent, {"outside/secret.txt": "secret"})
    write(folder, {".git/x.txt": "secret", ".env.txt": "secret", "key.pem": "secret"})
    write(folder, {"ok.txt": "fine", "bad.pdf": "%PDF-", "scan.pdf": pdf("")})
    (folder / "link.txt").symlink_to(folder.parent / "outside/secret.txt")
    (folder / "dir").symlink_to(folder.parent / "outside")
    (folder / "alias.txt").symlink_to(folder / ".env.txt")
    summary = await refresh(config)
    assert (summary.added, summary.other_types) == (1, 1)
    assert summary.skipped.keys() == {"link.txt", "alias.txt", "dir", "bad.pdf", "scan.pdf"}
    assert await found(web, "secret") == []
    for path in ("../outside/secret.txt", "%2e%2e%2foutside/secret.txt", "link.txt", "key.pem", ""):
        with pytest.raises(WebError, match="no such document"):
            await web.fetch(parse_url(BASE + path), anywhere, "zdr")
    assert config.state_dir.joinpath("index").stat().st_mode & 0o077 == 0


async def test_neither_a_long_document_nor_a_narrow_list_hides_a_match(folder, config, web):
    write(folder, {f"all/{number}.txt": "budget budget" for number in range(60)})
    write(folder, {"long.txt": "Budget budget budget. " * 5000, "HR/x.txt": "A budget, and more."})
    await refresh(config)
    assert len(await found(web, "budget")) == 10
    assert await found(web, "budget", allowed=(Rule.parse("folder.invalid/hr"),)) == ["HR/x.txt"]
    assert await found(web, "budget", allowed=(Rule.parse("other.example"),)) == []
    without = await found(web, "budget", blocked=(Rule.parse("folder.invalid/a*/"),))
    assert without == ["long.txt", "HR/x.txt"]


async def test_a_folder_that_is_gone_does_not_empty_the_index(folder, config, web):
    write(folder, {"a.txt": "apples"})
    await refresh(config)
    shutil.rmtree(folder)
    with pytest.raises(SetupError, match="not a folder"):
        await refresh(config)
    assert await found(web, "apples") == ["a.txt"]


@pytest.mark.parametrize(
    ("opening", "title"),
    [
        ('---\r\ntags: [a]\r\ntitle: "Backups: a policy"\r\n---\r\n# Other', "Backups: a policy"),
        ("---\ntags: [a]\n---\n\n# Backups ", "Backups"),
        ("Run this:\n# a comment\ntitle: not one", "index"),
    ],
)
async def test_a_title_is_in_the_front_matter_or_opens_the_text(
    folder, config, web, opening, title
):
    write(folder, {"index.md": f"{opening}\nApples."})
    await refresh(config)
    assert [hit.title for hit in await web.search(Query("apples"), "zdr")] == [title]


def test_a_running_gateway_searches_and_fetches_what_the_command_indexed(
    start_gateway, fake_openai, model, site
):
    name = "国内および海外の出張における旅費と宿泊費の精算に関する規程の改訂版.md"
    search = {"provider": "folder", "path": "docs", "base_url": "https://wiki.example/files"}
    gateway = start_gateway(
        {"upstreams": {"fake": fake_openai.settings()}, "search": search},
        files={f"docs/{name}": EXPENSES, "docs/empty.txt": ""},
    )
    indexed = gateway.run("index")
    assert indexed.stdout == "1 added, 0 updated, 0 removed, 0 unchanged, 1 skipped.\n"
    assert indexed.stderr == "Skipped 'empty.txt': it has no text.\n"

    url, private = str(parse_url(f"https://wiki.example/files/{name}")), site.page("/")
    model.queue(
        EXECUTOR,
        Reply(call("web_search", {"query": "宿泊費"})),
        Reply(call("web_fetch", {"url": url}), call("web_fetch", {"url": private})),
        "宿泊費は一泊12000円までです。",
    )
    message = gateway.ask(private, tools=[search_tool(), fetch_tool()])
    assert len(url) > 250
    assert message.content[4].content.content.source.data == EXPENSES
    assert (message.content[5].content.error_code, site.requests) == ("url_not_allowed", [])
    (citation,) = message.content[-1].citations
    assert (citation.url, citation.cited_text) == (url, "出張の宿泊費は一泊12000円までとする。")


def test_a_full_disk_is_named_and_leaves_the_last_index_in_use(
    start_gateway, fake_openai, model, disk
):
    settings = {"state_dir": disk.path, "search": {"provider": "folder", "path": "docs"}}
    gateway = start_gateway(
        {"upstreams": {"fake": fake_openai.settings()}, **settings},
        files={"docs/a.txt": "Apples."},
        wrapper=disk.enter,
    )
    assert gateway.run("index").returncode == 0
    write(gateway.folder / "docs", {"b.txt": "More apples. " * 50_000})
    disk.fill()
    failed = gateway.run("index")
    assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)
    assert "Check the disk's free space" in failed.stderr

    model.queue(EXECUTOR, Reply(call("web_search", {"query": "apples"})))
    hits = gateway.ask(tools=[search_tool()]).content[1].content
    assert [hit.url for hit in hits] == [f"{BASE}a.txt"]
    disk.free()
    assert gateway.run("index").stdout.startswith("1 added, 0 updated, 0 removed, 1 unchanged")
