"""Where each tool would run, as the planner answers a request that declares only that tool."""

from secondchair.cli.doctor.subjects import Subject, user
from secondchair.policy.plan import Plan, Refusal
from secondchair.policy.planner import Planner
from secondchair.wire.blocks import ADVISOR, CODE_EXECUTION, WEB_FETCH, WEB_SEARCH
from secondchair.wire.codec import Json


def rows(planner: Planner, subject: Subject) -> list[tuple[str, str, str]]:
    tools = {"advisor": subject.advisor_tool}
    for name in (WEB_SEARCH, WEB_FETCH):
        feature = planner.catalog.features[name]
        filtering = [kind for kind in feature.tools if kind not in feature.direct_tools]
        tools[name] = {"type": feature.direct_tools[-1], "name": name}
        tools[f"{name}, filtered"] = {"type": filtering[-1], "name": name}
    return [(label, *_route(planner, subject, tool)) for label, tool in tools.items()]


def _route(planner: Planner, subject: Subject, tool: Json) -> tuple[str, str]:
    try:
        plan = planner.plan(subject.request([user("Hello.")], tool))
    except Refusal as refusal:
        return "refused", refusal.message.removeprefix("tools.0: ")
    name = tool["name"]
    notes = [_why(planner, plan, name)]
    if name == ADVISOR:
        notes.append(f"The advisor is {plan.advisors[0].model}.")
    if plan.route[name] == "native" and plan.changes:
        notes.append(f"Edited: {', '.join(plan.changes)}.")
    return plan.route[name], " ".join(notes)


def _why(planner: Planner, plan: Plan, name: str) -> str:
    config = planner.config
    platform = planner.catalog.platforms[config.upstreams[plan.executor.upstream].platform]
    if (setting := getattr(config.tools, name)) != "auto":
        return f'tools.{name} is "{setting}".'
    if plan.route[name] == "native":
        if name == WEB_SEARCH and plan.changes and config.search is None:
            return "Without filtering. To filter here, add a [search] table."
        return "The platform offers it."
    if name not in platform.offers:
        return "The platform has none."
    if name == ADVISOR and plan.advisors[0].upstream != plan.executor.upstream:
        return "The two models are on different upstreams."
    if CODE_EXECUTION not in plan.local:
        return f"The platform's own does not meet these settings under {plan.retention}."
    facts = plan.executor.facts
    if "dynamic_filtering" in platform.offers and (facts is None or facts.filters):
        return f"The platform's filtering is outside {plan.retention}."
    return "The platform does not filter for this model."
