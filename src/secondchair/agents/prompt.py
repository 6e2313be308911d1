"""A thread's next step as a Messages request."""

import copy

from msgspec.structs import replace

from secondchair.agents import delegation, roster, toolset, web_tools
from secondchair.agents.conversation import CACHED
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.policy.plan import Plan, Refusal
from secondchair.policy.planner import Planner
from secondchair.tools.advisor.tool import STAND_IN
from secondchair.wire.advisor import ADVISOR_BETA, ADVISOR_TYPE
from secondchair.wire.blocks import ADVISOR, WEB_FETCH, WEB_SEARCH
from secondchair.wire.codec import Json
from secondchair.wire.record import Record
from secondchair.wire.request import Request

_FAST_BETA = "fast-mode-2026-02-01"
_MAX_TOKENS, _MAX_TOKENS_IF_UNKNOWN = 32_000, 4096


def for_sessions(engine: Engine) -> Engine:
    """The same engine, running tools here wherever it may.

    A platform runs its own tools inside one model call, where they cannot be shown as they happen,
    confirmed, interrupted or stored one by one.
    """
    config = engine.config
    can_run = {WEB_SEARCH: config.search is not None, WEB_FETCH: True}
    moved = {
        name: "local"
        for name, possible in can_run.items()
        if possible and getattr(config.tools, name) == "auto"
    }
    twin = copy.copy(engine)
    tools = replace(config.tools, advisor="local", **moved)
    twin.planner = Planner(replace(config, tools=tools), engine.planner.catalog)
    return twin


def request(
    engine: Engine, agent: Json, coordinator: Json, messages: list[Json], *, may_call: bool = True
) -> Request:
    """`agent` has `multiagent` only on the primary thread, the only one that may use it."""
    model = agent["model"]
    tools = [_definition(tool, coordinator) for tool in toolset.enabled(agent)]
    tools += delegation.definitions(agent)
    betas = [_FAST_BETA] if model["speed"] == "fast" else []
    if advisor := roster.advisor_of(agent):
        tools.append({"type": ADVISOR_TYPE, "name": ADVISOR, "model": advisor, "caching": CACHED})
        betas.append(ADVISOR_BETA)
    optional = {
        "system": agent["system"],
        "tools": tools,
        "tool_choice": {"type": "none"} if tools and not may_call else None,
        "output_config": model["effort"] and {"effort": model["effort"]["type"]},
        "inference_geo": model["inference_geo"],
        "speed": model["speed"] == "fast" and "fast",
    }
    body = {
        "model": model["id"],
        "max_tokens": max_tokens(engine, agent),
        "stream": True,
        "messages": messages,
        **{key: value for key, value in optional.items() if value},
    }
    return Request.of(body, betas=tuple(betas))


def max_tokens(engine: Engine, agent: Json) -> int:
    facts = engine.planner.target(agent["model"]["id"]).facts
    cap = facts.max_output if facts else None
    wanted = engine.config.agents.max_tokens or (_MAX_TOKENS if cap else _MAX_TOKENS_IF_UNKNOWN)
    return min(wanted, cap or wanted)


def plan_step(engine: Engine, asked: Request, caller: Caller, record: Record) -> Plan:
    """An advisor that may no longer be used costs the agent its consultations, not its turn."""
    try:
        return engine.plan(asked, caller, record)
    except Refusal as refusal:
        record.decisions += refusal.decisions
        *others, last = asked.body.get("tools") or [{}]
        if last.get("type") != ADVISOR_TYPE:
            raise
    # The executor's prompt stays as it was, and no advisor is among the plan's destinations.
    unadvised = Request.of({**asked.body, "tools": [*others, STAND_IN]}, betas=asked.betas)
    plan = engine.plan(unadvised, caller, record)
    return replace(plan, local={**plan.local, ADVISOR: last})


def _definition(tool: Json, coordinator: Json) -> Json:
    if tool["type"] == "custom":
        return {key: tool[key] for key in ("name", "description", "input_schema")}
    return web_tools.definition(tool, coordinator)
