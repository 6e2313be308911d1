"""SearXNG: https://docs.searxng.org/dev/search_api.html"""

import re
from typing import Any, ClassVar

from msgspec import Struct

from secondchair.web.errors import WebError
from secondchair.web.providers.base import Hit, Query
from secondchair.web.providers.service import MethodRefused, Service

# A word that opens with one of these is a command: `!engine`, `!!redirect`, `:language`,
# `<timeout`. The choice of engines is the operator's, so a query must not make it.
_COMMANDS = re.compile(r"(?<!\S)[!:<]+")


class _Result(Struct, rename="camel"):
    url: str | None = None
    title: str | None = None
    content: str | None = None
    published_date: str | None = None


class _Reply(Struct):
    results: list[_Result]
    unresponsive_engines: list[Any] = []


class Searxng(Service):
    """It has no notion of the user's place, so `location` is not sent."""

    ADVICE: ClassVar = {
        403: "add json to search.formats in its settings.yml",
        429: "let the gateway's address pass its limiter",
    }

    async def search(self, query: Query) -> list[Hit]:
        if not _COMMANDS.sub("", query.text).strip():
            raise WebError("invalid_tool_input", "the query is empty")
        form = {"q": _COMMANDS.sub("", query.with_sites()), "format": "json"}
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            # In a body, the query stays out of the access logs on the way.
            reply = await self.ask("POST", "/search", _Reply, data=form, headers=headers)
        except MethodRefused:
            reply = await self.ask("GET", "/search", _Reply, params=form, headers=headers)
        if reply.unresponsive_engines and not reply.results:
            raise WebError("unavailable", "searxng found nothing while engines of its were failing")
        return [
            Hit(each.url or "", each.title or "", each.content or "", each.published_date)
            for each in reply.results
        ]
