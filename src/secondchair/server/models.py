"""`/v1/models`: what can be asked for through this gateway."""

from fnmatch import fnmatchcase

from aiohttp import web

from secondchair.engine.engine import Engine
from secondchair.policy.plan import Target
from secondchair.server.passthrough import claude_api, passthrough
from secondchair.server.visit import Visit
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, invalid

MODELS = "/v1/models"

# The API's own value for a release date that it does not know.
_UNKNOWN_DATE = "1970-01-01T00:00:00Z"


async def models(visit: Visit, engine: Engine) -> web.StreamResponse:
    config = engine.config
    only_claude = len(config.upstreams) == 1 and claude_api(engine) and not config.aliases
    if only_claude and visit.caller.models is None:
        return await passthrough(visit, engine)
    offered = _offered(engine, visit.caller.models)
    if name := visit.http.path.removeprefix(MODELS).removeprefix("/"):
        if name not in offered:
            raise ApiError(404, f"model: {name[:200]} is not among this gateway's models.")
        return visit.reply(offered[name])
    return visit.reply(_page(offered, visit.http))


def _offered(engine: Engine, allowed: tuple[str, ...] | None) -> dict[str, Json]:
    """Aliases, names that the settings spell out, and catalog models on Claude's platforms."""
    config, planner = engine.config, engine.planner
    named = list(config.aliases)
    for settings in config.upstreams.values():
        named += settings.model_ids
        named += (pattern for pattern in settings.models if not set(pattern) & set("*?["))
    offered = {}
    for name in (*named, *reversed(planner.catalog.models)):
        try:
            target = planner.target(name)
        except ApiError:
            continue
        serves_claude = config.upstreams[target.upstream].platform not in ("openai", "compatible")
        permitted = allowed is None or any(fnmatchcase(target.model, each) for each in allowed)
        if permitted and (serves_claude or name in named):
            offered[name] = _describe(name, target)
    return offered


def _describe(name: str, target: Target) -> Json:
    facts = target.facts
    return {
        "type": "model",
        "id": name,
        "display_name": (facts and facts.name) or name,
        "created_at": _UNKNOWN_DATE,
        "lifecycle": "active",
        "max_input_tokens": facts and facts.context_window,
        "max_tokens": facts and facts.max_output,
    }


def _page(offered: dict[str, Json], http: web.BaseRequest) -> Json:
    query, names = http.query, list(offered)
    limit = query.get("limit", "20")
    if not (limit.isdecimal() and len(limit) < 5 and 1 <= int(limit) <= 1000):
        raise invalid(["limit"], "use a whole number from 1 to 1000.")
    for cursor in ("after_id", "before_id"):
        if cursor in query and query[cursor] not in offered:
            raise invalid([cursor], "this is not the id of a listed model.")
    if "after_id" in query:
        names = names[names.index(query["after_id"]) + 1 :]
    if "before_id" in query:
        names = names[: names.index(query["before_id"])]
    page = names[-int(limit) :] if "before_id" in query else names[: int(limit)]
    return {
        "data": [offered[name] for name in page],
        "has_more": len(page) < len(names),
        "first_id": page[0] if page else None,
        "last_id": page[-1] if page else None,
    }
