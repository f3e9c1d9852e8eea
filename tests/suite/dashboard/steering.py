"""An operator watches and steers a site."""

import re

from playwright.sync_api import Locator, Page, Route, expect
from steps import assert_nothing_is_clipped, button, card, cue, status
from watched import Watched

HOSTILE_TOPIC = "<img src=x onerror=alert(1)>"


def a_tight_budget_makes_a_move(watched: Watched) -> None:
    page = watched.page
    expect(card(page, "Topology")).to_contain_text("edge-1")
    expect(page.locator(".graph .cut")).to_have_text(["Empty · 2 fogs"])
    expect(card(page, "Decisions")).to_contain_text("Nothing has moved")

    budget = page.get_by_role("textbox", name="Budget")
    budget.fill("fast")
    with watched.failing_requests("422"):
        budget.press("Enter")
        expect(page.locator("#outcome")).to_contain_text("fast is not a rate")
    watched.await_refresh()
    expect(budget).to_be_focused()
    expect(budget).to_have_value("fast")
    budget.press("Escape")
    expect(page.locator("#outcome")).to_be_empty()

    budget.fill("20B/s")
    budget.press("Enter")
    move = card(page, "Decisions").get_by_role("listitem").filter(has_text="fog-1 takes operators")
    expect(move.first).to_contain_text("above the budget of 20B/s")
    expect(page.locator(".chart .move.replicate").first).to_be_visible()
    expect(page.locator(".graph .cut:not(.cut-empty)").first).to_be_visible()
    assert status(page)["uplink_max"] == 20


def a_late_page_shows_the_past(page: Page) -> None:
    page.reload()
    page.locator(".chart > svg").press("Shift+Home")
    expect(page.locator(".readout")).to_contain_text("above the budget of 20B/s")


def the_place_outlasts_a_reload_and_a_pause_holds(watched: Watched) -> None:
    page = watched.page
    button(card(page, "Uplink"), "15 min").click()
    button(card(page, "Latest results"), "odd").click()
    page.get_by_role("link", name="Watermarks", exact=True).click()
    page.reload()
    expect(card(page, "Watermarks").get_by_role("heading").first).to_be_in_viewport()
    expect(button(card(page, "Uplink"), "15 min")).to_have_attribute("aria-pressed", "true")
    expect(button(card(page, "Latest results"), "odd")).to_have_attribute("aria-pressed", "true")

    button(page, "Pause").click()
    rows = status(page)["queries"][0]["rows"]
    while status(page)["queries"][0]["rows"] == rows:
        page.wait_for_timeout(100)
    held = card(page, "Watermarks").inner_text()
    with page.expect_response("**/api/v1/history/*"):
        button(card(page, "Uplink"), "2 min").click()
    with page.expect_response("**/counts/results*"):
        button(card(page, "Latest results"), "counts").click()
    expect(card(page, "Latest results")).to_contain_text("window_start")
    assert card(page, "Watermarks").inner_text() == held
    button(page, "Resume").click()


def only_what_operators_remove_is_saved(page: Page) -> None:
    tile = card(page, "Overview").locator(".card", has_text="Kept off the uplink")
    expect(tile.locator(".value")).to_have_text(re.compile(r"^[5-9]\d%$"))
    # Raw rows now wait for a budget of 20B/s, and none of them is saved.
    button(page.get_by_role("group", name="Policy"), "cloud").click()
    expect(tile.locator(".value")).to_have_text("0%")
    expect(tile).to_contain_text("of input")


def a_pin_overrules_the_policy(watched: Watched) -> None:
    page = watched.page
    button(page.get_by_role("group", name="Policy"), "fog").click()
    expect(page.locator(".graph .cut")).to_have_text(["Full · 2 fogs"])

    pin = button(page.get_by_role("group", name="Pin fog-1"), "Cloud")
    pin.press("Enter")
    expect(pin).to_have_attribute("aria-pressed", "true")
    expect(card(page, "Decisions")).to_contain_text("pinned to the cloud")
    expect(page.locator(".graph .cut")).to_have_text(["Empty · 1 fog", "Full · 1 fog"])
    expect(pin).to_be_focused()
    assert [fog["pin"] for fog in status(page)["fogs"]] == ["cloud", "auto"]

    assert_nothing_is_clipped(page)

    # The full cut's line runs between the partial and its merge, and the empty one's before both.
    def middle(thing: Locator) -> float:
        box = thing.first.bounding_box()
        assert box
        return box["x"] + box["width"] / 2

    order = [
        page.locator(".operator", has_text="source"),
        page.locator(".cut-empty rect"),
        page.locator(".operator", has_text="partial"),
        page.locator(".cut-full rect"),
        page.locator(".operator", has_text="merge"),
    ]
    places = [middle(thing) for thing in order]
    assert places == sorted(places), places


def names_and_values_stay_text(page: Page) -> None:
    results, topics = card(page, "Latest results"), card(page, "Topics")
    button(results, "odd").click()
    expect(results.locator("th bdi")).to_have_text(["big", "<u>note</u>"])
    notes = ["<img src=x onerror=alert(3)>", "NULL", "empty", "NULL"]
    expect(results.locator("td:last-child")).to_have_text(notes)
    expect(results.locator("td .absent")).to_have_text(["empty", "NULL"])
    expect(results.locator("td:first-child").last).to_have_text("9223372036854775807")
    expect(card(page, "Job and cuts")).to_contain_text("<script>alert(2)</script>")

    topics.get_by_role("combobox", name="Topic").fill(HOSTILE_TOPIC)
    topics.get_by_role("combobox", name="Broker").fill("fog-2")
    button(topics, "Pin topic").click()
    expect(topics.get_by_role("listitem")).to_contain_text([HOSTILE_TOPIC])
    expect(topics.get_by_role("listitem")).to_contain_text(["pinned to fog-2"])
    expect(page.locator("#outcome")).to_contain_text(HOSTILE_TOPIC)
    expect(page.locator(":is(main, #outcome) :is(img, script, u)")).to_have_count(0)
    policy = page.request.get("/").headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy, policy


def multiply(route: Route) -> None:
    """Makes the cloud's status that of 100 fogs and edges, with the longest names allowed."""
    answer = route.fetch().json()
    names = [f"{number:03}".rjust(64, "w") for number in range(100)]
    for owner, key in [(answer, "fogs"), (answer["outlook"], "fogs"), (answer, "edges")]:
        real = owner[key]
        owner[key] = [real[n % len(real)] | {"name": name} for n, name in enumerate(names)]
    for edge in answer["edges"]:
        edge |= {"fog": edge["name"], "late_rows": 1}
    answer["fogs"][50]["connected"] = False
    answer["edges"][50] |= {"state": "disconnected", "fog": None}
    route.fulfill(json=answer)


def a_hundred_fogs_fit_a_phone(page: Page) -> None:
    page.route("**/api/v1/status", multiply)
    page.set_viewport_size({"width": 360, "height": 740})
    fogs = page.locator(".route")
    button(page, "Show all 100 fogs").click()
    expect(fogs).to_have_count(100)
    expect(fogs.first).to_contain_text("down")
    expect(page.locator(".graph.upright")).to_be_visible()
    expect(card(page, "Watermarks")).to_contain_text("the worst 50 of 100 edges")
    assert_nothing_is_clipped(page)
    page.get_by_role("searchbox", name="Find a fog").fill("W042")
    expect(fogs).to_have_count(1)
    page.unroute_all(behavior="wait")


def lag(route: Route) -> None:
    """Makes the cloud's status that of a query which has gone on without an edge."""
    answer = route.fetch().json()
    answer["edges"][0] |= {"state": "overdue", "late_rows": 1200, "rejected_rows": 3}
    answer["edges"][0]["is_disk_full"] = True
    answer["queries"][0] |= {"complete_through": 60_000_000, "owed": ["edge-1"]}
    answer["queries"][0] |= {"late_rows": 9, "set_aside_rows": 1, "corrections": 2}
    route.fulfill(json=answer | {"journal_bytes": 2_500_000})


def what_came_late_or_is_owed_is_shown(page: Page) -> None:
    watermarks = card(page, "Watermarks")
    expect(watermarks).to_contain_text("Complete through 2023-11-14")
    page.route("**/api/v1/status", lag)
    for text in [
        "Complete through 1970-01-01 00:01:00. Owed the rows of edge-1.",
        "9 late rows, 2 corrections. 1 row set aside in _late.csv.",
        "1,200 late, 3 rejected",
        "holds 2.5\u00a0MB",
    ]:
        expect(watermarks).to_contain_text(text)
    expect(button(watermarks, "Forget edge-1")).to_be_visible()
    expect(page.locator(".faults")).to_contain_text("too late to be counted in counts")
    expect(page.locator(".faults")).to_contain_text("The disk is full on edge-1")
    page.unroute_all(behavior="wait")
    expect(watermarks).not_to_contain_text("Owed")


def meter(route: Route) -> None:
    answer = route.fetch().json()
    quota = {"limit_bytes": 5e7, "projected_bytes": 8e7, "month_end": 1_740_787_200e6}
    answer["fogs"][0]["quota"] = quota | {"used_bytes": 2e7, "is_used_up": False}
    answer["fogs"][1]["quota"] = quota | {"used_bytes": 4.98e7, "is_used_up": True}
    route.fulfill(json=answer)


def quotas_are_shown(page: Page) -> None:
    topology, faults = card(page, "Topology"), page.locator(".faults")
    page.route("**/api/v1/status", meter)
    expect(topology).to_contain_text("20 MB of 50 MB, heading for 80 MB by 2025-03-01")
    expect(topology).to_contain_text("49.8 MB of 50 MB, used up until 2025-03-01")
    expect(faults).to_contain_text("Heading over the monthly quota: fog-1")
    expect(faults).to_contain_text("Monthly quota used up: fog-2")
    page.unroute_all(behavior="wait")
    expect(topology).not_to_contain_text("Quota")


def an_absent_edge_is_named_and_forgotten(page: Page) -> None:
    watermarks = card(page, "Watermarks")
    cue("kill edge-1")
    expect(watermarks).to_contain_text("Held by edge-1, which is disconnected")
    page.once("dialog", lambda question: question.accept())
    button(watermarks, "Forget edge-1").click()
    expect(watermarks).to_contain_text("every window is written")


def an_outage_is_shown_until_it_ends(watched: Watched) -> None:
    outage = watched.page.get_by_role("alert")
    with watched.failing_requests("net::ERR_"):
        cue("kill cloud")
        expect(outage).to_contain_text("The cloud is unreachable")
        cue("restart cloud")
        expect(outage).to_be_hidden()


def steer(watched: Watched) -> None:
    page = watched.page
    a_tight_budget_makes_a_move(watched)
    a_late_page_shows_the_past(page)
    only_what_operators_remove_is_saved(page)
    page.request.post("/api/v1/budget", data={"max": "1MB/s"})
    the_place_outlasts_a_reload_and_a_pause_holds(watched)
    a_pin_overrules_the_policy(watched)
    names_and_values_stay_text(page)
    quotas_are_shown(page)
    a_hundred_fogs_fit_a_phone(page)
    what_came_late_or_is_owed_is_shown(page)
    an_absent_edge_is_named_and_forgotten(page)
    an_outage_is_shown_until_it_ends(watched)


def sign_in(watched: Watched) -> None:
    page = watched.page
    token = page.get_by_label("Token")
    with watched.failing_requests("401"):
        token.fill("guess")
        token.press("Enter")
        expect(page.get_by_text("The cloud refused that token")).to_be_visible()
        expect(page.get_by_role("main")).to_be_hidden()
        token.fill("open-sesame")
        token.press("Enter")
        expect(card(page, "Topology")).to_contain_text("No fog has joined")
    page.reload()
    expect(card(page, "Latest results")).to_contain_text("No query is running")
    adaptive = button(page, "adaptive")
    expect(adaptive).to_have_attribute("aria-pressed", "true")
    button(page, "soo").click()
    expect(adaptive).to_have_attribute("aria-pressed", "false")
    expect(page.get_by_role("main")).not_to_contain_text(re.compile("NaN|undefined|Infinity"))
