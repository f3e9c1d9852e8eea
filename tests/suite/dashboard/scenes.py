"""Plays one scene in the dashboard. `mod.rs` starts the nodes, and runs this in their folder."""

import sys
from pathlib import Path

import steering
import troubles
import writing
from playwright.sync_api import expect
from sensors import Sensors
from steps import card, cue
from watched import Watched, watch


def write(watched: Watched) -> None:
    with Sensors() as sensors:
        writing.the_editor_outlasts_an_outage(watched)
        writing.charts_do_not_mislead(watched.page)
        watched.page.goto("/")
        writing.a_query_is_written(watched)
        writing.a_late_row_is_marked(watched.page, sensors)
        writing.results_outlast_the_cloud(watched, sensors)
        writing.a_query_is_reset_and_cancelled(watched.page)


def trouble(watched: Watched) -> None:
    with Sensors() as sensors:
        troubles.a_fog_dies(watched.page)
        with watched.failing_requests("net::ERR_"):
            cue("kill cloud")
            expect(watched.page.get_by_role("alert")).to_contain_text("unreachable")
            cue("restart cloud")
            expect(watched.page.get_by_role("alert")).to_be_hidden()
        troubles.the_fog_is_still_blamed_until_it_is_back(watched.page)
        troubles.all_others(watched.page, sensors)


def takeover(watched: Watched) -> None:
    page, leader = watched.page, Path("leader").read_text()
    expect(page.get_by_role("alert")).to_contain_text("standing by")
    with Sensors() as sensors:
        with watched.beside(leader) as first:
            expect(
                card(first.page, "Latest results").locator(".scroller tbody tr").nth(3)
            ).to_be_visible()
            oldest = (
                card(first.page, "Latest results").locator(".scroller tbody tr").last.locator("td")
            )
            values = oldest.all_text_contents()[-3:]
            troubles.a_fog_dies(first.page)
        cue("kill cloud")
        troubles.the_fog_is_still_blamed_until_it_is_back(page)
        rows = page.request.get("/api/v1/queries/means/results?rows=1000").json()["rows"]
        assert rows[0] == values, (rows[0], values)
        writing.a_query_is_written(watched)
        writing.a_late_row_is_marked(page, sensors)
        writing.a_query_is_reset_and_cancelled(page)
        troubles.all_others(page, sensors)


SCENES = {
    "steer": steering.steer,
    "sign_in": steering.sign_in,
    "write": write,
    "trouble": trouble,
    "takeover": takeover,
}


def main() -> None:
    scene, url = sys.argv[1:]
    with watch(url) as watched:
        watched.page.goto("/")
        SCENES[scene](watched)


if __name__ == "__main__":
    main()
