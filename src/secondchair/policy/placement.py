"""Where each of the advisor, search and fetch runs.

setting   runs
local     here
native    on the platform, without filtering if it must
auto      on the platform if that works as asked and nothing else runs here; otherwise here;
          and if it cannot run here, as for `native`. Under the operator's domain lists, only here
"""

from msgspec import Struct

from secondchair.policy import uses
from secondchair.policy.plan import Target
from secondchair.policy.refusal import refusal, refuse
from secondchair.policy.terms import Terms
from secondchair.wire.request import Located


class Declared(Struct, gc=False):
    """One of the three tools, as a request has it."""

    name: str
    definitions: list[Located]
    """A conversation may redefine a tool. The last definition is in force."""
    needs_gateway: bool = False
    """It has run here before, or it uses something that only the gateway does."""
    elsewhere: bool = False
    """Its model is on another upstream than the executor."""


def place(terms: Terms, executor: Target, tools: list[Declared]) -> dict[str, str]:
    """`local` or `native` for each tool, or a refusal if one can run nowhere."""
    settings = {tool.name: getattr(terms.config.tools, tool.name) for tool in tools}
    movable = [tool for tool in tools if can_run_here(terms, tool)]
    any_local = any(
        settings[tool.name] == "local"
        or tool.needs_gateway
        or tool.name in terms.under_domain_lists
        or not _native_as_asked(terms, executor, tool)
        for tool in movable
    )
    route = {}
    for tool in tools:
        if any_local and tool in movable:
            route[tool.name] = "local"
        else:
            _require_native(terms, executor, tool, settings[tool.name])
            route[tool.name] = "native"
    return route


def can_run_here(terms: Terms, tool: Declared) -> bool:
    return getattr(terms.config.tools, tool.name) != "native" and not _why_not_here(terms, tool)


def gets_filtering(terms: Terms, executor: Target, tool: str) -> bool:
    """Whether the platform is asked to filter. With `native`, it has the last word on the model."""
    if "dynamic_filtering" not in terms.policies[executor.upstream].platform.offers:
        return False
    able = executor.facts is None or executor.facts.filters
    return able or getattr(terms.config.tools, tool) == "native"


def basic_version(terms: Terms, executor: Target, tool: str, kind: str) -> str | None:
    """The version to send instead of `kind`, to a platform that has only the first."""
    basic = terms.catalog.features[tool].direct_tools
    limited = terms.policies[executor.upstream].platform.basic_web_tools
    return basic[-1] if limited and basic and kind not in basic else None


def _native_as_asked(terms: Terms, executor: Target, tool: Declared) -> bool:
    policy = terms.policies[executor.upstream]
    if tool.elsewhere or tool.name not in policy.platform.offers:
        return False
    for _, definition in tool.definitions:
        filters = uses.callers(terms.catalog, definition) != uses.DIRECT
        if filters and not gets_filtering(terms, executor, tool.name):
            return False
        if basic_version(terms, executor, tool.name, definition["type"]):
            return False
    return all(each.allowed for each in policy.judge_tools(tool.definitions))


def _why_not_here(terms: Terms, tool: Declared) -> tuple[str, str] | None:
    known = terms.catalog.features[tool.name].tools
    if any(definition["type"] not in known for _, definition in tool.definitions):
        return "The gateway does not know this version.", f"Use one of: {', '.join(known)}."
    return terms.not_local.get(tool.name)


def _require_native(terms: Terms, executor: Target, tool: Declared, setting: str) -> None:
    policy = terms.policies[executor.upstream]
    if setting == "local":
        reason = f'tools.{tool.name} is "local".'
    elif tool.name not in policy.platform.offers:
        reason = f"The upstream {executor.upstream} has no {tool.name} tool of its own."
    elif setting == "auto" and tool.name in terms.under_domain_lists:
        reason = "The gateway's domain lists hold only for a tool that runs here."
    elif tool.elsewhere:
        reason = "The advisor and the executor are on different upstreams."
    else:
        return
    found = policy.judge_tools(tool.definitions)
    if standing := [each for each in found if not each.allowed and not each.edit]:
        raise refusal(standing, terms.retention)
    pinned = f'tools.{tool.name} is "native".', 'Set it to "auto".'
    cause, fix = _why_not_here(terms, tool) or pinned
    raise refuse(400, "tool_unavailable", tool.definitions[-1][0], f"{reason} {cause}", fix)
