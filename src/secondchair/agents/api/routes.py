"""Which function answers a request."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable

from secondchair.agents.api import agents, environments, sessions, threads
from secondchair.agents.fields import not_offered
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError

Handler = Callable[..., Awaitable[Json] | AsyncGenerator[bytes]]

_ROUTES: dict[str, dict[str, Handler]] = {
    "/v1/agents": {"POST": agents.create, "GET": agents.list_all},
    "/v1/agents/{id}": {"GET": agents.retrieve, "POST": agents.update},
    "/v1/agents/{id}/archive": {"POST": agents.archive},
    "/v1/agents/{id}/versions": {"GET": agents.list_versions},
    "/v1/environments": {"POST": environments.create, "GET": environments.list_all},
    "/v1/environments/{id}": {
        "GET": environments.retrieve,
        "POST": environments.update,
        "DELETE": environments.delete,
    },
    "/v1/environments/{id}/archive": {"POST": environments.archive},
    "/v1/sessions": {"POST": sessions.create, "GET": sessions.list_all},
    "/v1/sessions/{id}": {
        "GET": sessions.retrieve,
        "POST": sessions.update,
        "DELETE": sessions.delete,
    },
    "/v1/sessions/{id}/archive": {"POST": sessions.archive},
    "/v1/sessions/{id}/events": {"POST": threads.send, "GET": threads.list_events},
    "/v1/sessions/{id}/events/stream": {"GET": threads.stream},
    "/v1/sessions/{id}/threads": {"GET": threads.list_all},
    "/v1/sessions/{id}/threads/{id}": {"GET": threads.retrieve},
    "/v1/sessions/{id}/threads/{id}/archive": {"POST": threads.archive},
    "/v1/sessions/{id}/threads/{id}/events": {"GET": threads.list_events},
    "/v1/sessions/{id}/threads/{id}/stream": {"GET": threads.stream},
}
_PATTERNS = {re.compile(route.replace("{id}", r"([\w-]+)"), re.ASCII): route for route in _ROUTES}
_NOT_OFFERED = {"resources": "files or repositories in a session", "work": "sandbox workers"}


def resolve(method: str, path: str) -> tuple[str, Handler, tuple[str, ...]]:
    """The route as the ledger names it, its handler, and the ids in the path."""
    for pattern, route in _PATTERNS.items():
        if found := pattern.fullmatch(path):
            if handler := _ROUTES[route].get(method):
                return route, handler, found.groups()
            allowed = ", ".join(_ROUTES[route])
            raise ApiError(405, f"{route} takes only {allowed}.", headers={"Allow": allowed})
    for segment in path.split("/")[4:5]:
        if segment in _NOT_OFFERED:
            raise not_offered([segment], _NOT_OFFERED[segment], "Use a custom tool instead.")
    raise ApiError(404, "No such route. See docs/agents.md for those that this gateway serves.")
