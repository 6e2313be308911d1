"""A web site and four search providers on loopback, each refusing what the real one refuses.

    site, search = fakes(FakeSite), fakes(FakeSearxng)       # shared, and emptied for each test
    url = site.page("/tower", "<title>Tower</title><p>It is 330 metres tall.")
    search.results = [Found(url, "Tower", "It is 330 metres tall.")]
    gateways({"search": search.settings(), "fetch": site.settings(), ...})

`search.fail = 429` gives that provider's own error, and `search.queries` lists what was asked.
`site.requests` lists what was fetched. Outside pytest, make one with `FakeSite()` and `close()` it.
"""

import asyncio
import html
import json
import re
from dataclasses import dataclass

from aiohttp import web

from tests.harness import UPSTREAM_KEY, UPSTREAM_KEY_ENV
from tests.harness.fake import Refused, Server, require


class FakeSite(Server):
    def reset(self):
        self.pages = {}
        """By path: a function from the request to a response, to be awaited."""
        self.requests = []

    def settings(self, **more):
        """The `[fetch]` table that lets the gateway come here."""
        return {"allow_networks": ["127.0.0.1/32"], **more}

    def page(self, path, body="", content_type="text/html", *, status=200, headers=(), delay=0):
        """Serve this, and return its URL."""

        async def respond(request):
            await asyncio.sleep(delay)
            data = body.encode() if isinstance(body, str) else body
            all_headers = {"Content-Type": content_type, **dict(headers)}
            return web.Response(body=data, status=status, headers=all_headers)

        self.pages[path] = respond
        return self.url + path

    def redirect(self, path, target):
        return self.page(path, status=302, headers={"Location": target})

    @property
    def paths(self):
        """What was fetched, robots.txt aside."""
        return [each.raw_path for each in self.requests if each.path != "/robots.txt"]

    async def handle(self, request):
        self.requests.append(request)
        respond = self.pages.get(request.path)
        return await respond(request) if respond else web.Response(status=404)


@dataclass
class Found:
    url: str
    title: str
    snippet: str
    page: str | None = None
    date: str | None = None


class FakeProvider(Server):
    """It ignores domain lists, as a real one may."""

    provider: str
    path = "/search"
    key = UPSTREAM_KEY

    def reset(self):
        self.results = []
        """A list of Found, or a function from the query to one."""
        self.fail = None
        self.body = None
        """Bytes to answer with, in place of results."""
        self.delay = 0
        self.asked = []
        self.queries = []

    def settings(self, **more):
        """The `[search]` table that leads here."""
        table = {"provider": self.provider, "base_url": self.url, "covered_by": ["zdr", "hipaa"]}
        return {**table, **({"api_key_env": UPSTREAM_KEY_ENV} if self.key else {}), **more}

    async def handle(self, request):
        try:
            require(request.path == self.path, "Not found", 404)
            query, asked = await self.read(request)
            self.queries.append(query)
            self.asked.append(asked)
            await asyncio.sleep(self.delay)
            require(not self.fail, "The provider failed as told.", self.fail)
        except Refused as refusal:
            return web.json_response(
                self.error(refusal.status, str(refusal)), status=refusal.status
            )
        if self.body is not None:
            return web.Response(body=self.body)
        found = self.results(query) if callable(self.results) else self.results
        return web.json_response(self.reply(query, asked, found))


class FakeSearxng(FakeProvider):
    """After docs/dev/search_api.rst, searx/webapp.py and searx/query.py."""

    provider, key = "searxng", None

    def reset(self):
        super().reset()
        self.formats = ["html", "json"]
        self.unresponsive = []
        self.methods = ["GET", "POST"]

    async def read(self, request):
        require(request.method in self.methods, "Method not allowed", 405)
        form = dict(await request.post() if request.method == "POST" else request.query)
        require(form.get("format", "html") in self.formats, "Forbidden", 403)
        require(form.get("q"), "No query")
        require(not re.search(r"(^|\s)!!", form["q"]), "An external bang redirects", 302)
        return form["q"], form

    def error(self, status, message):
        return {"error": message}

    def reply(self, query, asked, found):
        results = [
            {
                "url": each.url,
                "title": each.title,
                "content": each.snippet,
                "publishedDate": each.date,
                "engine": "duckduckgo",
                "template": "default.html",
                "score": 1.0,
            }
            for each in found
        ]
        empty = {key: [] for key in ("answers", "corrections", "infoboxes", "suggestions")}
        return {
            "query": query,
            "results": results,
            "unresponsive_engines": self.unresponsive,
            **empty,
        }


class FakeBrave(FakeProvider):
    """After the parameters and types in brave/brave-search-mcp-server."""

    provider, path = "brave", "/res/v1/web/search"
    known = frozenset(
        {"q", "country", "count", "offset", "result_filter", "text_decorations", "extra_snippets"}
    )

    async def read(self, request):
        asked = dict(request.query)
        require(request.method == "GET", "Method not allowed", 405)
        require(request.headers.get("X-Subscription-Token") == self.key, "Invalid token", 422)
        require(request.headers["Accept"] in ("application/json", "*/*"), "accept", 422)
        require(asked.keys() <= self.known, "Unknown parameter", 422)
        require(0 < len(asked["q"]) <= 400 and len(asked["q"].split()) <= 50, "q", 422)
        require(1 <= int(asked.get("count", 20)) <= 20, "count", 422)
        require(asked.get("country", "US") in ("ALL", "US", "JP", "GB", "DE"), "country", 422)
        return asked["q"], asked

    def error(self, status, message):
        code = "RATE_LIMITED" if status == 429 else "VALIDATION"
        error = {"id": "1", "status": status, "code": code, "detail": message, "meta": {}}
        return {"type": "ErrorResponse", "error": error, "time": 1}

    def reply(self, query, asked, found):
        mark = "{}" if asked.get("text_decorations") == "false" else "<strong>{}</strong>"
        results = [
            {
                "type": "search_result",
                "url": each.url,
                "title": each.title,
                "description": mark.format(html.escape(each.snippet)),
                **({"age": each.date} if each.date else {}),
            }
            for each in found[: int(asked.get("count", 20))]
        ]
        web_part = {"web": {"type": "search", "results": results}} if results else {}
        return {"type": "search", "query": {"original": query}, **web_part}


class FakeTavily(FakeProvider):
    """After tavily-ai/tavily-python and the reference of its search endpoint."""

    provider = "tavily"

    async def read(self, request):
        require(request.headers.get("Authorization") == f"Bearer {self.key}", "Unauthorized", 401)
        asked = json.loads(await request.read())
        require(0 < len(asked["query"]) <= 400, "Query is too long.")
        require(0 <= asked.get("max_results", 5) <= 20, "max_results")
        require(len(asked.get("include_domains", ())) <= 300, "include_domains")
        require(len(asked.get("exclude_domains", ())) <= 150, "exclude_domains")
        require(asked.get("include_raw_content") in (None, True, False, "markdown", "text"), "raw")
        require(re.fullmatch("[a-z ]{4,}", asked.get("country", "none")), "Invalid country")
        return asked["query"], asked

    def error(self, status, message):
        return {"detail": {"error": message}}

    def reply(self, query, asked, found):
        results = [
            {
                "url": each.url,
                "title": each.title,
                "content": each.snippet,
                "score": 0.9,
                "raw_content": each.page if asked.get("include_raw_content") else None,
                **({"published_date": each.date} if each.date else {}),
            }
            for each in found[: asked.get("max_results", 5)]
        ]
        return {"query": query, "answer": None, "images": [], "results": results}


class FakeExa(FakeProvider):
    """After exa-labs/openapi-spec and Exa's page of error codes."""

    provider = "exa"
    known = frozenset(
        {"query", "numResults", "contents", "includeDomains", "excludeDomains", "userLocation"}
    )

    async def read(self, request):
        require(request.headers.get("x-api-key") == self.key, "Invalid API key", 401)
        asked = json.loads(await request.read())
        require(asked.get("query") and asked.keys() <= self.known, "Invalid request body")
        require(1 <= asked.get("numResults", 10) <= 100, "numResults")
        require(re.fullmatch("[A-Z]{2}", asked.get("userLocation", "US")), "userLocation")
        text = asked.get("contents", {}).get("text")
        require(not isinstance(text, dict) or text.get("maxCharacters", 1) <= 10_000, "text")
        return asked["query"], asked

    def error(self, status, message):
        return {"requestId": "1", "error": message, "tag": "INVALID_REQUEST_BODY"}

    def reply(self, query, asked, found):
        with_text = asked.get("contents", {}).get("text")
        results = [
            {
                "id": each.url,
                "url": each.url,
                "title": each.title,
                "publishedDate": each.date,
                "author": None,
                **({"text": each.page or each.snippet} if with_text else {}),
            }
            for each in found[: asked.get("numResults", 10)]
        ]
        return {"requestId": "1", "results": results, "costDollars": {"total": 0.005}}


PROVIDERS = (FakeSearxng, FakeBrave, FakeTavily, FakeExa)


def search_tool(version="20250305", **fields):
    return {"type": f"web_search_{version}", "name": "web_search", **fields}


def fetch_tool(version="20250910", **fields):
    return {"type": f"web_fetch_{version}", "name": "web_fetch", **fields}


def pdf(*pages, title="Report", trailer=""):
    """A PDF with one line of Latin text on each page."""
    kids = " ".join(f"{5 + 2 * number} 0 R" for number in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
        f"<</Title({title})>>",
    ]
    for line in pages:
        drawing = f"BT /F1 10 Tf 20 700 Td ({line}) Tj ET"
        objects += (
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F1 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
        )
    data, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += f"{len(data):010} 00000 n \n"
        data += f"{number} 0 obj\n{body}\nendobj\n"
    end = f"trailer\n<</Size {len(objects) + 1}/Root 1 0 R/Info 4 0 R{trailer}>>\n"
    return f"{data}{table}{end}startxref\n{len(data)}\n%%EOF\n".encode()
