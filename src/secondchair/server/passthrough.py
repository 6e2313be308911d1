"""The other `/v1` routes, which belong to the Claude API."""

import re
from contextlib import nullcontext

from aiohttp import web

from secondchair.config.upstreams import AnthropicSettings
from secondchair.engine.engine import Engine
from secondchair.server.relay import relay_other
from secondchair.server.visit import Visit
from secondchair.upstreams.anthropic import Anthropic
from secondchair.upstreams.base import read_all
from secondchair.upstreams.http import onward
from secondchair.wire.codec import read_object
from secondchair.wire.errors import ApiError
from secondchair.wire.sse import MAX_FRAME

# Elsewhere a body is read as JSON whatever its label says, so that the policy sees its models.
_TAKE_FILES = ("/v1/files", "/v1/skills", "/v1/organizations")
_DESCRIBES_BATCHES = re.compile(r"/v1/messages/batches(/[^/]+(/cancel)?)?")
_RESULTS_HOST = re.compile(rb'("results_url":\s*")[^"]+(?=/v1/messages/batches/)')


def claude_api(engine: Engine) -> str | None:
    """The name of the first upstream that is Anthropic's own API."""
    for name, settings in engine.config.upstreams.items():
        if isinstance(settings, AnthropicSettings) and settings.is_claude_api:
            return name
    return None


async def passthrough(visit: Visit, engine: Engine) -> web.StreamResponse:
    http, caller, record = visit.http, visit.caller, visit.record
    if caller.limited and http.method != "GET":
        message = "This key has limits, and the gateway cannot meter this route. Use /v1/messages."
        raise ApiError(403, message, cause="unmetered route")
    is_file = http.path.startswith(_TAKE_FILES) and http.content_type.startswith("multipart/")
    body, data = None, None
    if not is_file and (sent := await visit.read()):
        body, data = read_object(sent, visit.config.limits.json_depth)
    record.decisions += engine.planner.check_endpoint(
        http.method, http.rel_url.raw_path, body, retention=caller.retention, models=caller.models
    )

    record.upstream = claude_api(engine) or ""
    upstream = engine.upstreams.get(record.upstream)
    if not isinstance(upstream, Anthropic):
        raise ApiError(404, "Only the Claude API has this route, and no upstream leads to it.")
    with visit.upload() if is_file else nullcontext(data) as content:
        reply = await upstream.forward(
            http.method, http.rel_url.raw_path_qs, caller.headers, visit.betas, content
        )
    needs_gateway = caller.key or engine.config.upstreams[record.upstream].holds_credentials
    if needs_gateway and _DESCRIBES_BATCHES.fullmatch(http.path):
        # The SDKs send their key to this address. A bare path keeps them on their base URL.
        data = _RESULTS_HOST.sub(rb"\1", await read_all(reply, MAX_FRAME))
        return visit.respond(reply.status, data, onward(reply.headers))
    return await relay_other(visit, reply)
