"""An upstream that costs little: it searches a request's bytes and sends a ready reply at once.

`GET /calls` gives the number of model calls so far.
"""

import asyncio
import json
import re
import ssl
import sys
from functools import cache
from pathlib import Path

import uvloop
from aiohttp import web

from bench.rig.work import ADVICE, CONSULT, GAP, LONG, PACED, PAUSE, SHORT, SLOW, tokens

_STREAM = re.compile(rb'"stream": ?true')
_NEAR = 32 * 1024
_USAGE = {"input_tokens": 500, "output_tokens": 20}


def _cue(body):
    """What to say: a cue's tokens, the ADVICE, or for each CONSULT a call to the advisor."""
    if CONSULT.encode() not in body:
        return next((cue for cue in (SHORT, LONG, PACED, SLOW) if cue.encode() in body), SHORT)
    if b'"tools":' not in body:
        return ADVICE
    return CONSULT if body.count(ADVICE.encode()) < body.count(CONSULT.encode()) else SHORT


async def _ends(request):
    """All that matters is near an end, and to search the rest would hold up other requests."""
    head, tail = b"", b""
    async for chunk in request.content.iter_any():
        room = _NEAR - len(head)
        head, tail = head + chunk[:room], (tail + chunk[room:][-_NEAR:])[-_NEAR:]
    return head + tail


def _pieces(cue):
    return [f"{word} " for word in ADVICE.split()] if cue == ADVICE else tokens(cue)


def _json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


def message(cue):
    block = {"type": "text", "text": "".join(_pieces(cue))}
    if cue == CONSULT:
        block = {"type": "tool_use", "id": "toolu_advice", "name": "advisor", "input": {}}
    return {
        "id": "msg_mock",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": [block],
        "stop_reason": "tool_use" if cue == CONSULT else "end_turn",
        "stop_sequence": None,
        "usage": _USAGE,
    }


def events(cue):
    whole = message(cue)
    block, deltas = whole["content"][0], [{"type": "input_json_delta", "partial_json": ""}]
    if block["type"] == "text":
        block = {"type": "text", "text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(cue)]
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    return [
        {"type": "message_start", "message": {**whole, "content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": _USAGE},
        {"type": "message_stop"},
    ]


def anthropic(cue, stream):
    if not stream:
        return "application/json", [_json(message(cue))]
    frames = [b"event: %b\ndata: %b\n\n" % (e["type"].encode(), _json(e)) for e in events(cue)]
    return "text/event-stream", frames


def openai(cue, stream):
    head = {"id": "chatcmpl-" + "m" * 29, "object": "chat.completion.chunk", "created": 1798761600}
    head |= {"model": "open-model", "system_fingerprint": "fp_0123456789"}

    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return {**head, "choices": [choice]}

    usage = {"prompt_tokens": 500, "completion_tokens": 500, "total_tokens": 1000}
    chunks = [
        chunk({"role": "assistant", "content": ""}),
        *(chunk({"content": piece}) for piece in _pieces(cue)),
        chunk({}, "stop"),
        {**head, "choices": [], "usage": usage},
    ]
    return "text/event-stream", [
        b"data: %b\n\n" % each for each in [*map(_json, chunks), b"[DONE]"]
    ]


WIRES = {"/messages": anthropic, "/chat/completions": openai}
"""From the end of a path to `wire(cue, stream)`, which gives a content type and the frames."""


def serve(port, wires=WIRES):
    calls = 0

    @cache
    def reply(path, cue, stream):
        wire = next(wire for end, wire in wires.items() if path.endswith(end))
        content_type, frames = wire(cue, stream)
        if content_type != "application/json":
            # Each event is an HTTP chunk of its own, as it is from a real server.
            frames = [b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames]
        return {"content-type": content_type}, frames, b"".join(frames)

    async def answer(request):
        nonlocal calls
        calls += 1
        body = await _ends(request)
        cue, stream = _cue(body), bool(_STREAM.search(body))
        headers, frames, data = reply(request.path, cue, stream)
        if cue == SLOW and not stream:
            await asyncio.sleep(PAUSE)
        if headers["content-type"] == "application/json":
            return web.Response(body=data, headers=headers)
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        if cue == SLOW:
            request.transport.write(b"".join(frames[:3]))
            await asyncio.sleep(PAUSE)
            data = b"".join(frames[3:])
        elif cue == PACED:
            for frame in frames[:-1]:
                request.transport.write(frame)
                await asyncio.sleep(GAP)
            data = frames[-1]
        request.transport.write(data)
        return response

    async def count(request):
        return web.json_response(calls)

    listen(port, count, answer)


def listen(port, count, answer, **options):
    """Over TLS, if the folder that it runs in has a certificate."""
    if Path("ca.pem").exists():
        options["ssl_context"] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        options["ssl_context"].load_cert_chain("ca.pem", "key.pem")
    app, loop = web.Application(client_max_size=1 << 26), uvloop.new_event_loop()
    app.add_routes([web.get("/calls", count), web.post("/{path:.*}", answer)])
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, loop=loop, **options)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
