"""One chat completion, always streamed."""

from secondchair.catalog import Catalog
from secondchair.config.section import secret
from secondchair.config.upstreams import OpenAISettings
from secondchair.upstreams.base import (
    MAX_ERROR_BYTES,
    Call,
    Events,
    Reply,
    Upstream,
    for_client,
    read_all,
)
from secondchair.upstreams.http import Http
from secondchair.upstreams.openai.dispensable import dispensable_field
from secondchair.upstreams.openai.reply import Translator
from secondchair.upstreams.openai.request import chat_request
from secondchair.upstreams.quirks import read_error
from secondchair.wire.codec import Json, encode
from secondchair.wire.errors import ApiError
from secondchair.wire.sse import SseParser


class OpenAI(Upstream):
    def __init__(self, name: str, settings: OpenAISettings, catalog: Catalog) -> None:
        self._http = Http(name, settings, settings.base_url, self_hosted=not settings.is_openai_api)
        self._url = f"{self._http.base_url}/chat/completions"
        self._is_openai = settings.is_openai_api
        self._headers = {"content-type": "application/json"}
        if settings.api_key_env:
            key = secret(settings.api_key_env, f"upstreams.{name}.api_key_env")
            self._headers["authorization"] = f"Bearer {key}"

    async def stream(self, call: Call) -> Events:
        body, names = chat_request(call, self._is_openai)
        reply = await self._accepted(call, body)
        cap = body.get("max_tokens")
        del body  # A long stream should not hold a second copy of the conversation.
        try:
            parser, translator = SseParser(), Translator(call, names, cap)
            while not translator.done and (chunk := await reply.read()):
                try:
                    translator.feed(parser.feed(chunk))
                except ApiError:
                    if events := translator.take():
                        yield events
                    raise
                if events := translator.take():
                    yield events
            reply.finish()
            yield translator.finish()
        finally:
            reply.close()

    async def _accepted(self, call: Call, body: Json) -> Reply:
        while True:
            reply = await self._http.request("POST", self._url, self._headers, encode(body))
            call.reply_headers = for_client(reply.headers)
            if reply.status == 200:
                return reply
            data = await read_all(reply, MAX_ERROR_BYTES)
            error = read_error(data, reply.status, call.reply_headers)
            if not (field := dispensable_field(error, body)):
                raise error
            del body[field]
            call.record.changed(
                "effort removed" if field == "reasoning_effort" else "max_tokens lowered"
            )

    async def aclose(self) -> None:
        await self._http.aclose()
