"""A page, programs that filter it, and ways to read what came of them."""

from itertools import pairwise

from tests.harness import Reply, call
from tests.web.fakes import fetch_tool, search_tool

FACT = "The tower is 330 metres tall."
CHAFF = "Tickets are sold at the south gate."
TOWER = f"{CHAFF} " * 200 + FACT + f" {CHAFF}" * 200

SEARCH = """
import json
hits = json.loads(await web_search({"query": "tower height"}))
print(hits[0]["url"], *passages(hits[0]["content"], "how tall", 40), sep="\\n")
"""
FETCH = """
import json
page = json.loads(await web_fetch({{"url": {url!r}}}))
print(page.get("error_code") or passages(page["content"]["source"]["data"], "how tall", 40)[0])
"""


def run(code):
    return call("code_execution", {"code": code})


def runs(*programs):
    """Replies that run one program each."""
    return [Reply(run(code)) for code in programs]


def web_tools(**fields):
    return [search_tool("20260318", **fields), fetch_tool("20260318", **fields)]


def outcomes(message):
    return [b.content for b in message.content if b.type == "code_execution_tool_result"]


def check_each_prompt_extends_the_last(requests):
    assert len(requests) > 1
    for before, after in pairwise(seen.body for seen in requests):
        assert (after["tools"], after.get("system")) == (before["tools"], before.get("system"))
        assert after["messages"][: len(before["messages"])] == before["messages"]
