"""The 400s that the Claude API would give, for what it will never see."""

from collections.abc import Mapping

from secondchair.catalog import Catalog
from secondchair.policy import uses
from secondchair.policy.advisors import exceeds_cap
from secondchair.policy.finding import JsonPath
from secondchair.policy.placement import Declared
from secondchair.policy.plan import Target
from secondchair.policy.refusal import refuse
from secondchair.policy.rules import Rules
from secondchair.wire.advisor import ADVISOR_BETA, ADVISOR_TYPE, AdvisorDefinition
from secondchair.wire.blocks import CODE_EXECUTION
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import invalid
from secondchair.wire.request import Located, Request
from secondchair.wire.shapes import Name

_SERVER_SIDE = {CODE_EXECUTION, "tool_search", "mcp_connector"}


def require_beta(request: Request, advisor: Declared | None, in_history: bool) -> None:
    # A later version of the tool will have a flag of its own, which its platform checks.
    known = advisor is None or advisor.definitions[-1][1]["type"] == ADVISOR_TYPE
    if (advisor or in_history) and known and ADVISOR_BETA not in request.betas:
        raise invalid(
            advisor.definitions[-1][0] if advisor else ("messages",),
            "The advisor tool and its blocks need a beta flag. "
            f"Send the header anthropic-beta: {ADVISOR_BETA}.",
        )


def read_advisor(path: JsonPath, definition: Json) -> tuple[str, int | None]:
    """The advisor's model and `max_tokens`."""
    if definition["type"] != ADVISOR_TYPE:
        return convert(definition.get("model"), Name, (*path, "model")), None
    read = convert(definition, AdvisorDefinition, path)
    return read.model, read.max_tokens


def check_advisor_cap(path: JsonPath, advisor: Target, max_tokens: int | None) -> None:
    if advisor.facts and exceeds_cap(advisor, max_tokens):
        raise invalid(
            (*path, "max_tokens"),
            f"{max_tokens} is above the {advisor.facts.max_output} tokens that {advisor.model} "
            "can write. Lower it.",
        )


def require_direct(path: JsonPath, name: str, callers: list[str]) -> None:
    if "direct" not in callers:
        message = f'Code cannot call the {name} tool that the gateway runs. Add "direct".'
        raise invalid((*path, "allowed_callers"), message)


def require_offered(
    rules: Rules, request: Request, executor: Target, tools: list[Located], *, runs_here: bool
) -> None:
    """Some servers accept a tool or a thread that they know nothing of, and say nothing."""
    offers = rules.platform.offers
    if request.body.get("thread") is not None and (runs_here or "threads" not in offers):
        reason = "A thread cannot be held for this upstream, or for tools that run here."
        raise refuse(400, "threads", ("thread",), reason, "Send the whole history.")
    for path, tool in tools:
        feature = rules.catalog.tool_feature(tool.get("type") or "custom")
        if feature and feature.id in _SERVER_SIDE and feature.id not in offers:
            reason = f"{feature.title}: the upstream {executor.upstream} does not offer it."
            raise refuse(400, "tool_unavailable", path, reason, "Remove the tool.")


def check_tools(
    catalog: Catalog,
    request: Request,
    executor: Target,
    declared: Mapping[str, Declared],
    local: Mapping[str, Json],
) -> None:
    if declared:
        _check_names(request, declared, local)
    if not local:
        return
    choice = request.body.get("tool_choice") or {}
    if choice.get("type") in ("tool", "any"):
        _check_forcing(request, executor)
    forced = local.get(choice.get("name") or "") if choice.get("type") == "tool" else None
    if forced and "direct" not in uses.callers(catalog, forced):
        raise invalid(
            ("tool_choice", "name"),
            f'Only code may call {choice["name"]}. Add "direct" to its allowed_callers.',
        )


def _check_names(
    request: Request, declared: Mapping[str, Declared], local: Mapping[str, Json]
) -> None:
    for name, tool in declared.items():
        for path, definition in tool.definitions:
            if definition.get("name") != name:
                raise invalid((*path, "name"), f"Input should be '{name}'.")
        listed = [path for path, _ in tool.definitions if path[0] == "tools"]
        if len(listed) > 1:
            raise invalid(listed[1], f"Tool names must be unique. Declare {name} once.")
    own = {path for tool in declared.values() for path, _ in tool.definitions}
    for path, definition in request.definitions():
        taken = definition.get("name")
        if (taken in declared or taken in local) and path not in own:
            raise invalid(
                (*path, "name"),
                f"Tool names must be unique, and a server tool has the name {taken}. Rename it.",
            )


def _check_forcing(request: Request, executor: Target) -> None:
    if executor.facts and not executor.facts.accepts_forcing:
        cause = f"{executor.model} does not accept forced tool use."
    elif (request.body.get("thinking") or {}).get("type") == "enabled":
        cause = "Thinking may not be enabled when tool_choice forces tool use."
    else:
        return
    raise invalid(("tool_choice",), f'{cause} Use {{"type": "auto"}}.')
