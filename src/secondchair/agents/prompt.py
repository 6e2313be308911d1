"""A thread's next step as a Messages request, and the policy's word on an agent."""

import copy
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from operator import itemgetter

from msgspec.structs import replace
from yarl import URL

from secondchair.agents import delegation, roster, toolset
from secondchair.agents.state import Thread
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.engine.tool import ServerTool
from secondchair.policy.plan import Plan, Refusal
from secondchair.policy.planner import Planner
from secondchair.tools.advisor.tool import STAND_IN, Advisor
from secondchair.web.domains import Domains, Rule, host_of
from secondchair.wire.advisor import ADVISOR_BETA, ADVISOR_TYPE
from secondchair.wire.blocks import (
    ADVISOR,
    THINKING,
    WEB_FETCH,
    WEB_SEARCH,
    Block,
    text,
    without_thinking,
)
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, Path, invalid
from secondchair.wire.record import Record, ToolRun
from secondchair.wire.request import Request

_WEB_TYPES = {WEB_SEARCH: "web_search_20250305", WEB_FETCH: "web_fetch_20250910"}
_LISTS = ("allowed_domains", "blocked_domains")
_INHERITED = ("user_location", "max_content_tokens")
_FAST_BETA = "fast-mode-2026-02-01"
_CACHED = {"type": "ephemeral"}
_MAX_TOKENS, _MAX_TOKENS_IF_UNKNOWN = 32_000, 4096
_MEDIA = ("image", "document")
# Part of prompts, and so a stored format.
_LEFT_OUT = text("[An image or document was here, which the model's platform would not take.]")
_PROBE = [{"role": "user", "content": [text("?")]}]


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


def request(engine: Engine, agent: Json, coordinator: Json, messages: list[Json]) -> Request:
    """`agent` has `multiagent` only on the primary thread, the only one that may use it."""
    model, settings = agent["model"], engine.config.agents
    facts = engine.planner.target(model["id"]).facts
    cap = facts.max_output if facts else None
    max_tokens = settings.max_tokens or (_MAX_TOKENS if cap else _MAX_TOKENS_IF_UNKNOWN)
    tools = [_definition(tool, coordinator) for tool in toolset.enabled(agent)]
    tools += delegation.definitions(agent)
    betas = [_FAST_BETA] if model["speed"] == "fast" else []
    if advisor := roster.advisor_of(agent):
        tools.append({"type": ADVISOR_TYPE, "name": ADVISOR, "model": advisor, "caching": _CACHED})
        betas.append(ADVISOR_BETA)
    optional = {
        "system": agent["system"],
        "tools": tools,
        "output_config": model["effort"] and {"effort": model["effort"]["type"]},
        "inference_geo": model["inference_geo"],
        "speed": model["speed"] == "fast" and "fast",
    }
    body = {
        "model": model["id"],
        "max_tokens": min(max_tokens, cap or max_tokens),
        "stream": True,
        "messages": messages,
        **{key: value for key, value in optional.items() if value},
    }
    return Request.of(body, betas=tuple(betas))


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


def conversation(transcript: list[Json], thread: Thread) -> list[Json]:
    """The messages that a Messages client would hold, with a cache breakpoint at the end."""
    for position in thread.rejected:
        transcript[position]["content"] = _without_media(transcript[position]["content"])
    cut = thread.thinks_from
    transcript = without_thinking(transcript[:cut]) + transcript[cut:]
    messages: list[Json] = [
        {"role": role, "content": [block for entry in entries for block in entry["content"]]}
        for role, entries in groupby(transcript, itemgetter("role"))
    ]
    last = messages[-1]["content"]
    if last[-1]["type"] not in THINKING:
        last[-1] = {**last[-1], "cache_control": _CACHED}
    return messages


def has_media(entry: Json) -> bool:
    return bool(_without_media(entry["content"]) != entry["content"])


def bounded_tools(
    engine: Engine, plan: Plan, agent: Json, coordinator: Json, hosts: list[str] | None
) -> dict[str, Callable[..., ServerTool]]:
    """The web tools, held to the lists of the coordinator and the environment as well."""
    bounded: dict[str, Callable[..., ServerTool]] = {} if plan.advisors else {ADVISOR: _Barred}
    for tool in toolset.enabled(agent):
        name = tool["name"]
        if tool["type"] not in _WEB_TYPES:
            continue
        outer = _web_settings(coordinator, name)
        if name in plan.local:
            domains = Domains(*(tuple(map(Rule.parse, outer.get(key) or ())) for key in _LISTS))
            if hosts is not None or any(domains):
                make: Callable[..., ServerTool] = engine.tools[name]
                bounded[name] = partial(make, also=partial(_admits, domains, hosts))
            continue
        definition = _definition(tool, coordinator)
        differs = any(outer.get(key) not in (None, definition.get(key)) for key in _LISTS)
        if hosts is not None or differs or toolset.permission(tool) != "always_allow":
            raise invalid(
                ["tools"],
                f"{name} would run on the model's platform, where the gateway cannot ask for"
                " confirmation, apply an environment's allowed_hosts or combine two agents' domain"
                f" lists. Drop that setting, or configure the gateway to run {name} itself.",
            )
    return bounded


class _Barred(Advisor):
    async def run(self, call: Block, run: ToolRun) -> list[Block]:
        run.cause = "the policy refuses the advisor"
        return [self.error(call, "unavailable")]


class Vetting:
    """Refuses now, under the client's own field names, what a step would refuse later."""

    def __init__(self, engine: Engine, caller: Caller) -> None:
        self._engine = engine
        self._caller = caller

    def check(self, agent: Json, coordinator: Json, hosts: list[str] | None, path: Path) -> None:
        caller = self._caller
        self._engine.planner.check_pair(
            agent["model"]["id"],
            roster.advisor_of(agent),
            retention=caller.retention,
            models=caller.models,
            paths=((*path, "model"), (*path, "multiagent")),
        )
        self._try(agent, coordinator, hosts)

    def obstacle(self, agent: Json, config: Json) -> str | None:
        alone = {**agent, "multiagent": None, "tools": [{**config, "url_sources": None}]}
        try:
            self._try({**alone, "tools": []}, alone, None)
        except ApiError:
            return None  # It is the model that is refused, and `check` will say so.
        try:
            plan = self._try(alone, alone, None)
        except ApiError as error:
            return re.sub(r"\btools(\.0\.|\.0: |: )", "", error.message)
        removed = f"this gateway takes {config['name']} out of requests. Disable it."
        return None if config["name"] in plan.route else removed

    def _try(self, agent: Json, coordinator: Json, hosts: list[str] | None) -> Plan:
        engine, caller, record = self._engine, self._caller, Record("", "")
        plan = engine.plan(request(engine, agent, coordinator, _PROBE), caller, record)
        tools = bounded_tools(engine, plan, agent, coordinator, hosts)
        engine.start(plan, caller, record, tools=tools)
        return plan


def _definition(tool: Json, coordinator: Json) -> Json:
    if tool["type"] == "custom":
        return {key: tool[key] for key in ("name", "description", "input_schema")}
    outer = _web_settings(coordinator, tool["name"])
    lists = tool if any(tool[key] for key in _LISTS) else outer
    settings = {
        **{key: lists.get(key) for key in _LISTS},
        **{key: tool.get(key) or outer.get(key) for key in _INHERITED},
        "url_sources": tool.get("url_sources"),
    }
    return {"type": _WEB_TYPES[tool["name"]], "name": tool["name"], **_without_nulls(settings)}


def _web_settings(agent: Json, name: str) -> Json:
    """A coordinator's lists bind its agents even where it has switched the tool off for itself."""
    configs = (config for tool in agent["tools"] for config in tool.get("configs", ()))
    return next((config for config in configs if config["name"] == name), {})


def _admits(domains: Domains, hosts: list[str] | None, url: URL) -> bool:
    host = host_of(url)
    in_environment = hosts is None or any(fnmatchcase(host, each.lower()) for each in hosts)
    return in_environment and domains.admits(url)


def _without_nulls(settings: Json) -> Json:
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if value is not None
    }


def _without_media(content: list[Block]) -> list[Block]:
    return [
        {**block, "content": _without_media(block["content"])}
        if block["type"] == "tool_result" and "content" in block
        else (_LEFT_OUT if block["type"] in _MEDIA else block)
        for block in content
    ]
