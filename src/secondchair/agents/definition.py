"""Agents: what a request may set, and the copy that a session runs."""

from functools import partial
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from secondchair.agents import roster, toolset
from secondchair.agents.fields import (
    Description,
    Id,
    Label,
    MetadataPatch,
    Params,
    Version,
    not_offered,
    patched,
    same,
)
from secondchair.agents.vetting import Vetting
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import ApiError, Path, invalid
from secondchair.wire.shapes import Name, Typed

BLANK: Json = {
    "type": "agent",
    "version": 0,
    "name": None,
    "description": None,
    "model": None,
    "system": None,
    "tools": [],
    "multiagent": None,
    "mcp_servers": [],
    "skills": [],
    "execution_identity": {"type": "service_account"},
    "metadata": {},
}
_NOT_IN_SESSIONS = ("metadata", "created_at", "updated_at", "archived_at")

_Level = Literal["low", "medium", "high", "xhigh", "max"]


class _Effort(Params):
    type: _Level


class _Model(Params):
    id: Name
    effort: _Level | _Effort | None = None
    inference_geo: Name | None = None
    speed: Literal["standard", "fast"] | None = None


class Tooling(Params):
    """What can change in the middle of a session."""

    tools: toolset.Tools | UnsetType | None = UNSET
    mcp_servers: list[Any] | None = None


class _Settings(Tooling):
    model: Name | _Model | UnsetType = UNSET
    system: Annotated[str, Meta(max_length=100_000)] | UnsetType | None = UNSET
    skills: list[Any] | None = None
    version: Version | None = None


class Overrides(_Settings, tag="agent_with_overrides", kw_only=True):
    id: Id


class _Agent(_Settings):
    name: Label | UnsetType = UNSET
    description: Description | UnsetType | None = UNSET
    execution_identity: Typed | None = None
    metadata: MetadataPatch | None = None
    multiagent: roster.Multiagent | UnsetType | None = UNSET


def revise(stored: Json, body: Json, find: roster.Find, vetting: Vetting) -> Json:
    """The agent after a request: `stored` itself if nothing changes. Creating revises `BLANK`."""
    params = convert(body, _Agent)
    if params.version not in (None, stored["version"]):
        current = f"the agent is at version {stored['version']}"
        raise ApiError(409, f"version: {current}. Read it again, and send that version.")
    if params.execution_identity and params.execution_identity.type != "service_account":
        raise not_offered(["execution_identity"], "execution identities of your own")
    for field in ("name", "model"):
        if not body.get(field, stored[field]):
            raise invalid([field], "Field required")

    agent = _configured(stored, params, vetting, ())
    agent["name"] = params.name or agent["name"]
    agent["description"] = body.get("description", agent["description"]) or None
    agent["metadata"] = patched(agent["metadata"], params.metadata)
    if params.multiagent is not UNSET:
        agent["multiagent"] = params.multiagent and roster.resolve(params.multiagent, agent, find)
    if same(agent, stored):
        return stored

    agent["version"] += 1
    own = {"version": agent["version"]}
    agent = roster.with_members(agent, lambda it: {**it, **own} if it["id"] == agent["id"] else it)
    vet(snapshot(agent, find), vetting, None, ())
    return agent


def overridden(agent: Json, sent: Tooling, vetting: Vetting) -> Json:
    """A session's own changes to its agent."""
    if getattr(sent, "model", UNSET) is not UNSET:
        agent = {**agent, "model": None}
    return _configured(agent, sent, vetting, ("agent",))


def snapshot(agent: Json, find: roster.Find | None = None) -> Json:
    """What a session keeps. Without `find`, only the agent's own place in its roster is renewed."""

    def define(member: Json) -> Json:
        if member["id"] == agent["id"]:
            member = agent
        elif find:
            member = find(member["id"], member["version"])
        return _without(member, *_NOT_IN_SESSIONS, "multiagent")

    return _without(roster.with_members(agent, define), *_NOT_IN_SESSIONS)


def vet(agent: Json, vetting: Vetting, hosts: list[str] | None, path: Path) -> None:
    """Check a snapshot, with all its members."""
    members, advised = roster.members_of(agent), roster.advisor_of(agent) is not None
    toolset.check_names(agent, advised=advised, delegates=bool(members))
    vetting.check(agent, agent, hosts, path)
    for member in members:
        where = (*path, "multiagent", member["id"])
        if advised and member["name"] == roster.ADVISOR_NAME:
            raise invalid(
                where, f"the advisor has the name {roster.ADVISOR_NAME}. Rename this one."
            )
        if member["model"]["inference_geo"] != agent["model"]["inference_geo"]:
            raise invalid(where, "its inference_geo is not the coordinator's. Make them the same.")
        vetting.check(member, agent, hosts, where)


def _configured(stored: Json, sent: Tooling, vetting: Vetting, path: Path) -> Json:
    agent = dict(stored)
    if sent.mcp_servers:
        raise not_offered([*path, "mcp_servers"], "MCP servers", "Use custom tools.")
    if isinstance(sent, _Settings):
        if sent.skills:
            raise not_offered([*path, "skills"], "skills", "Put what they say in system.")
        if sent.model is not UNSET:
            agent["model"] = _model(sent.model, stored["model"])
        if sent.system is not UNSET:
            agent["system"] = sent.system if sent.system and sent.system.strip() else None
    if sent.tools is not UNSET:
        obstacle = partial(vetting.obstacle, agent)
        agent["tools"] = toolset.resolve(sent.tools or [], obstacle, (*path, "tools"))
    return agent


def _model(sent: str | _Model, stored: Json | None) -> Json:
    model = _Model(sent) if isinstance(sent, str) else sent
    level = model.effort.type if isinstance(model.effort, _Effort) else model.effort
    kept = stored["effort"] if stored and stored["id"] == model.id else None
    return {
        "id": model.id,
        "effort": {"type": level} if level else kept,
        "inference_geo": model.inference_geo,
        "speed": model.speed or "standard",
    }


def _without(agent: Json, *fields: str) -> Json:
    return {key: value for key, value in agent.items() if key not in fields}
