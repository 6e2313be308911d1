"""A fake upstream's server: recording, refusing, and delivering a reply with its faults.

A wire format is a subclass. It gives `settings` and `route`, where it checks the request and calls
`answer`, and it says how things look on its wire: `message`, `events`, `frame` and `error`.
"""

import asyncio
import json
import re
import threading
import traceback
from contextlib import suppress
from functools import cache

from aiohttp import web

from tests.harness.model import Seen, tokens
from tests.harness.replies import EarlyEnd, ErrorEvent, Garbage, Gate, HttpError, Reset

_MARKS = re.compile(r'(?<!\\)"(?:srvtoolu|container)_sc_|\bsc1\.')


class Refused(Exception):
    """What the real service would say to this request."""

    def __init__(self, message, status=400):
        super().__init__(message)
        self.status = status


def require(condition, message, status=400):
    if not condition:
        raise Refused(message, status)


def refuse_marks(body):
    found = _MARKS.search(json.dumps(body))
    require(not found, f"A gateway's own id or blob went upstream: {found and found[0]}")


def pieces(text):
    """Text as a model might stream it: in up to three parts."""
    size = len(text) // 3 + 1
    return [text[start : start + size] for start in range(0, len(text), size)]


def as_bytes(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


@cache
def _loop():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="fakes", daemon=True).start()
    return loop


def in_background(coroutine):
    """Run a coroutine on the fakes' event loop, and wait for its result."""
    return asyncio.run_coroutine_threadsafe(coroutine, _loop()).result(30)


class Server:
    """Answers every request with `handle`, on loopback and on the fakes' own thread."""

    def __init__(self, model=None):
        self.model = model
        self.reset()
        in_background(self._start())

    def reset(self):
        """Undo what a test has set."""

    async def handle(self, request):
        raise NotImplementedError

    async def _start(self):
        app = web.Application(client_max_size=64 * 1024 * 1024)
        app.router.add_route("*", "/{path:.*}", self.handle)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"http://127.0.0.1:{self.port}"

    def close(self):
        in_background(self._runner.cleanup())


class FakeUpstream(Server):
    kind: str
    stream_type = "text/event-stream"

    def reset(self):
        self.strict = True

    def settings(self, **more):
        """The `[upstreams.NAME]` table that leads here."""
        raise NotImplementedError

    async def route(self, request, seen):
        """The response to any request. May raise Refused."""
        raise NotImplementedError

    def message(self, reply, seen):
        """The JSON of a plain reply."""
        raise NotImplementedError

    def events(self, reply, seen):
        """A stream's events, with the names "start", "block" and "end" where those phases fall."""
        raise NotImplementedError

    def frame(self, event):
        """One event's bytes."""
        raise NotImplementedError

    def error(self, status, message):
        """The JSON of an error response."""
        raise NotImplementedError

    def error_frame(self, status, message):
        return self.frame(self.error(status, message))

    def input_tokens(self, body):
        return tokens([body.get(key) for key in ("system", "tools", "messages")])

    def reply_headers(self):
        return {}

    async def handle(self, request):
        raw, body, url = await request.read(), None, request.rel_url
        with suppress(ValueError):
            body = json.loads(raw)
        seen = Seen(
            self, request.method, url.raw_path, url.raw_query_string, request.headers, raw, body
        )
        seen.model = body.get("model") if isinstance(body, dict) else None
        self.model.requests.append(seen)
        try:
            return await self.route(request, seen)
        except asyncio.CancelledError, ConnectionError:
            seen.hung_up.set()
            raise asyncio.CancelledError from None
        except Refused as refusal:
            self.model.refusals.append(str(refusal))
            return self.fail(HttpError(refusal.status, str(refusal)))
        except Exception:
            self.model.refusals.append(traceback.format_exc())
            return self.fail(HttpError(400, "The fake could not read or answer this request."))

    def fail(self, error):
        body = self.error(error.status, error.message) if error.body is None else error.body
        headers = {"content-type": "application/json", **self.reply_headers(), **error.headers}
        return web.Response(status=error.status, body=as_bytes(body), headers=headers)

    async def answer(self, request, seen, stream):
        """Deliver the model's next reply for `seen.model`."""
        reply = self.model.reply_to(seen)
        if isinstance(reply, HttpError):
            return self.fail(reply)
        seen.usage = {
            "input_tokens": self.input_tokens(seen.body),
            "output_tokens": tokens(reply.blocks),
            "cache_read_input_tokens": 0,
            "cache_creation_input_tokens": 0,
            **reply.usage,
        }
        content_type = self.stream_type if stream else "application/json"
        response = web.StreamResponse(
            headers={"content-type": content_type, **self.reply_headers(), **reply.headers}
        )
        parts = self._streamed(reply, seen) if stream else self._plain(reply, seen)
        fault = reply.fault
        if fault is None:
            await _write(request, response, parts, reply.split)
            return response
        cut = parts.index(fault.at)
        if fault.at != "headers":
            await _write(request, response, parts[:cut], reply.split)
        match fault:
            case Gate():
                await fault.hold()
                last = parts[cut:]
            case Reset():
                await asyncio.sleep(0.02)  # so that what was written is read first
                request.transport.abort()
                return response
            case ErrorEvent():
                last = [self.error_frame(fault.status, fault.message)]
            case Garbage():
                last = [fault.data]
            case EarlyEnd():
                last = []
        await _write(request, response, last, reply.split)
        return response

    def _plain(self, reply, seen):
        data = as_bytes(self.message(reply, seen))
        half = len(data) // 2
        return ["headers", "body", data[:half], "start", "block", "end", data[half:]]

    def _streamed(self, reply, seen):
        parts = ["headers", "body"]
        for event in self.events(reply, seen) if reply.events is None else reply.events:
            part = self.frame(event) if isinstance(event, dict) else event
            if isinstance(part, bytes):
                part = part.replace(b"\n", reply.newline.encode())
            parts.append(part)
        return parts


async def _write(request, response, parts, split):
    await response.prepare(request)
    data = b"".join(part for part in parts if isinstance(part, bytes))
    if not split:
        await response.write(data)
        return
    for start in range(0, len(data), split):
        await response.write(data[start : start + split])
        await asyncio.sleep(0.0002)
