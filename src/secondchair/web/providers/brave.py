"""Brave Search: https://api-dashboard.search.brave.com/app/documentation/web-search"""

import html
from typing import ClassVar

from msgspec import Struct

from secondchair.web.errors import WebError
from secondchair.web.providers.base import MAX_QUERY_WORDS, Hit, Query
from secondchair.web.providers.service import Service

MAX_COUNT = 20

# Any other country is a 422.
_COUNTRIES = (
    "AR AT AU BE BR CA CH CL CN DE DK ES FI FR GB HK ID IN IT JP KR MX MY NL NO NZ PH PL PT RU "
    "SA SE TR TW US ZA"
)


class _Result(Struct):
    url: str
    title: str
    description: str | None = None
    age: str | None = None
    extra_snippets: list[str] | None = None


class _Web(Struct):
    results: list[_Result]


class _Reply(Struct):
    type: str
    web: _Web | None = None
    """Absent when nothing was found."""


class Brave(Service):
    BASE_URL = "https://api.search.brave.com"
    KEY_VARIABLE = "BRAVE_API_KEY"
    ADVICE: ClassVar = {422: "check the key", 402: "check the plan's usage limit"}

    async def search(self, query: Query) -> list[Hit]:
        if len(query.text.split()) > MAX_QUERY_WORDS:
            raise WebError("query_too_long", f"brave takes {MAX_QUERY_WORDS} words")
        params: dict[str, str | int] = {
            "q": query.with_sites(),
            # The price is per query, and the domain lists may take some results away.
            "count": MAX_COUNT,
            "result_filter": "web",
            "text_decorations": "false",
            "extra_snippets": "true",
        }
        if country := query.location.country:
            params["country"] = country if country in _COUNTRIES.split() else "ALL"
        headers = {"Accept": "application/json", "X-Subscription-Token": self.key}
        reply = await self.ask("GET", "/res/v1/web/search", _Reply, params=params, headers=headers)
        return [_hit(each) for each in reply.web.results] if reply.web else []


def _hit(result: _Result) -> Hit:
    snippet = "\n".join([result.description or "", *(result.extra_snippets or ())])
    return Hit(result.url, html.unescape(result.title), html.unescape(snippet), result.age)
