"""An upstream for the soak. It echoes each request's own tag, and fails in the way that it asks."""

import asyncio
import re
import sys

from aiohttp import web

from bench.rig import mock
from bench.rig.work import ADVICE, CONSULT, SHORT

FAULTS = ("limited", "broken", "reset", "cut", "garbage", "stall")
FILTER = "Run some code!"

_ORDER = re.compile(rb"\[(tag\d+) (\w+) (executor|advisor) (\d)]")


def order(tag, fault="none", target="executor", phase=0):
    """What to put in a prompt. `phase` is how many frames go out before the fault."""
    return f"[{tag} {fault} {target} {phase}]"


def _frames(path, body, tag):
    if b'"tools":' not in body:
        cue = ADVICE
    elif b'"tool_result"' not in body and (CONSULT.encode() in body or FILTER.encode() in body):
        cue = CONSULT
    else:
        cue = SHORT
    wire = next(wire for end, wire in mock.WIRES.items() if path.endswith(end))
    content_type, frames = wire(cue, b'"stream":true' in body)
    swaps = {b"value0": tag, b"Check": tag}
    if FILTER.encode() in body:
        swaps[b'"name":"advisor"'] = b'"name":"code_execution"'
        swaps[b'"input":{}'] = b'"input":{"code":"print(%b)"}' % tag.removeprefix(b"tag")
    for old, new in swaps.items():
        frames = [frame.replace(old, new) for frame in frames]
    return cue, content_type, frames


async def answer(request):
    body = await request.read()
    tag, fault, target, phase = _ORDER.search(body).groups()
    cue, content_type, frames = _frames(request.path, body, tag)
    if set(re.findall(rb"tag\d+", body)) != {tag}:
        return web.Response(status=418)
    if (cue == ADVICE) != (target == b"advisor"):
        fault = b"none"
    if status := {b"limited": 429, b"broken": 500}.get(fault):
        error = {"type": "error", "error": {"type": "api_error", "message": "As asked."}}
        return web.json_response(error, status=status, headers={"retry-after": "0"})
    response = web.StreamResponse(headers={"content-type": content_type})
    await response.prepare(request)
    if fault == b"none":
        await response.write_eof(b"".join(frames))
        return response
    sent = min(int(phase), len(frames) - 1)
    await response.write(b"".join(frames[:sent]) + frames[sent][:9])
    if fault == b"reset":
        request.transport.abort()
    elif fault == b"garbage":
        await response.write(b"\x00\xff{{\n\n")
    elif fault == b"stall":
        await asyncio.sleep(60)
    return response


async def healthy(request):
    return web.Response()


if __name__ == "__main__":
    mock.listen(int(sys.argv[1]), healthy, answer, handler_cancellation=True)
