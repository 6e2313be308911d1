"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from secondchair.config import parse
from tests.harness import CLIENT_KEY, ROOT
from tests.web.fakes import FakeSearxng, FakeSite, Found

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")])
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def examples(language):
    return [
        pytest.param(code, id=f"{page.name}:{number}")
        for page in PAGES
        for number, (kind, code) in enumerate(FENCED.findall(page.read_text(encoding="utf-8")))
        if kind == language
    ]


@pytest.mark.parametrize("code", examples("toml"))
def test_a_settings_example_loads(code):
    table = tomllib.loads(code)
    assert table
    if not re.match(r"# (?!secondchair\.toml)\S+\.toml", code):
        assert parse(table).upstreams


def test_the_compose_files_settings_load():
    compose = yaml.safe_load((ROOT / "compose.yaml").read_bytes())
    assert parse(tomllib.loads(compose["configs"]["secondchair"]["content"])).database_url


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(gateways, fakes, tmp_path, code):
    search = fakes(FakeSearxng)
    search.results = [Found(fakes(FakeSite).page("/a", "<p>An answer."), "A page", "An answer.")]
    # Only loopback is allowed, so an example's own URL is refused before it is looked up.
    fetch = fakes(FakeSite).settings(allowed_domains=["127.0.0.1"])
    upstreams = {"scripted": {"kind": "scripted"}}
    gateway = gateways({"upstreams": upstreams, "search": search.settings(), "fetch": fetch})
    done = subprocess.run(
        [sys.executable, "-c", code.replace("http://127.0.0.1:8787", gateway.url)],
        env={"ANTHROPIC_BASE_URL": gateway.url, "ANTHROPIC_API_KEY": CLIENT_KEY},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def anchors(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCED.sub("", page.read_text(encoding="utf-8"))
    for name, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_both_readmes_list_every_page():
    for readme in ("README.md", "README.ja.md"):
        text = (ROOT / readme).read_text(encoding="utf-8")
        assert not [
            page.name for page in (ROOT / "docs").glob("*.md") if f"docs/{page.name}" not in text
        ]
