"""The least that a Python gateway can do: read which model is wanted, and pass the bytes on."""

import sys

import aiohttp
import msgspec
import uvloop
from aiohttp import web

PASSED_ON = ("content-type", "anthropic-version", "anthropic-beta", "x-api-key")


class Head(msgspec.Struct):
    model: str
    stream: bool = False


async def application(upstream):
    connector = aiohttp.TCPConnector(limit=0)
    session = aiohttp.ClientSession(
        upstream, connector=connector, cookie_jar=aiohttp.DummyCookieJar()
    )
    read_head = msgspec.json.Decoder(Head).decode

    async def relay(request):
        body = await request.read()
        head = read_head(body)
        headers = {name: request.headers[name] for name in PASSED_ON if name in request.headers}
        async with session.post("/v1/messages", data=body, headers=headers) as reply:
            headers = {"content-type": reply.headers["content-type"]}
            if not head.stream:
                return web.Response(body=await reply.read(), status=reply.status, headers=headers)
            response = web.StreamResponse(status=reply.status, headers=headers)
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await response.write(chunk)
            return response

    async def healthy(request):
        return web.Response()

    app = web.Application(client_max_size=1 << 26)
    app.add_routes([web.post("/v1/messages", relay), web.get("/healthz", healthy)])
    return app


if __name__ == "__main__":
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(application(sys.argv[2]), host="127.0.0.1", port=port, access_log=None, loop=loop)
