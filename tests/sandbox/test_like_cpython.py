"""Programs print the same in the sandbox as on CPython."""

import json
import random
import re

import pytest
import yaml

from secondchair.tools.code_execution.prompts import DESCRIPTION
from secondchair.web.passages import passages
from tests.harness import SHARED, needs, read_sse
from tests.sandbox.cpython import on_cpython

TEXT = "# Heat pumps\n\nThe COP is 2.1 below freezing. 日本語も読める。\n" * 40
HITS = [
    {"type": "web_search_result", "url": f"https://example.com/{n}", "title": f"Title {n}"}
    | {"page_age": None, "content": TEXT}
    for n in range(3)
]
PAGE = {
    "type": "web_fetch_result",
    "url": "https://example.com",
    "retrieved_at": "2027-01-01T00:00:00Z",
    "content": {
        "type": "document",
        "source": {"type": "text", "media_type": "text/plain", "data": TEXT},
        "title": "Example Domain",
    },
}
FAILED = {"type": "web_fetch_tool_result_error", "error_code": "url_not_accessible"}


def tools(search, fetch):
    async def web_search(_):
        return json.dumps(search)

    async def web_fetch(_):
        return json.dumps(fetch)

    return {"web_search": web_search, "web_fetch": web_fetch}


async def both(sandbox, code, functions=None):
    outcome = await sandbox.run(code, functions)
    expected = await on_cpython(code, {"passages": passages, **(functions or {})})
    assert (outcome.stdout, outcome.return_code) == expected, (code, outcome.stderr)
    return outcome


def recorded_programs():
    for path in sorted((SHARED / "data" / "recordings").glob("*.yaml")):
        if "code_execution_tool_result" not in (text := path.read_text()):
            continue
        for interaction in yaml.safe_load(text)["interactions"]:
            response = interaction["response"]
            if "parsed_body" in response:
                blocks = response["parsed_body"]["content"]
                yield from (b["input"]["code"] for b in blocks if b.get("name") == "code_execution")
                continue
            inputs = {}
            for event in read_sse(response["body"]["string"]):
                if event.get("content_block", {}).get("name") == "code_execution":
                    inputs[event["index"]] = ""
                elif event["type"] == "content_block_delta" and event["index"] in inputs:
                    inputs[event["index"]] += event["delta"]["partial_json"]
            yield from (json.loads(written)["code"] for written in inputs.values())


async def test_every_recorded_program_does_what_it_does_on_cpython(sandboxes):
    needs((SHARED / "data" / "recordings").is_dir(), "the recorded API exchanges")
    programs, make, codes = list(recorded_programs()), sandboxes(), set()
    assert len(programs) >= 6
    # Our shapes, the list that some of the programs expect of a fetch, no hits, and failures.
    for inputs in [(HITS, PAGE), (HITS, [{"title": "Listed"}]), ([], [FAILED]), (FAILED, FAILED)]:
        for code in programs:
            codes.add((await both(make(), code, tools(*inputs))).return_code)
    assert codes == {0, 1}


@pytest.mark.parametrize("inputs", [(HITS, PAGE), ([], FAILED), (FAILED, FAILED)])
async def test_the_examples_in_the_description_work_whatever_comes_back(sandbox, inputs):
    examples = DESCRIPTION.partition("A search:\n")[2].partition("Use asyncio")[0]
    code = "url = 'u'\n" + "\n".join(re.findall(r"^  (.*)", examples, re.MULTILINE))
    outcome = await both(sandbox, code, tools(*inputs))
    assert outcome.return_code == 0
    assert ("COP is 2.1" if inputs[0] == HITS else "url_not_accessible") in outcome.stdout


async def test_every_module_that_the_description_names_is_there(sandbox):
    listed = re.sub(r" \(.*?\)", "", re.search(r"Modules: (.*)\. Missing", DESCRIPTION)[1])
    assert (await sandbox.run(f"import {listed}")).stderr == ""


@pytest.mark.parametrize(
    "code",
    [
        "def f():\n  yield 1",
        "x = 1\ndel x",
        "class A:\n  @property\n  def x(self): return 1",
        "class E(Exception): pass",
        "exit",
        "dir()",
        "globals()",
        "callable(1)",
        "'a'.translate({})",
        "sorted(['a'], key=str.lower)",
        "from collections import OrderedDict",
        "max({'a': 1}, key={'a': 1}.get)",
        "import re\nre.VERBOSE",
        "import re\nre.subn",
        "import re\nre.compile('a').search('aa', 1)",
        "import re\nre.compile(r'\\w{0,300}')",
        "import re\nre.compile('a').sub(lambda m: '', 'a')",
        "import asyncio\nasyncio.Semaphore",
        "import asyncio\nasyncio.wait_for",
        "next(1 / x for x in [1, 0])",
        "import re\nassert re.search('a$', 'a\\n')",
    ],
)
async def test_each_gap_that_the_description_names_is_still_a_gap(sandbox, code):
    assert (await sandbox.run(code)).return_code == 1


PROGRAMS = [
    """
import json, asyncio
async def one(n):
    if n == 2: raise ValueError("two")
    return json.loads(await web_fetch({"url": n}))["url"]
print(await asyncio.gather(one(1), one(2), web_search({}), return_exceptions=True))
print(len(await asyncio.gather(*(one(n) for n in (1, 3)))), await asyncio.gather())
""",
    """
from asyncio import gather, sleep
import asyncio as aio, re as regex; import json
if True: import re  # import re
print(await gather(sleep(0, 1), return_exceptions=True), await aio.gather(sleep(0, 2)))
print("import re", 'from asyncio import x', '''it's
import asyncio
''', "\\" import re", regex.findall("a", "aA", regex.I | re.UNICODE))
""",
    """
import re
print(re.sub(r"\\d+", lambda m: str(int(m.group()) * 2), "語1 b22 c3"))
print(re.sub("A", lambda m: "-", "aaa", count=2, flags=re.I), re.sub("(a)", r"\\1\\1", "aba", 1))
print(re.sub(re.compile("a"), "b", "aa"), re.sub(re.compile("a"), lambda m: "c", "aa"))
""",
    """
rest, numbers = (n for n in range(3)), iter([1, 2])
print(next(rest), next(rest), list(rest), next((n for n in []), None), next(numbers), list(numbers))
try: next(iter([]))
except StopIteration: print("none left")
""",
    r"""
import re
print(repr(re.sub(r"\n{3,}", r"\n\n\t", "a\n\n\n\nb")), re.sub("(a)", r"\\n\1\\\n", "a"))
print([re.sub(r"(\d+)", to, "a12b") for to in (r"\1円", r"\1m", r"\1_\1", r"\g<1>0", r"\r\\1x")])
""",
    """
import html
from html import unescape
print(html.escape("<a href='x'>&\\"</a>"), html.escape("'", quote=False))
print(unescape("&lt;p&gt; &amp;amp; &#39;&#x3042;&#150;&#0;&#xD800;"))
print(unescape("&copy2027 &nope; & &notit; &NotEqualTilde;"))
print(sorted(["&gt;", "&lt;", "="], key=unescape))
""",
    """
import textwrap
print(textwrap.dedent("\\n    a\\n      b\\n  \\n    c\\n"))
print(textwrap.dedent("\\ta\\n b"), textwrap.dedent(""))
print(textwrap.indent("a\\n\\nb\\n", "> "), textwrap.indent("a\\n\\n", "> ", lambda line: True))
print(textwrap.fill("one two three four", 9, initial_indent="* ", subsequent_indent="  "))
print(textwrap.shorten("one  two three four", 14, placeholder="..."))
""",
    """
import urllib.parse
from urllib.parse import *
urls = ["HTTPS://User:pw@Example.com:8080/a/b;p?x=1&y=%E8%AA%9E+z&x=2&e=#top", "http://[::1]:80/",
        "example.com/a", "//host", "mailto:a@example.com", "", "/a?b#c?d"]
for url in urls:
    parts = urlparse(url)
    print(parts, urlsplit(url), parts.hostname, parts.port, parts.username, parts.password)
    print(parts[1], parts.geturl())
    print(parts._replace(query="").geturl(), urlunparse(parts), urldefrag(url).url)
    print(parse_qs(parts.query), parse_qsl(parts.query, keep_blank_values=True), unquote(url))
print(sorted(urls, key=lambda url: urllib.parse.urlparse(url).netloc))
for link in ["g", "./g", "g/", "/g", "//g", "?y", "#s", "", ".", "..", "../g", "../../../g",
             "g/../h", "/./g", "https://other/x", "mailto:a@b", "g?y#s"]:
    print(urljoin("http://a/b/c/d;p?q", link), urljoin("http://a", link))
print(quote("a b/語~+"), quote("a/b", safe=""), quote_plus("a b+/"), unquote("%ff%zz%41"))
print(urlencode({"q": "a b", "n": 1}), urlencode([("k", [1, 2])], doseq=True))
""",
]


@pytest.mark.parametrize("code", PROGRAMS, ids=range(len(PROGRAMS)))
async def test_the_closed_gaps_behave_as_the_standard_library_does(sandbox, code):
    assert (await both(sandbox, code, tools([], PAGE))).return_code == 0


async def test_wrapping_agrees_with_the_standard_library_on_random_text(sandbox):
    chance = random.Random(1)
    for _ in range(150):
        words = ["x" * chance.choice([1, 2, 3, 5, 8, 21]) for _ in range(chance.randrange(12))]
        text = "".join(word + chance.choice([" ", " ", "  ", "\n"]) for word in words)
        width = chance.randrange(6, 25)
        await both(
            sandbox,
            f"import textwrap\ntext, width = {text!r}, {width}\n"
            "for cut in (True, False):\n"
            "    lines = textwrap.wrap(text, width, break_long_words=cut)\n"
            "    print([line.rstrip() for line in lines])\n"
            "print(textwrap.shorten(text, width + 15))",
        )


async def test_passages_is_the_same_function_inside(sandbox):
    text = (
        "Filler here. " * 50 + "Die Wärmepumpe läuft. 首都は奈良でした。 กรุงเทพเป็นเมืองหลวง\n" + TEXT
    )
    for query in ["WARMEPUMPE", "日本の首都", "เมืองหลวง", "the COP", ""]:
        code = f"re = math = None\nprint(passages({text!r}, {query!r}, max_chars=60))"
        assert (await both(sandbox, code)).return_code == 0
    await both(sandbox, "print(max(['a b', 'c'], key=lambda text: len(passages(text, 'a')[0])))")
