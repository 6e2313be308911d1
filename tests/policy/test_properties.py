"""Nothing leaves unplanned, whatever features a request combines and however it is spelt."""

import json
from functools import cache

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from secondchair.policy.draft import Draft
from secondchair.policy.routine import routine_plan
from secondchair.policy.rules import Policy
from secondchair.policy.targets import Targets
from secondchair.policy.terms import Terms
from secondchair.wire.errors import ApiError
from secondchair.wire.request import MESSAGES, Request
from tests.harness import ADVISOR_BETA
from tests.policy.corpus import ARRANGEMENTS, CASES, body, planner, request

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


def test_the_shortcut_for_routine_requests_changes_no_plan():
    taken = 0
    for retention in ARRANGEMENTS:
        made = planners(retention, "anthropic", False)
        terms = Terms(made.config, made.catalog, Targets(made.config, made.catalog), retention)
        for part in PARTS:
            asked = Request.of(body(**part))
            if plan := routine_plan(terms, asked, None):
                taken += 1
                assert plan == Draft(terms, asked).finish()
    assert taken > 20
