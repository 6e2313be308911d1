"""`/v1/sessions`."""

from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import UNSET, Meta, UnsetType

from secondchair.agents import definition, environment, inputs, roster, rows, turns
from secondchair.agents.api import agents, environments
from secondchair.agents.api.request import Request
from secondchair.agents.draft import Draft
from secondchair.agents.fields import (
    Id,
    MetadataPatch,
    Params,
    Version,
    not_offered,
    now,
    patched,
    same,
)
from secondchair.agents.paging import Listing, listed, read_page
from secondchair.agents.state import Session, Status, Thread, show_session
from secondchair.agents.tables import sessions as table
from secondchair.wire.blocks import new_id
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import ApiError, invalid
from secondchair.wire.shapes import Typed

_Title = Annotated[str, Meta(max_length=500)]


class _Money(Params):
    amount: Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,14}\Z")]
    currency: Literal["USD"]


class _Budget(Params, tag="limit"):
    max_list_cost: _Money


class _Changes(Params):
    title: _Title | UnsetType | None = UNSET
    metadata: MetadataPatch | None = None
    budget: _Budget | UnsetType | None = UNSET
    vault_ids: list[Any] | None = None


class _Create(_Changes, kw_only=True):
    agent: Id | roster.Reference | definition.Overrides
    environment_id: Id
    async_tools: Typed | None = None
    initial_events: Annotated[list[Json], Meta(max_length=50)] | None = None
    resources: list[Any] | None = None


class _Update(_Changes):
    agent: definition.Tooling | None = None


class _Filter(Listing):
    agent_id: Id | None = None
    agent_version: Version | None = None
    statuses: list[Status] = msgspec.field(default_factory=list)
    deployment_id: str | None = None
    memory_store_id: str | None = None


async def create(request: Request) -> Json:
    params = convert(request.body, _Create)
    if params.resources:
        raise not_offered(["resources"], "files, repositories or memory stores")
    if params.async_tools and params.async_tools.type != "disabled":
        raise not_offered(["async_tools"], "asynchronous tools")
    events = params.initial_events or []
    inputs.check(events, "initial_events")
    for index, event in enumerate(events):
        if event["type"] != "user.message":
            raise invalid(["initial_events", index], "a session can start only with user.message.")

    def begin(draft: Draft) -> None:
        _change(request, draft, params)
        inputs.receive(draft, events)

    new = await request.services.storage.read(partial(_new, request, params))
    _, draft = await request.services.journal.commit(request.owner, new, begin)
    return show_session(draft.session, draft.agent)


async def retrieve(request: Request, session_id: str) -> Json:
    found = await request.services.storage.read(partial(rows.session, request.cipher, session_id))
    return show_session(*found)


async def update(request: Request, session_id: str) -> Json:
    params = convert(request.body, _Update)

    def change(draft: Draft) -> None:
        session = draft.session
        if session.archived_at:
            raise ApiError(400, "The session is archived, and so cannot change.")
        if params.budget and not session.budget:
            raise invalid(["budget"], "a budget can be added only when a session is created.")
        before = show_session(session, draft.agent)
        if params.agent:
            _require_idle(session, "change its tools")
            if any(thread.calls for thread in draft.live()):
                raise invalid(["agent"], "calls are open. Answer them, or interrupt, first.")
            agent = definition.overridden(draft.agent, params.agent, request.vetting)
            draft.agent = definition.snapshot(agent)
            definition.vet(draft.agent, request.vetting, session.allowed_hosts, ("agent",))
        _change(request, draft, params)
        after = show_session(session, draft.agent)
        fields = ("agent", "budget", "metadata", "title")
        if changed := {key: after[key] for key in fields if not same(after[key], before[key])}:
            draft.emit(draft.primary, "session.updated", **changed)
        if changed.keys() & {"agent", "budget"}:
            request.sponsor_steps(draft)
        for thread in draft.live():
            if "agent" in changed:
                thread.thinks_from = thread.length
            if "budget" in changed and thread.reason == "budget_reached":
                turns.advance(draft, thread)

    _, draft = await request.services.journal.commit(request.owner, session_id, change)
    return show_session(draft.session, draft.agent)


async def archive(request: Request, session_id: str) -> Json:
    def change(draft: Draft) -> None:
        _require_idle(draft.session, "be archived")
        draft.session.archived_at = draft.session.archived_at or now()
        for thread in draft.live():
            turns.archive(draft, thread)

    _, draft = await request.services.journal.commit(request.owner, session_id, change)
    return show_session(draft.session, draft.agent)


async def delete(request: Request, session_id: str) -> Json:
    def work(connection: sa.Connection) -> None:
        session, _ = rows.session(request.cipher, session_id, connection, lock=True)
        _require_idle(session, "be deleted")
        rows.remove(session_id, connection)

    await request.services.storage.write(work)
    request.services.feed.deleted(session_id)
    return {"type": "session_deleted", "id": session_id}


async def list_all(request: Request) -> Json:
    listing = request.query(_Filter)
    query = rows.WITH_AGENTS.where(*listed(table, request.owner, listing))
    if listing.agent_id:
        query = query.where(table.c.agent == listing.agent_id)
    if listing.agent_id and listing.agent_version:
        query = query.where(table.c.agent_version == listing.agent_version)
    if listing.statuses:
        query = query.where(table.c.status.in_(listing.statuses))
    if listing.deployment_id or listing.memory_store_id:
        query = query.where(sa.false())

    def show(row: sa.Row[Any]) -> Json:
        return show_session(*rows.open_session(request.cipher, row))

    key = table.c.created_at, table.c.id
    return await request.services.storage.read(partial(read_page, query, key, listing, show))


def _new(request: Request, params: _Create, connection: sa.Connection) -> Draft:
    wanted = roster.Reference(params.agent) if isinstance(params.agent, str) else params.agent
    find = partial(agents.find, request.cipher, connection)
    agent = find(wanted.id, wanted.version)
    place = environments.find(request.cipher, params.environment_id, connection)
    for field, resource in (("agent", agent), ("environment_id", place)):
        if resource["archived_at"]:
            raise invalid([field], f"{resource['id']} is archived. Name another.")
    if isinstance(wanted, definition.Overrides):
        agent = definition.overridden(agent, wanted, request.vetting)
    agent, hosts = definition.snapshot(agent, find), environment.allowed_hosts(place)
    definition.vet(agent, request.vetting, hosts, ("agent",))

    moment = now()
    primary = Thread(new_id("sthr_"), "primary", agent["id"], moment, moment)
    session = Session(new_id("sesn_"), primary.id, place["id"], request.sponsor(), moment, moment)
    session.allowed_hosts = hosts
    return Draft(session, agent, [primary])


def _change(request: Request, draft: Draft, params: _Changes) -> None:
    session = draft.session
    if params.vault_ids:
        raise not_offered(["vault_ids"], "vaults")
    session.metadata = patched(session.metadata, params.metadata)
    if params.title is not UNSET:
        session.title = params.title
    if params.budget is not UNSET:
        session.budget = msgspec.to_builtins(params.budget)
    if params.budget:
        agent, planner = draft.agent, request.services.engine.planner
        models = [each["model"]["id"] for each in (agent, *roster.members_of(agent))]
        for target in map(planner.target, filter(None, [*models, roster.advisor_of(agent)])):
            if request.services.prices.rates(target.model, target.upstream) is None:
                fix = "Leave the budget out, or give the gateway a price under [prices]"
                raise invalid(["budget"], f"no list price is available for {target.model}. {fix}.")
        if session.over_budget:
            problem = "budget.max_list_cost must be greater than the session's consumed list cost."
            raise ApiError(400, problem)


def _require_idle(session: Session, to: str) -> None:
    if session.status in ("running", "rescheduling"):
        raise ApiError(400, f"A running session cannot {to}. Send user.interrupt first.")
