"""Everywhere that a request or an agent can name a model."""

from collections.abc import Iterable

from msgspec import Struct

from secondchair.catalog import family
from secondchair.policy.finding import JsonPath
from secondchair.wire.blocks import ADVISOR
from secondchair.wire.codec import Json, convert
from secondchair.wire.request import Located
from secondchair.wire.shapes import Name

Named = tuple[JsonPath, str]


class _Fallback(Struct):
    model: Name


def fallback_models(body: Json) -> list[Named]:
    """With `"default"`, the server chooses, and the name is empty."""
    fallbacks = body.get("fallbacks")
    if fallbacks == "default":
        return [(("fallbacks",), "")]
    entries = convert(fallbacks, list[_Fallback], ("fallbacks",)) if fallbacks else ()
    return [(("fallbacks", index, "model"), each.model) for index, each in enumerate(entries)]


def advisor_models(tools: Iterable[Located]) -> list[Named]:
    return [
        ((*path, "model"), convert(tool["model"], Name, (*path, "model")))
        for path, tool in tools
        if family(tool.get("type") or "") == ADVISOR and "model" in tool
    ]


def request_models(body: Json, tools: list[Located]) -> tuple[list[Named], list[Named]]:
    """The models that could answer, and those that could advise."""
    executor: list[Named] = [(("model",), body["model"])] if body.get("model") else []
    return executor + fallback_models(body), advisor_models(tools)


class _AgentModel(Struct):
    id: Name


class _Member(Struct):
    type: str = ""
    model: str | _AgentModel | None = None


class _Multiagent(Struct):
    agents: list[str | _Member] | None = None
    advisor: _Member | None = None


class _Agent(Struct):
    model: str | _AgentModel | None = None
    multiagent: _Multiagent | None = None


def agent_models(definition: Json) -> tuple[list[Named], list[Named]]:
    """An agent's executor and its advisors, in either form of `multiagent`."""
    at: JsonPath = ()
    if isinstance(definition.get("agent"), dict):  # A session that overrides its agent's.
        at, definition = ("agent",), definition["agent"]
    agent = convert(definition, _Agent, at)
    team = agent.multiagent or _Multiagent()
    advisors = _named((*at, "multiagent", "advisor", "model"), (team.advisor or _Member()).model)
    for index, member in enumerate(team.agents or ()):
        if isinstance(member, _Member) and member.type == ADVISOR:
            advisors += _named((*at, "multiagent", "agents", index, "model"), member.model)
    return _named((*at, "model"), agent.model), advisors


def _named(path: JsonPath, model: str | _AgentModel | None) -> list[Named]:
    if isinstance(model, _AgentModel):
        return [((*path, "id"), model.id)]
    return [(path, model)] if model else []
