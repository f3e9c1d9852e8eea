"""A query is written, tried, run and cancelled."""

import re
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import Locator, Page, expect
from sensors import Sensors
from steps import assert_nothing_is_clipped, button, card, cue, status
from watched import Watched

WARMEST = """SELECT window_start, room, max(celsius) AS warmest
FROM TUMBLE(readings, taken, INTERVAL '2' SECOND) GROUP BY ALL"""


def editor(page: Page) -> Locator:
    return page.get_by_role("textbox", name="SQL")


def rewrite(page: Page, sql: str) -> None:
    editor(page).press("Control+a")
    page.keyboard.insert_text(sql)


def a_query_is_written(watched: Watched) -> None:
    page = watched.page
    page.get_by_role("link", name="Query", exact=True).click()
    draft, preview = card(page, "Write a query"), card(page, "Preview")
    expect(card(page, "Tables and queries")).to_contain_text("celsius")
    editor(page).press_sequentially("SELECT cel")
    page.get_by_role("option", name="celsius").click()
    editor(page).press_sequentially(", '😀', rooom FROM readings ")
    expect(draft).to_contain_text("Line 1, column 22")
    expect(draft).to_contain_text("did you mean room?")
    expect(draft.locator(".cm-lintRange-error")).to_have_text("rooom")
    expect(button(draft, "Submit")).to_be_disabled()

    before = status(page)
    rewrite(page, WARMEST)
    page.get_by_role("textbox", name="Name").fill("warmest")
    expect(draft).to_contain_text("Submitting starts warmest")
    expect(card(page, "Plan").locator(".cut")).to_have_text(["Empty cut", "Full cut"])
    expect(card(page, "Plan")).to_contain_text("The uplink carries what the partial gives")
    editor(page).press("Control+Enter")
    expect(preview).to_contain_text(re.compile(r"The last [\d,]+ rows? of readings from edge-"))
    expect(preview.locator(".scroller tbody")).to_contain_text("cellar")
    expect(preview.locator("canvas")).to_be_visible()
    assert status(page)["job"] == before["job"] and not Path("out/warmest.csv").exists()

    page.reload()
    expect(editor(page)).to_contain_text("AS warmest")
    button(draft, "Submit").click()
    results = card(page, "Latest results")
    expect(button(results, "warmest")).to_have_attribute("aria-pressed", "true")
    expect(results.locator(".u-legend")).to_contain_text("kitchen")
    expect(draft).to_contain_text("This is running as it stands")
    assert_nothing_is_clipped(page)


def a_late_row_is_marked(page: Page, sensors: Sensors) -> None:
    rows = card(page, "Latest results").locator(".scroller tbody tr")
    start = rows.last.locator("td:not(.marks)").first.inner_text()
    taken = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp()
    sensors.send(taken=int(taken * 1000) + 1999, room="cellar", celsius=99.5)
    corrected = rows.filter(has_text="corrected")
    expect(corrected).to_have_count(1)
    expect(corrected).to_contain_text(re.compile(f"{start}.*cellar.*99.5"))
    expect(rows.filter(has_text=start).filter(has_text="cellar")).to_have_count(1)


def results_outlast_the_cloud(watched: Watched, sensors: Sensors) -> None:
    page = watched.page
    with watched.failing_requests("net::ERR_"):
        cue("kill cloud")
        expect(page.get_by_role("alert")).to_contain_text("unreachable")
        cue("restart cloud")
        expect(page.get_by_role("alert")).to_be_hidden()
    page.reload()
    rows = card(page, "Latest results").locator(".scroller tbody tr")
    expect(rows.filter(has_text="corrected")).to_contain_text(["99.5"])

    # Once the last window has closed, the page has exactly the file's rows.
    sensors.is_reading = False
    sensors.send(taken=int(datetime.now(UTC).timestamp() * 1000), room="attic", celsius=1)
    expect(rows.filter(has_text="attic")).to_have_count(1)
    for _ in range(30):
        shown = page.request.get("/api/v1/queries/warmest/results?rows=1000").json()["rows"]
        lines = Path("out/warmest.csv").read_text().splitlines()[1:]
        if sorted(",".join(row) for row in shown) == sorted(lines):
            break
        watched.await_refresh()
    assert sorted(",".join(row) for row in shown) == sorted(lines)
    sensors.is_reading = True


def a_query_is_reset_and_cancelled(page: Page) -> None:
    draft, results = card(page, "Write a query"), card(page, "Latest results")
    rewrite(page, "SELECT 1")
    button(page, "Edit warmest").click()
    expect(editor(page)).to_contain_text("INSERT INTO")
    target = "CREATE TABLE warmest (t TIMESTAMP, room VARCHAR, c DOUBLE) WITH (refresh = '1s');"
    rewrite(page, f"{target} INSERT INTO warmest {WARMEST.replace('2', '3600')}")
    expect(draft).to_contain_text("Submitting resets warmest")
    page.once("dialog", lambda question: question.accept())
    button(draft, "Reset and submit").click()
    expect(draft).to_contain_text("This is running as it stands")
    expect(results).not_to_contain_text("99.5")
    assert Path("out/warmest.csv.1").exists()

    rewrite(page, "SELECT room, count(*) AS n FROM readings GROUP BY room ORDER BY room DESC")
    page.get_by_role("textbox", name="Name").fill("rooms")
    expect(draft).to_contain_text("Submitting starts rooms")
    button(draft, "Submit").click()
    expect(results).to_contain_text("2 rows of a live table. All are provisional")
    expect(results.locator("figure .name")).to_have_text(["kitchen", "cellar"])

    for query in ["warmest", "rooms"]:
        button(results, "means").click()
        expect(button(results, "means")).to_have_attribute("aria-pressed", "true")
        page.once("dialog", lambda question: question.accept())
        button(page, f"Cancel {query}").click()
        expect(button(results, query)).to_have_count(0)
    page.get_by_role("link", name="Uplink", exact=True).click()
    for change in ["reset warmest", "added rooms", "cancelled warmest"]:
        expect(card(page, "Decisions")).to_contain_text(change)


def the_editor_outlasts_an_outage(watched: Watched) -> None:
    page = watched.page
    page.wait_for_function("() => customElements.get('sql-editor') !== undefined")
    with watched.failing_requests("net::ERR_"):
        page.route("**/*", lambda route: route.abort())
        page.get_by_role("link", name="Query", exact=True).click()
        expect(page.get_by_role("alert")).to_contain_text("unreachable")
        expect(editor(page)).to_be_visible()
        page.unroute("**/*")
        expect(page.get_by_role("alert")).to_be_hidden()
    with watched.failing_requests("net::ERR_"):
        page.route("**/job/check", lambda route: route.abort())
        rewrite(page, "SELECT room FROM readings")
        expect(card(page, "Write a query")).to_contain_text("The check failed")
        page.unroute("**/job/check")
        expect(card(page, "Write a query")).to_contain_text("Submitting starts")


def charts_do_not_mislead(page: Page) -> None:
    def preview(sql: str) -> Locator:
        rewrite(page, sql)
        editor(page).press("Control+Enter")
        return card(page, "Preview")

    signs = "SELECT room, max(sign(celsius - 10)) AS side FROM readings GROUP BY room ORDER BY room"
    bars = preview(signs).locator(".meter")
    expect(bars).to_have_count(2)
    edges = "(bars) => bars.map((bar) => bar.style.getPropertyValue('--start'))"
    assert bars.evaluate_all(edges) == ["0", "0.5"]

    # All at one time, so they form no lines.
    events = preview("SELECT TIMESTAMP '2025-01-01' AS t, room, celsius FROM readings")
    expect(events.locator(".u-legend")).to_contain_text("cellarkitchen")

    page.set_viewport_size({"width": 390, "height": 900})
    below, above = (card(page, name).bounding_box() for name in ["Tables and queries", "Preview"])
    assert below and above and above["y"] < below["y"]
    page.set_viewport_size({"width": 1280, "height": 900})
    editor(page).clear()
