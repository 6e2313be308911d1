# ruff: noqa: E501
import codecs
import json

import pytest

from tests.lint.running import SEARCH, check, request, write

# What stands between « and » is what --fix adds.
CASES = {
    "inline.json": '{"type": "web_search_20260209"«, "allowed_callers": ["direct"]», "max_uses": 1.0}',
    "tight.jsonl": '{}\n[{"type":"web_search_20260209"«,"allowed_callers":["direct"]»},'
    '{"type":"web_fetch_20260209"«,"allowed_callers":["direct"]»}]\n',
    "returns.jsonl": '{}\r\r\n{\r"type":"web_search_20260209"«,"allowed_callers":["direct"]»,"a":1}\n',
    "joined.jsonl": '{}\n\ufeff{"type":"web_search_20260209"«,"allowed_callers":["direct"]»}\n',
    "joined.js": 'a();\n\ufefft = {type: "web_search_20260209"«, allowed_callers: ["direct"]»};\n',
    "last.json": '{\n\t"é": "😀",\n\t"type": "web_search_20260209"«,\n\t"allowed_callers": ["direct"]»\n}',
    "block.yaml": "tools:\n  - type: web_search_20260209  # why«\n    allowed_callers: [direct]»\n"
    "    name: web_search\n",
    "end.yaml": "- name: web_search\n  type: 'web_search_20260209'«\n  allowed_callers: ['direct']»",
    "flow.yaml": '- {type: web_search_20260209«, allowed_callers: ["direct"]», name: a}\n',
    "dict.py": "T = {\n    'type': 'web_search_20260209',  # new«\n    'allowed_callers': ['direct'],»"
    "\n    'name': 'web_search',\n}\nclient.messages.create(model='m', messages=[], tools=[T, T])\n",
    "keyword.py": 'K = "web_fetch_20260209"\nT = dict(type=K«, allowed_callers=["direct"]»)\n',
    "const.ts": 'const t = { type: "web_search_20260209" as const«, allowed_callers: ["direct"]» };\n',
    "vercel.ts": 'a.tools.webSearch_20260209(«{ allowedCallers: ["direct"] }»);\n'
    'a.tools.webFetch_20260209({« allowedCallers: ["direct"],» maxUses: 1 });\n',
    "cells.ipynb": '{"cells": [{"cell_type": "code", "source": [\n "t = {\\n",\n'
    ' "  \\"type\\": \\"web_search_20260209\\",«\\n  \\"allowed_callers\\": [\\"direct\\"],»\\n",\n'
    ' "}"]}]}',
}


def before_and_after(marked):
    pieces = marked.replace("»", "«").split("«")
    return "".join(pieces[::2]).encode(), "".join(pieces).encode()


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_fix_adds_the_callers_in_the_files_own_style_and_touches_nothing_else(name, windows):
    before, after = before_and_after(CASES[name])
    if windows:
        before, after = (codecs.BOM_UTF8 + b.replace(b"\n", b"\r\n") for b in (before, after))
    file = write(name, before)
    assert check(file).status == 1
    for _ in range(2):
        assert check(file, "--fix").status == 0
        assert file.read_bytes() == after


@pytest.mark.parametrize(
    ("name", "text", "fixed"),
    [
        (
            "a.json",
            '{"allowed_callers": %s, "type": "web_search_20260209"}',
            ("null", '["direct"]'),
        ),
        ("a.py", 'dict(type="web_search_20260209", allowed_callers=%s)', ("None", '["direct"]')),
        ("a.yaml", "type: web_search_20260209\nallowed_callers:%s\n", ("", " [direct]")),
    ],
)
def test_null_callers_are_replaced(name, text, fixed):
    file = write(name, text % fixed[0])
    assert check(file, "--fix").status == 0
    assert file.read_text() == text % fixed[1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("chosen.json", {**SEARCH, "allowed_callers": ["code_execution_20260120"]}),
        ("recorded.json", {"request": request(tools=[SEARCH]), "response": {}}),
        ("quoted.json", {"body": json.dumps(SEARCH)}),
        ("maybe.py", 'dict(type="web_search_20260209", allowed_callers=["direct"] if a else omit)'),
        ("function.py", 'make_tool(type="web_search_20260209")'),
    ],
)
def test_what_cannot_be_fixed_safely_is_left_and_still_reported(name, content):
    file = write(name, content)
    before = file.read_bytes()
    assert check(file, "--fix").status == 1
    assert file.read_bytes() == before


def test_a_fixed_file_keeps_its_mode_and_its_links(tmp_path):
    file = write("real.py", f"tool = {SEARCH}")
    file.chmod(0o750)
    (tmp_path / "link.py").symlink_to(file)
    assert check("link.py", "--fix").status == 0
    assert (tmp_path / "link.py").is_symlink()
    assert file.stat().st_mode & 0o777 == 0o750
    assert sorted(each.name for each in tmp_path.iterdir()) == ["link.py", "real.py"]


def test_nothing_is_fixed_where_filtering_is_allowed():
    file = write("a.json", SEARCH)
    assert check(file, "--fix", "--retention", "standard").status == 0
    assert json.loads(file.read_text()) == SEARCH
