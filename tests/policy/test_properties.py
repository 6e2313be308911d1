"""Nothing leaves unplanned, whatever features a request combines and however it is spelt."""

import json
from functools import cache

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from secondchair.policy.checks import Policy
from secondchair.policy.draft import Draft
from secondchair.policy.outline import outline_of
from secondchair.policy.targets import Targets
from secondchair.policy.terms import Terms
from secondchair.policy.uses import tools_in_history
from secondchair.wire.errors import ApiError
from secondchair.wire.request import MESSAGES
from tests.harness import ADVISOR_BETA, advisor_tool, assistant, client_tool, user
from tests.policy.corpus import ARRANGEMENTS, CASES, body, planner, request, tool

BASE = body()
PARTS = [
    {key: value for key, value in case.body.items() if BASE.get(key) != value}
    for case in CASES.values()
    if case.endpoint == MESSAGES
]
REMOVE = ["context_editing", "cache_diagnostics", "server_side_fallback", "task_budget"]


def quick(examples):
    checks = list(HealthCheck)
    return settings(
        max_examples=examples, derandomize=True, deadline=None, suppress_health_check=checks
    )


def combine(parts):
    sent = body()
    for part in parts:
        sent |= part | ({"tools": sent.get("tools", []) + part["tools"]} if "tools" in part else {})
    return sent


bodies = st.lists(st.sampled_from(PARTS), min_size=1, max_size=3).map(combine)


@st.composite
def spellings(draw):
    """A body as JSON in which a key may be escaped, or repeated with a harmless value."""
    random = draw(st.randoms(use_true_random=True))
    harmless = {"allowed_callers": ["direct"], "model": BASE["model"], "tools": [], "type": "text"}

    def text(value):
        escaped = "".join(f"\\u{ord(letter):04x}" for letter in value)
        return f'"{escaped}"' if random.random() < 0.2 else json.dumps(value)

    def write(value):
        if isinstance(value, list):
            return f"[{','.join(map(write, value))}]"
        if not isinstance(value, dict):
            return text(value) if isinstance(value, str) else json.dumps(value)
        pairs = list(value.items())
        pairs += [(key, harmless.get(key)) for key in value if random.random() < 0.02]
        random.shuffle(pairs)
        return "{" + ",".join(f"{text(key)}:{write(each)}" for key, each in pairs) + "}"

    return write(draw(bodies)).encode()


def readings(raw):
    """As a parser that keeps the last of two keys reads it, and one that keeps the first."""
    return json.loads(raw), json.loads(raw, object_pairs_hook=lambda pairs: dict(pairs[::-1]))


def test_whatever_the_gateway_forwards_passes_the_policy(gateways, fake_anthropic, model):
    fake_anthropic.strict = False
    upstreams = {"claude": fake_anthropic.settings()}
    outcomes = set()

    @quick(300)
    @given(spellings(), st.sampled_from(["zdr", "hipaa"]))
    def holds(raw, retention):
        gateway = gateways({"retention": retention, "remove": REMOVE, "upstreams": upstreams})
        model.requests.clear()
        headers = {"anthropic-beta": ADVISOR_BETA, "content-type": "application/json"}
        response = gateway.http.post(MESSAGES, content=raw, headers=headers)
        assert response.status_code == (200 if model.requests else 400), response.text
        for seen in model.requests:
            for reading in readings(seen.raw):
                assert Policy(retention).check(reading) == []
        edited = "secondchair-changed" in response.headers
        repeated = "duplicate key" in response.text
        outcomes.add("edited" if edited else "repeated" if repeated else response.status_code)

    holds()
    assert outcomes == {200, 400, "edited", "repeated"}


@cache
def planners(retention, kind, search):
    upstreams = {"up": {"kind": kind, "covered_by": ["zdr", "hipaa"]}}
    more = {"search": {"provider": "folder", "path": "."}} if search else {}
    return planner(retention=retention, remove=REMOVE, upstreams=upstreams, **more)


KINDS = st.sampled_from(["anthropic", "vertex", "bedrock", "openai"])


@quick(1000)
@given(bodies, st.sampled_from(ARRANGEMENTS), KINDS, st.booleans())
def test_a_plan_leaves_nothing_ineligible_and_names_every_edit(sent, retention, kind, search):
    asked = request(sent)
    try:
        plan = planners(retention, kind, search).plan(asked)
    except ApiError:
        return
    assert asked.body == sent
    here = {path for path, tool in plan.request.definitions() if tool.get("name") in plan.local}
    for finding in Policy(retention).check(plan.request.body):
        assert finding.path[:-1] in here
        assert finding.code in ("advisor", "web_fetch", "dynamic_filtering")
    if plan.request.body | {"container": None} != sent | {"container": None}:
        assert [change for change in plan.changes if "beta" not in change]


JUNK = [None, 0, True, "", "file", [], [None], [[]], {}, {"type": []}, {"type": "file"}, {"id": 1}]


def damaged(value):
    """Every copy of `value` in which one part has been replaced by junk."""
    for key in value if isinstance(value, dict) else range(len(value)):
        inner = damaged(value[key]) if isinstance(value[key], dict | list) else ()
        for replacement in (*JUNK, *inner):
            copy = value.copy()
            copy[key] = replacement
            yield copy


def test_a_value_of_any_type_anywhere_gets_a_verdict_or_a_4xx():
    policy, gateway = Policy("hipaa", remove=REMOVE), planners("zdr", "anthropic", True)
    faces = (policy.check, lambda sent: gateway.plan(request(sent)))
    statuses = set()
    for part in PARTS:
        for broken in damaged(part):
            for face in faces:
                try:
                    face(body(**broken))
                except ApiError as error:
                    statuses.add(error.status)
    assert statuses == {400}


def outcome(decide):
    try:
        return decide()
    except ApiError as error:
        return error.status, error.message


def consulted(call_id):
    call = {"type": "server_tool_use", "id": call_id, "name": "advisor", "input": {}}
    return {"messages": [user("Hello."), assistant(call), user("Go on.")]}


WITH_OUTLINES = [
    {"tools": [advisor_tool()]},
    {"tools": [advisor_tool("claude-opus-5", max_tokens=2048)], "model": "claude-opus-5-5"},
    {"tools": [tool("web_search_20260318")]},
    {"tools": [tool("web_fetch_20250910")]},
    {"tools": [client_tool("lookup")]},
    {"tools": [client_tool("advisor")]},
    {"tools": [client_tool("code_execution")]},
    {"tool_choice": {"type": "any"}},
    {"tool_choice": {"type": "tool", "name": "web_search"}},
    {"tool_choice": {"type": "tool", "name": "lookup"}},
    {"thinking": {"type": "enabled", "budget_tokens": 1024}},
    consulted("srvtoolu_sc_1"),
    consulted("srvtoolu_1"),
]


def test_deciding_once_for_each_outline_changes_no_plan_and_no_refusal():
    parts = st.sampled_from(WITH_OUTLINES) | st.sampled_from(PARTS)
    flags = st.sampled_from([(), ("other", ADVISOR_BETA), (ADVISOR_BETA,)])
    keys = st.sampled_from([(None, ()), (["claude-sonnet-*"], ()), (None, ["claude-opus-*"])])
    settings = st.tuples(st.sampled_from(ARRANGEMENTS), KINDS, st.booleans())
    outlined = []

    @quick(2000)
    @given(st.lists(parts, min_size=1, max_size=4).map(combine), flags, keys, settings)
    def holds(sent, betas, key, setup):
        made, asked = planners(*setup), request(sent, betas)
        terms, earlier = terms_of(made), tools_in_history(asked.notable)
        afresh = outcome(lambda: Draft(terms, asked, earlier, *key).decide().applied_to(asked))
        assert outcome(lambda: made.plan(asked, models=key[0], metered=key[1])) == afresh
        outlined.append(outline_of(terms.claude_api, asked))

    holds()
    assert len(set(outlined)) > 50


@cache
def terms_of(made):
    config, catalog = made.config, made.catalog
    return Terms(config, catalog, Targets(config, catalog), config.retention)


def test_an_outline_holds_nothing_that_a_user_wrote():
    def outline(*tools):
        choice = {"type": "tool", "name": "private"}
        sent = body(messages=[user("private")], system="private", tool_choice=choice)
        return outline_of(Policy(), request(sent | {"tools": [client_tool("private"), *tools]}))

    assert b"advisor" in outline(advisor_tool()).tool_fields
    assert "private" not in repr(outline(advisor_tool()))
    assert outline(tool("web_search_20250305", user_location={"city": "private"})) is None
    assert outline(client_tool("private") | {"allowed_callers": ["direct"]}) is None
