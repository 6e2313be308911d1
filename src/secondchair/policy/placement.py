"""Where each server tool runs.

setting   runs
local     here
native    on the platform, without filtering if it must
auto      on the platform if that works as asked and nothing else runs here; otherwise here;
          and if it cannot run here, as for `native`. Under the operator's domain lists, only here
"""

from msgspec import Struct

from secondchair.catalog import family
from secondchair.policy import uses
from secondchair.policy.changes import Changes
from secondchair.policy.finding import Edit, unexcused, unmendable
from secondchair.policy.plan import Target
from secondchair.policy.refusal import refusal, refuse
from secondchair.policy.terms import Terms
from secondchair.registry import SERVER_TOOLS
from secondchair.wire.blocks import ADVISOR, CODE_EXECUTION
from secondchair.wire.codec import Json
from secondchair.wire.request import Located


class Declared(Struct, gc=False):
    """A tool that the gateway has, as a request declares it."""

    name: str
    definitions: list[Located]
    """A conversation may redefine a tool. The last definition is in force."""
    needs_gateway: bool = False
    """It has run here before, or it uses something that only the gateway does."""
    elsewhere: bool = False
    """Its model is on another upstream than the executor."""


def declared_among(tools: list[Located], earlier: uses.Earlier) -> dict[str, Declared]:
    """The gateway's code execution only filters. One that a request declares is the platform's."""
    declared: dict[str, Declared] = {}
    for path, tool in tools:
        name = family(tool.get("type") or "")
        if name in SERVER_TOOLS and name != CODE_EXECUTION:
            # With `excluded`, a filter run is all that a search leaves behind.
            filtered = name != ADVISOR and CODE_EXECUTION in earlier.ran_here
            ran_here = filtered or name in earlier.ran_here
            declared.setdefault(name, Declared(name, [], ran_here)).definitions.append((path, tool))
    return declared


def place(terms: Terms, executor: Target, tools: list[Declared]) -> dict[str, str]:
    """`local` or `native` for each tool, or a refusal if one can run nowhere."""
    settings = {tool.name: terms.config.tools.placement(tool.name) for tool in tools}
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
    return terms.config.tools.placement(tool.name) != "native" and not _why_not_here(terms, tool)


def fit_to_platform(terms: Terms, executor: Target, tool: Declared, changes: Changes) -> None:
    """Ask of a native web tool no more than its platform can do."""
    if not terms.catalog.features[tool.name].filters:
        return
    for path, definition in tool.definitions:
        if _loses_filtering(terms, executor, tool.name, definition):
            reason = "The upstream does not filter for this model."
            pin = Edit((*path, "allowed_callers"), uses.DIRECT)
            changes.make("dynamic_filtering", "pinned to direct", reason, pin)
        if basic := _basic_version(terms, executor, tool.name, definition["type"]):
            reason = "The upstream has only the basic version."
            older = Edit((*path, "type"), basic)
            newer = [Edit((*path, field)) for field in ("response_inclusion", "use_cache")]
            changes.make(tool.name, f"sent as {basic}", reason, older, *newer)


def _loses_filtering(terms: Terms, executor: Target, tool: str, definition: Json) -> bool:
    asks = uses.callers(terms.catalog, definition) != uses.DIRECT
    return asks and not _gets_filtering(terms, executor, tool)


def _gets_filtering(terms: Terms, executor: Target, tool: str) -> bool:
    """Whether the platform is asked to filter. With `native`, it has the last word on the model."""
    if "dynamic_filtering" not in terms.policies[executor.upstream].platform.offers:
        return False
    able = executor.facts is None or executor.facts.filters
    return able or terms.config.tools.placement(tool) == "native"


def _basic_version(terms: Terms, executor: Target, tool: str, kind: str) -> str | None:
    """The version to send instead of `kind`, to a platform that has only the first."""
    basic = terms.catalog.features[tool].direct_tools
    limited = terms.policies[executor.upstream].platform.basic_web_tools
    return basic[-1] if limited and basic and kind not in basic else None


def _native_as_asked(terms: Terms, executor: Target, tool: Declared) -> bool:
    policy = terms.policies[executor.upstream]
    if tool.elsewhere or tool.name not in policy.platform.offers:
        return False
    for _, definition in tool.definitions:
        if _loses_filtering(terms, executor, tool.name, definition):
            return False
        if _basic_version(terms, executor, tool.name, definition["type"]):
            return False
    return not unexcused(policy.judge_tools(tool.definitions))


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
    if standing := unmendable(policy.judge_tools(tool.definitions)):
        raise refusal(standing, terms.retention)
    pinned = f'tools.{tool.name} is "native".', 'Set it to "auto".'
    cause, fix = _why_not_here(terms, tool) or pinned
    raise refuse(400, "tool_unavailable", tool.definitions[-1][0], f"{reason} {cause}", fix)
