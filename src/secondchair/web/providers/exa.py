"""Exa: https://exa.ai/docs/reference/search"""

from typing import ClassVar

from msgspec import Struct

from secondchair.web.providers.base import Hit, Query
from secondchair.web.providers.service import Service
from secondchair.wire.codec import Json


class _Result(Struct, rename="camel"):
    url: str
    title: str | None = None
    text: str | None = None
    published_date: str | None = None


class _Reply(Struct):
    results: list[_Result]


class Exa(Service):
    BASE_URL = "https://api.exa.ai"
    KEY_VARIABLE = "EXA_API_KEY"
    ADVICE: ClassVar = {401: "check the key", 402: "add credits, or raise the key's budget"}

    async def search(self, query: Query) -> list[Hit]:
        body: Json = {
            "query": query.text,
            "numResults": self.settings.max_results,
            # The other form, with `maxCharacters`, stops at 10,000.
            "contents": {"text": True},
        }
        if query.allowed_hosts:
            body["includeDomains"] = query.allowed_hosts
        elif query.blocked_hosts:
            body["excludeDomains"] = query.blocked_hosts
        if query.location.country:
            body["userLocation"] = query.location.country
        headers = {"x-api-key": self.key}
        reply = await self.ask("POST", "/search", _Reply, json=body, headers=headers)
        return [
            Hit(each.url, each.title or "", "", each.published_date, each.text or "")
            for each in reply.results
        ]
