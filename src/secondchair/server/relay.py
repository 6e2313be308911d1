"""The upstream's bytes, back to the client. They are read only for usage and for breaches."""

from aiohttp import web

from secondchair.server.tap import Tap
from secondchair.server.visit import Visit
from secondchair.upstreams.base import Reply, read_all
from secondchair.upstreams.http import onward
from secondchair.wire.errors import ApiError, bad_upstream
from secondchair.wire.sse import MAX_FRAME, Framer


async def relay_message(visit: Visit, reply: Reply, tap: Tap) -> web.StreamResponse:
    if reply.status == 200 and reply.headers.get("content-type", "").startswith(
        "text/event-stream"
    ):
        return await _relay_events(visit, reply, tap)
    data = await read_all(reply, MAX_FRAME)
    if reply.status == 200:
        tap.message(data)
    else:
        visit.record.cause = f"upstream answered {reply.status}"
    return visit.respond(reply.status, data, onward(reply.headers))


async def _relay_events(visit: Visit, reply: Reply, tap: Tap) -> web.StreamResponse:
    """Only whole events are written, so that a ping or an error can follow any write."""
    outlet = visit.open(lambda: onward(reply.headers))
    framer = Framer()
    try:
        while chunk := await reply.read():
            if frames := framer.feed(chunk):
                tap.events(frames)
                await outlet.write(frames)
        if not tap.finished:
            raise bad_upstream("ended its stream early")
        if framer.held:
            await outlet.write(bytes(framer.held))
    except ApiError:
        if not tap.finished:
            raise
    finally:
        reply.close()
    response = visit.end_stream()
    if tap.error:
        visit.record.status, visit.record.cause = tap.error.status, tap.error.cause
    return response


async def relay_other(visit: Visit, reply: Reply) -> web.StreamResponse:
    """A reply of any kind and size, such as a file or a batch's results."""
    outlet = visit.open(lambda: onward(reply.headers), status=reply.status, pings=False)
    try:
        await outlet.write(b"")
        while chunk := await reply.read():
            await outlet.write(chunk)
    finally:
        reply.close()
    return visit.end_stream()
