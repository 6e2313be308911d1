"""The gateway, `secondchair check` and the SDK guard, on one corpus."""

import json
import re

import anthropic
import httpx2
import pytest
from click.testing import CliRunner

from secondchair.cli import main
from secondchair.guard import Guard, RetentionError
from secondchair.wire.errors import dotted
from tests.harness import ADVISOR_BETA
from tests.policy.corpus import ARRANGEMENTS, CASES

# A request without a body cannot be saved.
CORPUS = [case for case in CASES.values() if case.body]
NATIVE = dict.fromkeys(("advisor", "web_search", "web_fetch"), "native")


def from_check(folder, retention):
    for index, case in enumerate(CORPUS):
        (folder / f"{index}.json").write_text(json.dumps(case.body, indent=1))
    arguments = ["check", str(folder), "--retention", retention, "--format", "json"]
    found = [set() for _ in CORPUS]
    for each in json.loads(CliRunner().invoke(main, arguments).stdout):
        if each["severity"] != "note":
            index = int(re.search(r"(\d+)\.json$", each["file"])[1])
            found[index].add(
                tuple(each[key] for key in ("code", "path", "reason", "fix", "source"))
            )
    return found


def from_guard(case, retention):
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json={}))
    client = anthropic.Anthropic(
        api_key="made-up",
        http_client=httpx2.Client(transport=transport),
        middleware=[Guard(retention=retention)],
    )
    try:
        client.post(case.endpoint, body=case.body, cast_to=object)
    except RetentionError as error:
        return error.findings
    return ()


@pytest.mark.parametrize("retention", ARRANGEMENTS)
def test_all_three_faces_find_the_same(retention, tmp_path, gateways, fake_anthropic):
    fake_anthropic.strict = False
    upstreams = {"claude": fake_anthropic.settings()}
    gateway = gateways({"retention": retention, "tools": NATIVE, "upstreams": upstreams})
    for case, checked in zip(CORPUS, from_check(tmp_path, retention), strict=True):
        findings = from_guard(case, retention)
        assert {each.code for each in findings} == case.codes(retention)
        assert checked == {
            (each.code, dotted(each.path), each.reason, each.fix, each.source) for each in findings
        }

        response = gateway.http.post(
            case.endpoint, json=case.body, headers={"anthropic-beta": ADVISOR_BETA}
        )
        refused = [each for each in findings if not each.edit]
        if refused:
            message = response.json()["error"]["message"]
            assert all(str(each) in message for each in refused)
            assert set(re.findall(r"\[(\w+); ", message)) <= case.codes(retention)
        else:
            assert response.status_code == 200, response.text
            changed = response.headers.get("secondchair-changed", "")
            assert set(re.findall(r"(\w+): pinned", changed)) == case.codes(retention)
