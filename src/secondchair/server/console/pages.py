"""Which page shows what. Every call blocks, so the server makes it from a thread."""

import base64
import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import sqlalchemy as sa
from aiohttp import web
from markupsafe import Markup
from yarl import URL

from secondchair.policy.planner import Planner
from secondchair.server.console import figures
from secondchair.store import tables
from secondchair.store.database import Database
from secondchair.store.entry import name
from secondchair.store.prices import dollars
from secondchair.store.reports import Reports, Usage, cost_in_words, percent
from secondchair.store.totals import DAY, day_of

PERIODS = {"1": "Today", "7": "7 days", "30": "30 days", "90": "90 days"}
PAGE_ROWS = 50
TOP_ROWS = 8

_HERE = Path(__file__).parent
_STYLE = (_HERE / "console.css").read_text(encoding="utf-8")
_STYLE_HASH = base64.b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; style-src 'sha256-{_STYLE_HASH}';"
    " img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(style=Markup(_STYLE), periods=PERIODS, cost=cost_in_words)
_templates.filters.update(
    dollars=dollars,
    percent=percent,
    count="{:,}".format,
    compact=figures.compact,
    duration=figures.duration,
    moment=figures.moment,
)


class Console:
    def __init__(self, planner: Planner, database: Callable[[], Database]) -> None:
        self._config, self._catalog, self._database = planner.config, planner.catalog, database

    def answer(self, method: str, origin: str, url: URL) -> web.Response:
        if method not in ("GET", "HEAD"):
            return self._notice(405, "Read-only", "The console changes nothing.", Allow="GET, HEAD")
        try:
            return self._route(origin, url)
        except sa.exc.SQLAlchemyError:
            advice = "Requests are still recorded, and will show here once it is back."
            return self._notice(503, "The database is away", advice)

    def refuse(self, has_keys: bool) -> web.Response:
        advice = "Make one with: secondchair keys add NAME --admin"
        if not has_keys:
            where = "Until there are keys, the console opens only on the gateway's own machine."
            return self._notice(403, "An admin key is needed", f"{where} {advice}")
        how = f"Reload, and give it as the password, with any user name. {advice}"
        challenge = {"WWW-Authenticate": 'Basic realm="secondchair", charset="UTF-8"'}
        return self._notice(401, "Sign in with an admin key", how, **challenge)

    def _route(self, origin: str, url: URL) -> web.Response:
        period = url.query["days"] if url.query.get("days") in PERIODS else "30"
        now = time.time()
        days = [day_of(now - back * DAY) for back in reversed(range(int(period)))]
        reports = Reports(self._database(), days[0])
        match [part for part in url.parts[2:] if part]:
            case []:
                return self._page("overview", period, origin=origin, **_overview(reports, days))
            case ["requests"] if wanted := url.query.get("id", "").strip():
                return self._request(reports, period, wanted)
            case ["requests"]:
                return self._page("requests", period, **_requests(reports, url))
            case ["requests", wanted]:
                return self._request(reports, period, wanted)
            case ["retention"]:
                went = reports.usage("upstream", "model")
                reached = {
                    place: each for place, each in went.items() if each.calls or each.searches
                }
                return self._page(
                    "retention",
                    period,
                    decisions=reports.events("policy", 100),
                    destinations=_dearest(reached, PAGE_ROWS),
                    upstreams=self._config.upstreams,
                    allowed=self._config.allow,
                    unsealings=reports.unsealings(PAGE_ROWS),
                )
            case ["pairs"]:
                pairs = reports.usage("executor", "advisor")
                used = {pair: usage for pair, usage in pairs.items() if usage.offered}
                matrix, advised = figures.Matrix(self._catalog), _dearest(used, PAGE_ROWS)
                return self._page("pairs", period, matrix=matrix, used=used, advised=advised)
        return self._notice(404, "No such page", "Choose one from the bar above.")

    def _request(self, reports: Reports, period: str, wanted: str) -> web.Response:
        if entry := reports.entry(name(wanted)):
            return self._page("request", period, entry=entry, steps=figures.timeline(entry))
        advice = "Its id is in the reply's secondchair-request-id header."
        return self._notice(404, "The ledger has no such request", advice)

    def _notice(self, status: int, title: str, advice: str, **headers: str) -> web.Response:
        response = self._page("notice", "30", title=title, advice=advice)
        response.set_status(status)
        response.headers.update(headers)
        return response

    def _page(self, page: str, period: str, **values: Any) -> web.Response:
        template = _templates.get_template(f"{page}.html")
        text = template.render(page=page, period=period, retention=self._config.retention, **values)
        return web.Response(text=text, content_type="text/html", headers=_HEADERS)


def _overview(reports: Reports, days: list[str]) -> dict[str, Any]:
    by_day = {day: usage for (day,), usage in reports.usage("day").items()}
    runs = reports.events("tool", 500)
    return {
        "total": Usage.total(by_day.values()),
        "never_used": not by_day and not reports.latest(1),
        "chart": figures.spend_chart(days, by_day),
        "consultations": [row for row in runs if row.name == "advisor"][:TOP_ROWS],
        "runs": [row for row in runs if row.name != "advisor"][:TOP_ROWS],
        "pairs": _dearest(reports.usage("executor", "advisor")),
        "keys": _dearest(reports.usage("key", "tenant")),
    }


def _requests(reports: Reports, url: URL) -> dict[str, Any]:
    shown = url.query["show"] if url.query.get("show") in tables.SHOWN else ""
    entries = reports.latest(PAGE_ROWS + 1, shown, name(url.query.get("before", "")))
    return {"entries": entries[:PAGE_ROWS], "shown": shown, "more": len(entries) > PAGE_ROWS}


def _dearest(
    groups: dict[tuple[str, ...], Usage], rows: int = TOP_ROWS
) -> list[tuple[tuple[str, ...], Usage]]:
    return sorted(groups.items(), key=lambda each: (-each[1].cost, -each[1].requests))[:rows]
