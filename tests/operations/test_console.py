"""The console in headless Chromium."""

import pytest

from secondchair.store.key_table import KeyTable
from secondchair.store.prices import dollars
from secondchair.wire.record import Decision, ToolRun
from tests.harness import ADVISOR, EXECUTOR, Gateway, eventually
from tests.operations.browser import chromium
from tests.operations.records import (
    add_key,
    database_of,
    model_call,
    record,
    total,
    traffic,
    write,
)

MARKUP = '"><img src=x onerror=alert(1)><b>bold</b>'
PAGES = ["", "/requests", "/retention", "/pairs"]


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def gateway(fake_anthropic):
    with Gateway({"upstreams": {"claude": fake_anthropic.settings()}}) as gateway:
        odd = record(
            model_call(MARKUP, input_tokens=5, times=(0, 1)),
            model_call(ADVISOR, "advisor", input_tokens=10**7, times=(1, 3)),
            model_call(MARKUP, input_tokens=9, times=(3, 4)),
            model=MARKUP,
            advisor=ADVISOR,
            key=MARKUP,
            seconds=4,
            changes=[MARKUP],
            decisions=[Decision(MARKUP, "edited", MARKUP)],
            runs=[ToolRun("advisor", 0.9, 3, "ok")],
        )
        with database_of(gateway) as database:
            write(database, *traffic(200, 20, ["app", "batch"]))
            odd.at += 60
            write(database, odd)
            gateway.total, gateway.odd = total(database), odd
        yield gateway


@pytest.fixture
def page(browser):
    """A page that fails its test if the browser complains, as it would of an outside asset."""
    complaints = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: complaints.append(message.text))
        yield page
    assert complaints == []


def test_the_overview_shows_the_ledgers_figures(gateway, page):
    page.goto(f"{gateway.url}/console")
    tiles, sums = page.locator(".tiles").inner_text(), gateway.total
    assert dollars(sums.cost) in tiles
    assert "2 iterations have no price" in tiles
    assert f"{sums.consulted / sums.offered:.0%}" in tiles
    assert f"{1 - sums.chars_kept / sums.chars_read:.0%}" in tiles

    def height(role):
        bars = page.locator(f".chart .{role}")
        return bars.evaluate_all("all => all.reduce((sum, bar) => sum + bar.getBBox().height, 0)")

    share = sums.advisor_cost / sums.executor_cost
    assert height("advisor") / height("executor") == pytest.approx(share, rel=0.01)


def test_a_requests_timeline_is_reached_by_keyboard_alone(gateway, page):
    page.goto(f"{gateway.url}/console")

    def follow(selector):
        for _ in range(20):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                break
        with page.expect_navigation():
            page.keyboard.press("Enter")

    follow("a[href^='/console/requests']")
    follow("tbody a")
    assert page.locator("h1").inner_text() == gateway.odd.id
    steps = page.get_by_role("table", name="Timeline").locator("tbody tr")
    titles = [text.split("\n")[0] for text in steps.all_inner_texts()]
    assert titles == ["Round 1", "Consultation", "Round 2"]
    bar = steps.nth(1).locator(".advisor")
    assert (bar.get_attribute("x"), bar.get_attribute("width")) == ("25.0%", "50.0%")


def test_markup_in_a_name_stays_text_and_nothing_else_is_loaded(gateway, page):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    urls = [f"{gateway.url}/console{path}" for path in (*PAGES, f"/requests/{gateway.odd.id}")]
    for url in urls:
        page.goto(url)
        assert MARKUP in page.locator("main").inner_text()
        assert page.locator("img, td b, dd b").count() == 0
    assert loaded == urls


def test_requests_are_paged_filtered_and_found(gateway, page):
    page.goto(f"{gateway.url}/console/requests?show=consulted&before=nan")
    found = page.locator("tbody tr").count()
    while (older := page.get_by_text("Older requests")).count():
        with page.expect_navigation():
            older.click()
        found += page.locator("tbody tr").count()
    assert found == gateway.total.consulted > 50
    page.get_by_label("Request id").fill(gateway.odd.id)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator("h1").inner_text() == gateway.odd.id


def test_retention_decisions_have_reasons_and_the_matrix_marks_sealed_advice(gateway, page):
    page.goto(f"{gateway.url}/console/retention")
    assert "It is not eligible for ZDR." in page.get_by_role("table", name="Decisions").inner_text()
    page.goto(f"{gateway.url}/console/pairs")
    advisors = page.locator(".matrix thead th").evaluate_all("all => all.map(th => th.title)")

    def advice(executor, advisor):
        cell = page.locator(f"tr:has(> [scope=row][title='{executor}']) td")
        return cell.nth(advisors.index(advisor)).aria_snapshot()

    assert "readable" in advice(EXECUTOR, ADVISOR)
    assert "sealed" in advice(EXECUTOR, "claude-opus-5")
    assert "not valid" in advice("claude-opus-5", ADVISOR)


def test_it_follows_dark_mode_and_fits_a_phone(gateway, page):
    page.set_viewport_size({"width": 375, "height": 700})
    for path in PAGES:
        page.goto(f"{gateway.url}/console{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    reds = (
        "['backgroundColor', 'color'].map(c => +getComputedStyle(document.body)[c].match(/\\d+/))"
    )
    paper, ink = page.evaluate(reds)
    page.emulate_media(color_scheme="dark")
    dark_paper, dark_ink = page.evaluate(reds)
    assert min(paper, dark_ink) > 200 > 50 > max(ink, dark_paper)


def test_without_keys_it_is_read_only_and_for_this_machine(gateway):
    for headers in ({"Host": "rebound.example"}, {"X-Forwarded-For": "192.0.2.1"}):
        assert gateway.http.get("/console", headers=headers).status_code == 403
    assert gateway.http.post("/console").status_code == 405
    assert gateway.http.get("/console/requests/no%00such").status_code == 404


def test_it_starts_empty_and_with_keys_needs_an_admins(start, storage, browser, page):
    gateway = start(**storage)
    url = f"{gateway.url}/console"
    page.goto(url)
    assert f"ANTHROPIC_BASE_URL={gateway.url}" in page.locator("main").inner_text()
    gateway.ask()
    page.reload()
    assert EXECUTOR in page.get_by_role("table", name="Pairs").inner_text()

    admin, other = add_key(storage, "boss", admin=True), add_key(storage, "app")
    eventually(lambda: gateway.http.get("/console").status_code == 401)
    for key, status in ((other, 401), (admin, 200)):
        with browser.new_context(http_credentials={"username": "me", "password": key}) as context:
            signed_in = context.new_page()
            assert {signed_in.goto(url + path).status for path in PAGES} == {status}
    with database_of(gateway) as database:
        KeyTable(database).revoke("boss")
    eventually(lambda: gateway.http.get("/console", auth=("me", admin)).status_code == 401)
