import pytest

from secondchair.policy.checks import Policy
from secondchair.policy.plan import Refusal
from secondchair.policy.rules import Rules
from secondchair.wire.errors import ApiError, SetupError
from tests.harness import ADVISOR, ADVISOR_BETA, EXECUTOR, advisor_tool, client_tool, user
from tests.policy.corpus import (
    CODE,
    added,
    answered,
    body,
    context,
    planner,
    request,
    tool,
    with_tools,
)

SEARCH, FETCH = tool("web_search_20250305"), tool("web_fetch_20250910")
FILTERED = tool("web_search_20260318")
FOLDER = {"provider": "folder", "path": "."}
LISTED = {"blocked_domains": ["a.org"]}
ARN = "arn:aws:bedrock:us-east-1:1:application-inference-profile/a1"


def on(kind, **more):
    return {"upstreams": {"up": {"kind": kind, "covered_by": ["zdr"], **more}}}


def plan(sent, key=None, betas=(ADVISOR_BETA,), **settings):
    return planner(**settings).plan(request(sent, betas), **(key or {}))


def refused(sent, key=None, betas=(ADVISOR_BETA,), **settings):
    with pytest.raises(ApiError) as caught:
        plan(sent, key, betas, **settings)
    return caught.value


def consulted(call_id):
    call = {"type": "server_tool_use", "id": call_id, "name": "advisor", "input": {}}
    advice = {"type": "advisor_result", "text": "Go."}
    return answered(
        call, {"type": "advisor_tool_result", "tool_use_id": call_id, "content": advice}
    )


SPLIT = {
    "upstreams": {
        "small": {"kind": "anthropic", "models": [EXECUTOR]},
        "large": {"kind": "anthropic"},
    }
}


@pytest.mark.parametrize(
    ("tools", "settings", "route"),
    [
        ([advisor_tool(), SEARCH, FETCH], {"search": FOLDER}, "native native native"),
        ([advisor_tool(), SEARCH], {"retention": "hipaa", "search": FOLDER}, "local local"),
        ([advisor_tool(), SEARCH], {"retention": "hipaa"}, "local native"),
        ([advisor_tool()], SPLIT, "local"),
        ([advisor_tool(), FILTERED], {"search": FOLDER}, "local local"),
        ([advisor_tool(), FILTERED], {}, "native native"),
        ([FILTERED], {"search": FOLDER, "retention": "standard"}, "native"),
        ([FILTERED], {"search": FOLDER, "allow": ["dynamic_filtering"]}, "native"),
        ([FILTERED], {"search": FOLDER, "tools": {"web_search": "native"}}, "native"),
        ([advisor_tool(), FETCH], {"tools": {"web_fetch": "local"}}, "local local"),
        ([advisor_tool(), SEARCH, FETCH], on("vertex"), "local native local"),
        ([SEARCH], on("vertex") | {"search": FOLDER}, "native"),
        ([advisor_tool(), SEARCH, FETCH], on("bedrock") | {"search": FOLDER}, "local local local"),
        ([advisor_tool(), SEARCH, FETCH], on("aws"), "native native native"),
        ([advisor_tool(), FETCH], on("anthropic", base_url="http://localhost"), "local local"),
        ([FETCH], {"retention": "hipaa", "fetch": {"allowed_domains": ["a.org"]}}, "local"),
        ([SEARCH, FETCH], {"retention": "hipaa", "search": FOLDER}, "local local"),
        ([FETCH], {"fetch": LISTED}, "local"),
        ([FETCH], {"fetch": LISTED, "tools": {"web_fetch": "native"}}, "native"),
        ([SEARCH], {"search": FOLDER | LISTED, "retention": "standard"}, "local"),
        ([advisor_tool()], {"advisor": {"fallbacks": ["claude-opus-5"]}}, "local"),
        ([advisor_tool()], {"advisor": {"remind_at_turn": 2}}, "local"),
    ],
)
def test_where_each_tool_runs(tools, settings, route):
    made = plan(with_tools(*tools), **settings)
    assert " ".join(made.route.values()) == route
    assert set(made.local) - {"code_execution"} == {
        k for k, v in made.route.items() if v == "local"
    }
    assert (ADVISOR_BETA in made.request.betas) == (
        made.route.get("advisor", "native") == "native" and "advisor" in made.opens
    )


def test_a_request_that_needs_nothing_keeps_its_bytes_and_its_flags():
    sent = request(context("clear_thinking_20251015") | {"tools": [SEARCH]}, [ADVISOR_BETA, "new"])
    made = planner().plan(sent)
    assert made.request is sent
    assert (made.changes, made.decisions, made.container_allowed) == ((), (), False)


def test_a_search_that_the_operators_lists_could_not_bind_is_refused():
    search = {"provider": "exa", "covered_by": ["zdr"], **LISTED}
    error = refused(with_tools(SEARCH), {"retention": "hipaa"}, search=search)
    assert "domain lists" in error.message


def test_a_tool_that_ran_here_stays_here():
    ours, theirs = consulted("srvtoolu_sc_1"), consulted("srvtoolu_1")
    tools = {"tools": [advisor_tool()]}
    assert plan(ours | tools).route == {"advisor": "local"}
    assert plan(theirs | tools).route == {"advisor": "native"}
    assert plan(ours).request.betas == ()
    assert plan(theirs | tools, tools={"advisor": "local"}).request.betas == (ADVISOR_BETA,)
    assert plan(theirs, retention="hipaa").request.betas == ()


def test_a_local_advisor_that_code_may_not_call_after_all_says_so():
    made = plan(with_tools(advisor_tool(allowed_callers=["direct", *CODE])), **LOCAL)
    assert (list(made.local), made.changes) == (["advisor"], ("advisor callers limited to direct",))


def test_a_rate_limited_advisor_runs_here():
    assert plan(with_tools(advisor_tool()), {"metered": ["claude-opus-*"]}).local


def test_filtering_runs_here_when_it_can_and_is_pinned_when_it_cannot():
    here = plan(with_tools(FILTERED), search=FOLDER)
    assert here.local == {"code_execution": {}, "web_search": FILTERED | {"allowed_callers": CODE}}
    assert here.changes == ()
    pinned = plan(body(messages=[user("Hi"), {"role": "system", "content": [added(FILTERED)]}]))
    assert pinned.request.raw is None
    ((_, sent),) = pinned.request.definitions()
    assert sent == FILTERED | {"allowed_callers": ["direct"]}
    assert pinned.changes == ("dynamic_filtering: pinned to direct",)
    assert [(each.code, each.action) for each in pinned.decisions] == [
        ("dynamic_filtering", "edited")
    ]


def test_a_model_that_anthropic_does_not_filter_for_is_filtered_here():
    sent = body(model="claude-haiku-4-5", tools=[FILTERED])
    assert "code_execution" in plan(sent, retention="standard", search=FOLDER).local
    assert plan(sent, retention="standard").changes == ("dynamic_filtering: pinned to direct",)
    assert plan(sent, retention="standard", tools={"web_search": "native"}).request.raw


def test_vertex_gets_the_only_search_that_it_has():
    made = plan(with_tools(FILTERED | {"response_inclusion": "excluded"}), **on("vertex"))
    assert made.request.body["tools"] == [SEARCH | {"allowed_callers": ["direct"]}]
    assert "web_search: sent as web_search_20250305" in made.changes


def test_real_code_execution_keeps_its_name_and_follows_the_policy():
    sent = with_tools(FILTERED, tool("code_execution_20260120"))
    assert "code_execution" in refused(sent, search=FOLDER).message
    made = plan(sent, search=FOLDER, allow=["code_execution"])
    assert made.local == {"web_search": FILTERED | {"allowed_callers": ["direct"]}}
    assert made.changes == ("dynamic_filtering: pinned to direct",)
    assert made.container_allowed
    assert ("code_execution", "allowed") in [(each.code, each.action) for each in made.decisions]
    assert not plan(body(), allow=["code_execution"]).container_allowed


@pytest.mark.parametrize("container", ["container_sc_1", {"id": "container_sc_1", "skills": None}])
@pytest.mark.parametrize("retention", ["zdr", "standard"])
def test_our_container_never_goes_upstream(container, retention):
    assert plan(body(container=container), retention=retention).request.body == body()


def test_our_container_id_stays_here_also_beside_skills():
    skills = {"skills": [{"type": "anthropic", "skill_id": "xlsx"}]}
    made = plan(body(container={"id": "container_sc_1", **skills}), retention="standard")
    assert made.request.body["container"] == skills


def test_removal_takes_the_feature_and_its_flag_and_says_so():
    sent = context("clear_thinking_20251015") | {"fallbacks": [{"model": "claude-fable-5"}]}
    remove = ["context_editing", "server_side_fallback"]
    made = plan(
        sent, betas=["context-management-2025-06-27", "other"], retention="hipaa", remove=remove
    )
    assert (made.request.body, made.request.betas) == (body(), ("other",))
    assert made.changes == ("context_editing: removed", "server_side_fallback: removed")
    assert plan(context("clear_thinking_20251015"), remove=remove).request.raw
    assert "claude-fable-5 needs" in refused(sent, remove=remove, allow=["fallbacks"]).message


def test_a_fallbacks_own_settings_are_judged_like_the_requests():
    budget = {"task_budget": {"type": "tokens", "total": 50_000}}
    sent = body(fallbacks=[{"model": ADVISOR, "output_config": budget}])
    allow = ["server_side_fallback"]
    assert "fallbacks.0.output_config.task_budget" in refused(sent, allow=allow).message
    made = plan(sent, allow=allow, remove=["task_budget"])
    assert made.request.body == body(fallbacks=[{"model": ADVISOR}])
    for remove in (allow, [*allow, "task_budget"]):
        assert plan(sent, remove=remove).request.body == body()


def test_refusals_open_with_anthropics_words():
    error = refused(body(model="claude-opus-5-6"))
    assert error.message.startswith("In order to access this model, your organization or workspace")
    for words in ("claude-opus-5-6 needs", "retention is zdr", "such as claude-opus-5-5"):
        assert words in error.message
    error = refused(context("clear_thinking_20251015") | {"container": "c"}, retention="hipaa")
    assert error.message.startswith(
        "The requested features are not available for HIPAA-regulated organizations without Zero "
        "Data Retention: context_editing, code_execution."
    )


@pytest.mark.parametrize(
    ("sent", "settings"),
    [
        (body(), {}),
        (with_tools(advisor_tool()), {"retention": "standard", "tools": {"advisor": "local"}}),
        (consulted("srvtoolu_sc_1"), {"allow": ["threads"]}),
        (body(), on("openai") | {"retention": "standard"}),
    ],
)
def test_a_thread_that_cannot_be_held_gets_the_refusal_that_runners_recover_from(sent, settings):
    error = refused(sent | {"thread": {"type": "create"}}, **settings)
    assert (error.status, error.details) == (400, {"error_code": "thread_unsupported_request"})


LOCAL = {"tools": {"advisor": "local"}}
FORCED = {"tools": [advisor_tool("claude-opus-5")], "tool_choice": {"type": "any"}}


@pytest.mark.parametrize(
    ("sent", "settings", "message"),
    [
        (with_tools(advisor_tool(max_tokens=1023)), {}, "tools.0.max_tokens: "),
        (with_tools(advisor_tool(max_tokens=128_001)), {}, "above the 128000 tokens"),
        (with_tools(advisor_tool(colour="red")), {}, "tools.0.colour: Extra inputs"),
        (with_tools(tool("advisor_20260301")), {}, "tools.0.model: Field required"),
        (with_tools(advisor_tool(), advisor_tool()), {}, "tools.1: Tool names must be unique"),
        (with_tools(client_tool("advisor"), advisor_tool()), {}, "tools.0.name: Tool names must"),
        (with_tools(FILTERED, client_tool("code_execution")), {"search": FOLDER}, "tools.1.name"),
        (with_tools(tool("web_fetch_20250910", "get")), {}, "tools.0.name: Input should be"),
        (body(model="claude-opus-5-5", **FORCED), LOCAL, "does not accept forced tool use"),
        (body(thinking={"type": "enabled"}, **FORCED), LOCAL, "Thinking may not be enabled"),
        (
            body(tools=[FILTERED], tool_choice={"type": "tool", "name": "web_search"}),
            {"search": FOLDER},
            "tool_choice.name: Only code may call web_search",
        ),
        (with_tools(advisor_tool(allowed_callers=CODE)), LOCAL, "Code cannot call the advisor"),
        (with_tools(SEARCH), on("bedrock"), "no search provider. Add a [search] table"),
        (with_tools(SEARCH), {"tools": {"web_search": "local"}}, "no search provider"),
        (with_tools(FETCH), {"retention": "hipaa"}, "fetch.allowed_domains"),
        (
            with_tools(advisor_tool()),
            SPLIT | {"tools": {"advisor": "native"}},
            "different upstreams",
        ),
        (with_tools(tool("tool_search_tool_regex")), on("openai"), "does not offer it"),
        (body(model="claude-opus-4-5", tools=[advisor_tool()]), {}, "It takes no advisor"),
    ],
)
def test_a_request_that_cannot_work_is_a_400_that_says_why(sent, settings, message):
    error = refused(sent, **settings)
    assert error.status == 400
    assert message in error.message


def test_a_client_tool_may_have_the_name_of_a_server_tool_that_is_not_declared():
    assert plan(with_tools(client_tool("web_search"), client_tool("code_execution"))).request.raw


@pytest.mark.parametrize("sent", [with_tools(advisor_tool()), consulted("srvtoolu_sc_1")])
def test_the_advisor_and_its_blocks_need_the_beta_flag(sent):
    message = refused(sent, betas=()).message
    assert f"anthropic-beta: {ADVISOR_BETA}" in message
    assert "Input tag" not in message


def test_a_bad_pair_offers_first_the_advisors_that_the_arrangement_allows():
    message = refused(with_tools(advisor_tool("claude-haiku-4-5"))).message
    usable, _, barred = message.partition("With 30-day retention, also:")
    assert ADVISOR in usable.partition("Valid advisors:")[2]
    assert "claude-fable-5-2" in barred
    assert "fable" not in usable


def test_a_bad_pair_lists_the_valid_advisors_and_an_unknown_model_is_not_refused():
    message = refused(
        body(model="claude-fable-5-2", tools=[advisor_tool()]), retention="efs"
    ).message
    assert f"{ADVISOR} cannot advise claude-fable-5-2." in message
    assert "Valid advisors: claude-fable-5-2, claude-mythos-5-2." in message
    assert plan(body(model="qwen", tools=[advisor_tool("claude-haiku-4-5")])).route
    assert plan(with_tools(advisor_tool("qwen"))).advisors[0].facts is None


def test_an_invalid_pair_is_upgraded_to_the_cheapest_advisor_that_passes():
    from genai_prices import Usage, calc_price

    sent = body(model="claude-opus-5", tools=[advisor_tool()])
    upgrade = {"advisor": {"upgrade_invalid_pair": True}}
    usage = Usage(input_tokens=20_000, output_tokens=1_600)
    cheapest = min(
        ("claude-opus-5", "claude-opus-5-5"), key=lambda it: calc_price(usage, it).total_price
    )
    made = plan(sent, **upgrade)
    assert made.request.body["tools"] == [advisor_tool(cheapest)]
    assert made.changes == (f"advisor: upgraded to {cheapest}",)
    key = {"models": ["claude-opus-5", ADVISOR]}
    assert plan(sent, key, **upgrade).advisors[0].model == "claude-opus-5"
    assert "cannot advise" in refused(sent | {"model": "claude-opus-4-5"}, **upgrade).message


def test_only_fallbacks_that_the_request_could_have_named_are_listed():
    names = ["claude-fable-5", "claude-haiku-4-5", ADVISOR, "claude-opus-5", "claude-opus-4-7"]
    settings = {"retention": "efs", "advisor": {"fallbacks": names}}
    listed = plan(with_tools(advisor_tool()), {"retention": "zdr"}, **settings).advisors
    assert [each.model for each in listed] == [ADVISOR, "claude-opus-5", "claude-opus-4-7"]
    listed = plan(with_tools(advisor_tool()), {"models": ["*-4-*"]}, **settings).advisors
    assert [each.model for each in listed] == [ADVISOR, "claude-opus-4-7"]


def test_an_alias_is_resolved_before_any_check_and_reported():
    aliases = {"fast": EXECUTOR, "wise": ADVISOR, "top": "claude-fable-5"}
    made = plan(body(model="fast", tools=[advisor_tool("wise")]), aliases=aliases)
    assert made.executor.upstream_id == EXECUTOR
    assert made.request.body["tools"] == [advisor_tool()]
    assert made.changes == ("model: alias resolved", "advisor: alias resolved")
    assert "claude-fable-5 needs" in refused(body(model="top"), aliases=aliases).message
    key = {"models": ["fast"]}
    assert plan(body(), key, aliases=aliases)
    assert refused(with_tools(advisor_tool("wise")), key, aliases=aliases).status == 403


@pytest.mark.parametrize(
    ("settings", "name", "model", "sent"),
    [
        ({}, "claude-haiku-4-5-20251001", "claude-haiku-4-5", "claude-haiku-4-5-20251001"),
        (on("vertex"), "claude-haiku-4-5", "claude-haiku-4-5", "claude-haiku-4-5@20251001"),
        (on("bedrock"), "claude-opus-5", "claude-opus-5", "anthropic.claude-opus-5"),
        (
            on("bedrock", models=["claude-*"]),
            "eu.anthropic.claude-opus-5",
            "claude-opus-5",
            "eu.anthropic.claude-opus-5",
        ),
        (on("bedrock", model_ids={"claude-opus-5": ARN}), "claude-opus-5", "claude-opus-5", ARN),
        (
            on("bedrock", models=["claude-*"], model_ids={"claude-opus-5": ARN}),
            ARN,
            "claude-opus-5",
            ARN,
        ),
        (on("foundry", model_ids={"claude-opus-9": "next"}), "next", "claude-opus-9", "next"),
        (on("openai"), "qwen", "qwen", "qwen"),
    ],
)
def test_checks_see_the_real_model_and_the_upstream_gets_its_own_id(settings, name, model, sent):
    executor = plan(body(model=name), **settings).executor
    assert (executor.model, executor.upstream_id) == (model, sent)


@pytest.mark.parametrize(
    ("model_ids", "name"),
    [
        ({"claude-fable-5": "prod"}, "prod"),
        ({"claude-fable-5": "claude-sonnet-5"}, "claude-sonnet-5"),
        ({"claude-sonnet-5": "claude-fable-5"}, "claude-sonnet-5"),
    ],
)
def test_a_mapping_cannot_hide_a_model_that_needs_retention(model_ids, name):
    error = refused(body(model=name), **on("foundry", model_ids=model_ids))
    assert "claude-fable-5 needs 30-day retention" in error.message


def test_a_model_that_no_upstream_serves_is_a_404():
    assert refused(body(model="qwen"), **on("anthropic", models=["claude-*"])).status == 404


def test_a_name_longer_than_any_platforms_is_a_short_404():
    error = refused(with_tools(advisor_tool("x" * 100_000)))
    assert (error.status, len(error.message) < 400) == (404, True)


def test_a_key_can_only_narrow():
    sent = context("clear_thinking_20251015")
    assert refused(sent, {"retention": "hipaa"}).decisions[0].code == "context_editing"
    assert refused(body(container="c"), {"retention": "standard"}).status == 400
    assert "not covered_by hipaa" in refused(body(), {"retention": "hipaa"}, **on("openai")).message
    search = {"provider": "searxng", "base_url": "http://localhost", "covered_by": ["zdr"]}
    assert plan(with_tools(FILTERED), search=search).route == {"web_search": "local"}
    assert not plan(with_tools(FILTERED), {"retention": "hipaa"}, search=search).local


@pytest.mark.parametrize(
    "sent",
    [
        body(model=ADVISOR),
        body(model=f"claude-sonnet-4-6/{ADVISOR}"),
        with_tools(advisor_tool()),
        body(fallbacks=[{"model": ADVISOR}]),
        body(fallbacks="default"),
    ],
)
def test_a_keys_models_hold_wherever_one_is_named(sent):
    key = {"models": ["claude-sonnet-*"]}
    assert refused(sent, key, retention="standard").status == 403
    batch = {"requests": [{"params": sent}]}
    with pytest.raises(Refusal) as caught:
        planner(retention="standard").check_endpoint("POST", "/v1/messages/batches", batch, **key)
    assert caught.value.status == 403


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"upstreams": {"up": {"kind": "openai"}}}, "upstreams.up: .* not covered_by zdr"),
        (on("bedrock") | {"retention": "hipaa"}, r'covered_by = \["hipaa"] in \[upstreams.up]'),
        (on("aws", covered_by=["hipaa"]) | {"retention": "hipaa"}, "does not offer hipaa"),
        ({"search": {"provider": "searxng", "base_url": "http://localhost"}}, "searxng is not cov"),
        ({"advisor": {"fallbacks": ["claude-fable-5"]}}, "fallbacks: .* needs 30-day retention"),
        ({"aliases": {"a": "b", "b": "c"}}, "aliases.a: b is an alias too"),
        (on("openai", models=["a"]) | {"advisor": {"fallbacks": ["b"]}}, "no upstream serves b"),
    ],
)
def test_a_destination_outside_the_arrangement_or_a_dead_name_stops_start_up(settings, message):
    with pytest.raises(SetupError, match=message):
        planner(**settings)


def test_standard_needs_no_cover_and_zdr_cover_does_for_efs():
    assert plan(body(), retention="standard", upstreams={"up": {"kind": "openai"}})
    assert plan(body(model="claude-fable-5"), retention="efs", **on("bedrock"))


@pytest.mark.parametrize(
    "path",
    [
        "/v1//files",
        "/v1/models/../files",
        "/v1/models/%2e%2e/files",
        "/v1/models/..%2ffiles",
        "/v1/models/%252e%252e/files",
        "/v1/models/..;/files",
        "/v1/models\\..\\files",
        "/v1/models/a%0a",
        "/v1/messages/",
        "/v1/Messages",
        "/v1/%6dessages",
        "/v1/messages/count_tokens",
    ],
)
def test_an_oddly_spelt_path_is_relayed_under_no_arrangement(path):
    with pytest.raises(Refusal) as caught:
        planner(retention="standard").check_endpoint("POST", path, body())
    assert caught.value.status == 404


@pytest.mark.parametrize("path", ["/v1/FILES", "/v1/%66iles?beta=true"])
def test_case_and_escapes_do_not_hide_an_endpoint(path):
    with pytest.raises(Refusal) as caught:
        planner().check_endpoint("GET", path, None)
    assert caught.value.decisions[0].code == "files"


def test_allowing_batches_does_not_allow_what_is_in_them():
    check = planner(allow=["batches"]).check_endpoint
    (decision,) = check("POST", "/v1/messages/batches", {"requests": [{"params": body()}]})
    assert (decision.code, decision.action) == ("batches", "allowed")
    for sent in (with_tools(FILTERED), consulted("srvtoolu_sc_1"), None):
        with pytest.raises(Refusal):
            check("POST", "/v1/messages/batches", sent and {"requests": [{"params": sent}]})


@pytest.mark.parametrize("retention", ["efs", "zdr", "hipaa"])
def test_a_web_pages_request_is_refused_unless_retention_is_standard(retention):
    origin, standard = {"origin": "https://app.example"}, planner(retention="standard")
    assert standard.check_headers(origin) == ()
    assert (
        standard.check_headers({"anthropic-dangerous-direct-browser-access": "true"}, retention)
        == ()
    )
    with pytest.raises(Refusal, match="cors"):
        standard.check_headers(origin, retention)


def test_an_agents_pair_is_checked_like_a_requests():
    planner().check_pair(EXECUTOR, ADVISOR)
    for pair in (
        ("claude-opus-5", ADVISOR),
        ("claude-fable-5", None),
        (EXECUTOR, "claude-fable-5"),
    ):
        with pytest.raises(Refusal):
            planner().check_pair(*pair)


def test_a_pair_is_judged_once_however_many_fallbacks_a_request_names(monkeypatch):
    pairs = []
    monkeypatch.setattr(Rules, "judge_pair", lambda *pair: pairs.append(pair) or [])
    fallbacks = [{"model": name} for n in range(50) for name in (EXECUTOR, f"unknown-{n}")]
    sent = {**with_tools(*[advisor_tool()] * 50), "fallbacks": fallbacks}
    refused(sent)
    Policy().check(sent)
    assert len(pairs) <= 2 * 2 * 50
