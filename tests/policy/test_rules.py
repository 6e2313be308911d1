import json
import re
import subprocess
import sys

import pytest

from secondchair.catalog import load_catalog
from secondchair.policy.breach import breach
from secondchair.policy.checks import Policy
from secondchair.policy.finding import CODES, edited
from secondchair.wire.errors import ApiError, SetupError
from tests.harness import advisor_tool
from tests.policy.corpus import ARRANGEMENTS, CASES, FEATURES, body, context, tool, with_tools


def codes(findings):
    return {each.code for each in findings}


def test_the_table_has_a_case_for_every_feature():
    assert {*FEATURES, "cors"} == set(load_catalog().features)  # CORS is in the headers.


@pytest.mark.parametrize("retention", ARRANGEMENTS)
@pytest.mark.parametrize("name", CASES)
def test_each_feature_under_each_arrangement(name, retention):
    case = CASES[name]
    findings = Policy(retention).check(case.body, case.endpoint)
    assert codes(findings) == case.codes(retention)
    assert len({(each.code, each.path) for each in findings}) == len(findings)
    for finding in findings:
        assert finding.code in {*CODES, *load_catalog().features}
        assert re.search(r"20\d\d-\d\d-\d\d", finding.source)
        value = case.body
        for step in finding.path:
            value = value[step]


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].codes("hipaa")])
def test_the_allow_lines_that_findings_give_do_permit_the_request(name):
    case = CASES[name]
    lines = re.findall(
        r"allow = (\[.*?])", str([it.fix for it in Policy("hipaa").check(case.body, case.endpoint)])
    )
    allow = [name for line in lines for name in json.loads(line)]
    left = Policy("hipaa", allow=allow).check(case.body, case.endpoint)
    assert codes(left) == case.codes("standard")


def test_an_exception_reaches_no_further_than_its_name():
    policy = Policy(
        allow=["code_execution", "claude-fable-5", "/v1/complete", "web_search_20990101"]
    )
    assert codes(policy.check(with_tools(tool("web_search_20990101")))) == {"dynamic_filtering"}
    assert codes(policy.check(body(model="claude-fable-5-1"))) == {"model_retention"}
    assert codes(policy.check(None, "/v1/completer")) == {"unknown_endpoint"}
    assert not policy.check(body(model="global.anthropic.claude-fable-5"))


@pytest.mark.parametrize(
    ("platform", "name", "passes"),
    [
        ("foundry-azure", "prod", False),
        ("foundry", "claude-sonnet-5-prod", False),
        ("foundry", "claude-sonnet-5", True),
        ("bedrock", "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1", False),
        ("bedrock-messages", "a1b2c3d4e5f6", False),
        ("bedrock", "us.anthropic.claude-opus-9", True),
        ("vertex", "claude-opus-9", True),
        ("openai", "prod", True),
    ],
)
def test_a_name_that_could_hide_a_model_is_refused_on_the_clouds_that_have_them(
    platform, name, passes
):
    found = Policy(platform=platform).check(body(model=name))
    assert codes(found) == (set() if passes else {"unmapped_model"})
    assert not Policy("efs", platform=platform).check(body(model=name))


def test_claude_platform_on_aws_does_not_offer_hipaa():
    assert codes(Policy("hipaa", platform="aws").check(body())) == {"platform"}
    assert not Policy("hipaa", platform="aws", allow=["hipaa_on_aws"]).check(body())
    assert not Policy("zdr", platform="aws").check(body())


def test_a_lone_definition_and_an_agent_are_checked_too():
    (found,) = Policy().check_tool(tool("web_search_20260209"))
    assert (found.path, found.edit.path) == (("type",), ("allowed_callers",))
    assert not Policy().check_tool(advisor_tool())
    assert codes(Policy().check_tool(advisor_tool(), "claude-opus-5")) == {"invalid_pair"}
    roster = {"agents": ["agent_1", {"type": "advisor", "model": "claude-sonnet-4-6"}]}
    agent = {"model": {"id": "claude-opus-5"}, "multiagent": roster}
    (found,) = Policy("standard").check(agent, "/v1/agents")
    assert (found.code, found.path) == ("invalid_pair", ("multiagent", "agents", 1, "model"))
    newer = {"multiagent": {"advisor": {"type": "enabled", "model": "claude-fable-5"}}}
    assert codes(Policy().check({"agent": newer}, "/v1/sessions")) == {
        "managed_agents",
        "model_retention",
    }


def test_an_edit_leaves_the_original_alone_and_takes_what_it_empties():
    policy = Policy("hipaa", remove=["context_editing"], allow=["threshold_compaction"])
    kinds = ["clear_thinking_20251015", "compact_20260112", "clear_tool_uses_20250919"]
    sent = context(*kinds)
    assert edited(sent, [each.edit for each in policy.check(sent)]) == context(kinds[1])
    assert sent == context(*kinds)
    sent = context(kinds[0])
    assert edited(sent, [each.edit for each in policy.check(sent)]) == body()


def test_a_reason_never_quotes_the_client():
    sent = body(model="MARKER", MARKER=1, tools=[tool("MARKER_1")])
    findings = Policy(platform="foundry").check(sent, "/v1/messages") + Policy().check(
        None, "/v1/MARKER"
    )
    assert len(findings) == 4
    assert not any("MARKER" in each.reason for each in findings)


@pytest.mark.parametrize(
    ("sent", "field"),
    [
        (body(tools=[{"allowed_callers": "direct"}]), "tools.0.allowed_callers"),
        (body(context_management={"edits": ["clear"]}), "context_management.edits.0"),
        (body(fallbacks=[{"model": ["claude-fable-5"]}]), "fallbacks.0.model"),
        (with_tools(advisor_tool({"id": "claude-fable-5"})), "tools.0.model"),
    ],
)
def test_a_value_that_cannot_be_read_is_an_error_and_not_a_pass(sent, field):
    with pytest.raises(ApiError) as caught:
        Policy().check({"requests": [{"params": sent}]}, "/v1/messages/batches")
    assert caught.value.message.startswith(f"requests.0.params.{field}: ")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"retention": "ZDR"}, "Use: standard, efs, zdr, hipaa"),
        ({"platform": "azure"}, "platform: 'azure'"),
        ({"remove": ["code_execution"]}, "remove: 'code_execution' is not a choice"),
        ({"allow": ["claude-*"]}, "not one exact name"),
        ({"allow": "files"}, "expected a list"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(SetupError, match=message):
        Policy(**options)


CALL = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search"}
FROM_CODE = {"caller": {"type": "code_execution_20260120", "tool_id": "srvtoolu_0"}}


@pytest.mark.parametrize(
    ("part", "breached"),
    [
        (CALL, False),
        (CALL | {"caller": {"type": "direct"}}, False),
        (CALL | FROM_CODE, True),
        (CALL | FROM_CODE | {"id": "srvtoolu_sc_1"}, False),
        (CALL | {"name": "bash_code_execution"}, True),
        ({"type": "tool_use", "id": "toolu_1", "name": "code_execution"}, False),
        ({"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_1"}, True),
        ({"type": "code_execution_tool_result", "tool_use_id": "srvtoolu_sc_1"}, False),
        ({"container": {"id": "container_1"}}, True),
        ({"container": {"id": "container_sc_1"}}, False),
        ({"container": None}, False),
    ],
)
def test_only_code_that_the_platform_ran_is_a_breach(part, breached):
    assert (breach(part) is not None) == breached


def test_the_rules_load_without_the_gateway():
    code = "import sys, secondchair.policy.checks as r; r.Policy(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"secondchair.config", "aiohttp", "genai_prices"} & set(loaded)
