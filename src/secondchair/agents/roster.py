"""An agent's `multiagent` field, in both of its forms."""

from collections.abc import Callable
from typing import Annotated, Any

from msgspec import UNSET, Meta, UnsetType

from secondchair.agents.fields import Id, Params, Version, not_offered
from secondchair.wire.codec import Json
from secondchair.wire.errors import Path, invalid
from secondchair.wire.shapes import Name

ADVISOR_NAME = "anthropic.advisor"
MAX_ENTRIES = 20

Find = Callable[[str, int | None], Json]
"""A saved agent of the same tenant, at a version or at its latest. Raises a 404."""

_OFF = {"type": "disabled"}


class Reference(Params, tag="agent"):
    id: Id
    version: Version | None = None


class _Self(Params, tag="self"):
    pass


class _RosterAdvisor(Params, tag="advisor"):
    model: Name


_Member = Id | Reference | _Self
_Members = Annotated[list[_Member], Meta(max_length=MAX_ENTRIES)]


class _Coordinator(Params, tag="coordinator"):
    agents: Annotated[list[_Member | _RosterAdvisor], Meta(min_length=1, max_length=MAX_ENTRIES)]


class _Disabled(Params, tag="disabled"):
    pass


class _Enabled(Params, tag="enabled"):
    pass


class _Advisor(Params, tag="enabled"):
    model: Name


class _Spawning(Params, tag="enabled"):
    inline_agents: _Enabled | _Disabled | None = None
    predefined_agents: _Members | UnsetType | None = UNSET


class _Switches(Params, tag="multiagent_20261001"):
    advisor: _Advisor | _Disabled | UnsetType | None = UNSET
    subagents: _Spawning | _Disabled | UnsetType | None = UNSET
    workflows: _Spawning | _Disabled | None = None


Multiagent = _Coordinator | _Switches


def resolve(sent: Multiagent, agent: Json, find: Find) -> Json:
    """`sent`, applied to what `agent` has now, with each member pinned to a version."""
    if isinstance(sent, _Coordinator):
        path = ("multiagent", "agents")
        advisors = [each for each in sent.agents if isinstance(each, _RosterAdvisor)]
        if len(advisors) > 1:
            raise invalid(path, "a roster can hold one advisor at most. Remove the others.")
        members = _pin(sent.agents, agent, find, path)
        last = [{"type": "advisor", "model": each.model} for each in advisors]
        return {"type": "coordinator", "agents": members + last}

    if isinstance(sent.workflows, _Spawning):
        raise not_offered(["multiagent", "workflows"], "workflows", "Set it to disabled.")
    resolved = {"type": "multiagent_20261001", "advisor": _OFF, "subagents": _OFF}
    if (stored := agent["multiagent"]) and stored["type"] == resolved["type"]:
        resolved = dict(stored)
    if isinstance(sent.advisor, _Advisor):
        resolved["advisor"] = {"type": "enabled", "model": sent.advisor.model}
    elif sent.advisor is not UNSET:
        resolved["advisor"] = _OFF
    if isinstance(sent.subagents, _Spawning):
        resolved["subagents"] = _subagents(sent.subagents, resolved["subagents"], agent, find)
    elif sent.subagents is not UNSET:
        resolved["subagents"] = _OFF
    return {**resolved, "workflows": _OFF}


def _subagents(sent: _Spawning, stored: Any, agent: Json, find: Find) -> Json:
    path = ("multiagent", "subagents")
    if isinstance(sent.inline_agents, _Enabled):
        raise not_offered([*path, "inline_agents"], "inline agents", "Use predefined_agents.")
    path_of_list = (*path, "predefined_agents")
    if sent.predefined_agents is UNSET:
        pinned = stored.get("predefined_agents")
    else:
        pinned = _pin(sent.predefined_agents or [], agent, find, path_of_list)
    if not pinned:
        raise not_offered(path_of_list, "inline agents", "Name at least one saved agent here.")
    return {"type": "enabled", "inline_agents": _OFF, "predefined_agents": pinned}


def _pin(entries: list[Any], agent: Json, find: Find, path: Path) -> list[Json]:
    pinned: dict[str, Json] = {}
    for index, entry in enumerate(entries):
        if isinstance(entry, _RosterAdvisor):
            continue
        wanted = Reference(entry) if isinstance(entry, str) else entry
        member = agent
        if isinstance(wanted, Reference) and wanted.id != agent["id"]:
            member = find(wanted.id, wanted.version)
            if member["archived_at"]:
                raise invalid([*path, index], f"{wanted.id} is archived. Name another agent.")
            if member["multiagent"]:
                problem = "has a multiagent setting of its own, and delegation is one level deep"
                raise invalid([*path, index], f"{wanted.id} {problem}. Name another agent.")
        if member["id"] in pinned:
            raise invalid([*path, index], f"{member['id']} is listed twice. Remove one.")
        pinned[member["id"]] = {"type": "agent", "id": member["id"], "version": member["version"]}
    return list(pinned.values())


def advisor_of(agent: Json) -> str | None:
    multiagent = agent.get("multiagent") or {}
    entries = [multiagent.get("advisor", _OFF), *multiagent.get("agents", ())]
    return next((each["model"] for each in entries if each["type"] in ("enabled", "advisor")), None)


def members_of(agent: Json) -> list[Json]:
    """References in a saved agent, whole definitions in a session's copy."""
    multiagent = agent.get("multiagent") or {}
    entries = multiagent.get("agents") or multiagent.get("subagents", {}).get("predefined_agents")
    return [each for each in entries or () if each["type"] == "agent"]


def with_members(agent: Json, replace: Callable[[Json], Json]) -> Json:
    """A copy of `agent` in which `replace` has been applied to each member."""
    if not (members := [replace(each) for each in members_of(agent)]):
        return agent
    multiagent = dict(agent["multiagent"])
    if "agents" in multiagent:
        multiagent["agents"] = members + multiagent["agents"][len(members) :]
    else:
        multiagent["subagents"] = {**multiagent["subagents"], "predefined_agents": members}
    return {**agent, "multiagent": multiagent}
