"""A search provider that knows one page."""

from secondchair.web.providers.base import Hit, Provider


class Almanac(Provider):
    async def search(self, query):
        return [Hit("https://almanac.example/tides", "Tides", f"On {query.text}: high at noon.")]
