"""Tavily: https://docs.tavily.com/documentation/api-reference/endpoint/search"""

from typing import ClassVar

from msgspec import Struct

from secondchair.web.providers.base import Hit, Query
from secondchair.web.providers.service import Service
from secondchair.wire.codec import Json

MAX_INCLUDED = 300
MAX_EXCLUDED = 150

# It takes a country only by a name from its own list. These are the largest of them.
_COUNTRIES = {
    "AR": "argentina", "AT": "austria", "AU": "australia", "BE": "belgium", "BR": "brazil",
    "CA": "canada", "CH": "switzerland", "CL": "chile", "CN": "china", "CO": "colombia",
    "CZ": "czech republic", "DE": "germany", "DK": "denmark", "EG": "egypt", "ES": "spain",
    "FI": "finland", "FR": "france", "GB": "united kingdom", "GR": "greece", "ID": "indonesia",
    "IE": "ireland", "IL": "israel", "IN": "india", "IT": "italy", "JP": "japan",
    "KR": "south korea", "MX": "mexico", "MY": "malaysia", "NG": "nigeria", "NL": "netherlands",
    "NO": "norway", "NZ": "new zealand", "PH": "philippines", "PK": "pakistan", "PL": "poland",
    "PT": "portugal", "RO": "romania", "RU": "russia", "SA": "saudi arabia", "SE": "sweden",
    "SG": "singapore", "TH": "thailand", "TR": "turkey", "TW": "taiwan", "UA": "ukraine",
    "AE": "united arab emirates", "US": "united states", "VN": "vietnam", "ZA": "south africa",
}  # fmt: skip


class _Result(Struct):
    url: str
    title: str | None = None
    content: str | None = None
    raw_content: str | None = None
    published_date: str | None = None


class _Reply(Struct):
    results: list[_Result]


class Tavily(Service):
    BASE_URL = "https://api.tavily.com"
    KEY_VARIABLE = "TAVILY_API_KEY"
    ADVICE: ClassVar = {
        401: "check the key",
        432: "raise the plan's usage limit",
        433: "raise the pay-as-you-go limit",
    }

    async def search(self, query: Query) -> list[Hit]:
        body: Json = {
            "query": query.text,
            "max_results": self.settings.max_results,
            "include_raw_content": "markdown",
        }
        if 0 < len(query.allowed_hosts) <= MAX_INCLUDED:
            body["include_domains"] = _patterns(query.allowed_hosts)
        if query.blocked_hosts:
            body["exclude_domains"] = _patterns(query.blocked_hosts[:MAX_EXCLUDED])
        if query.location.country in _COUNTRIES:
            body["country"] = _COUNTRIES[query.location.country]
        headers = {"Authorization": f"Bearer {self.key}"}
        reply = await self.ask("POST", "/search", _Reply, json=body, headers=headers)
        return [
            Hit(
                url=each.url,
                title=each.title or "",
                snippet=each.content or "",
                age=each.published_date,
                page=each.raw_content or "",
            )
            for each in reply.results
        ]


def _patterns(hosts: list[str]) -> list[str]:
    """It refuses a top-level domain that is written bare."""
    return [host if "." in host else f"*.{host}" for host in hosts]
