"""Real faults, each of which must be named at the top of the page until it is mended."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from playwright.sync_api import Locator, Page, Route, expect
from sensors import Sensors
from steps import assert_nothing_is_clipped, button, card, cue, status


def alert(page: Page, text: str) -> Locator:
    return card(page, "Needs attention").get_by_role("listitem").filter(has_text=text)


def topic(page: Page, name: str) -> Locator:
    return card(page, "Topics").get_by_role("listitem").filter(has=button(page, name))


def a_fog_dies(page: Page) -> None:
    expect(card(page, "Latest results").locator(".scroller tbody")).to_contain_text("cellar")
    expect(card(page, "Overview")).to_contain_text("Within budget")
    expect(topic(page, "idle")).to_contain_text("silent")
    page.request.post("/api/v1/topics/pin", data={"topic": "idle", "fog": "fog-1"})
    expect(topic(page, "idle")).to_contain_text("pinned to fog-1 · silent")
    cue("kill fog-1")
    the_fog_is_blamed(page)


def the_fog_is_blamed(page: Page) -> None:
    down = alert(page, "fog-1 is down, which cuts off edge-1")
    expect(down).to_contain_text("results go on without those rows. Owed rows: means.")
    route = card(page, "Topology").get_by_role("listitem").filter(has_text="fog-1")
    expect(route).to_contain_text("edge-1 · cut off")
    expect(button(route, "Forget fog fog-1")).to_be_visible()
    expect(button(page, "Forget edge-1")).to_have_count(0)
    expect(topic(page, "idle")).to_contain_text("on fog-2 · pinned to fog-1, which is down")
    expect(card(page, "Latest results").locator(".scroller tbody tr").first).to_contain_text(
        "provisional"
    )
    assert_nothing_is_clipped(page)


def the_fog_is_still_blamed_until_it_is_back(page: Page) -> None:
    the_fog_is_blamed(page)
    cue("restart fog-1")
    expect(card(page, "Needs attention").get_by_role("listitem")).to_have_count(0)
    expect(card(page, "Latest results").locator(".scroller tbody")).to_contain_text("corrected")
    expect(card(page, "Latest results").locator(".scroller tbody")).not_to_contain_text(
        "provisional"
    )


def an_edge_dies(page: Page) -> None:
    cue("kill edge-1")
    away = alert(page, "Away from every fog: edge-1")
    expect(away).to_contain_text("Past --max-wait")
    expect(button(page, "Forget edge-1")).to_be_visible()
    cue("restart edge-1")
    expect(away).to_have_count(0)


def rows_are_rejected(page: Page, sensors: Sensors) -> None:
    sensors.send(taken="never", room="cellar", celsius=1)
    rejected = alert(page, "rejected on edge-1")
    expect(rejected).to_contain_text(re.compile("1 row rejected.*in readings, .*taken.*never"))
    button(rejected, "Dismiss").click()
    expect(rejected).to_have_count(0)
    sensors.send(taken=1, room="cellar", celsius="<b>warm</b>")
    expect(rejected).to_contain_text(re.compile("2 rows rejected.*celsius.*<b>warm</b>"))
    expect(rejected).to_contain_text(re.compile(r"The last was ([4-9]|\d\d)\ss ago"))
    button(rejected, "Dismiss").click()

    # The count starts again with the edge, so the same count is of other rows.
    cue("kill edge-1")
    expect(alert(page, "Away from every fog: edge-1")).to_be_visible()
    cue("restart edge-1")
    expect(alert(page, "Away from every fog")).to_have_count(0)
    for _ in range(2):
        sensors.send(taken="later", room="cellar", celsius=1)
    expect(rejected).to_contain_text(re.compile("2 rows rejected.*later"))
    cue("kill edge-1")
    cue("restart edge-1")
    expect(rejected).to_have_count(0)


class Receiver(BaseHTTPRequestHandler):
    is_well = False

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204 if self.is_well else 503)
        self.send_header("Retry-After", "1")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def a_sink_queue_fills(page: Page) -> None:
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        sql = f"""CREATE TABLE hook (c DOUBLE) WITH (connector = 'http', url = '{url}');
            INSERT INTO hook SELECT celsius FROM readings"""
        assert page.request.post("/api/v1/job/submit", data={"sql": sql}).ok
        filling = alert(page, "The sink queue is filling for hook")
        expect(filling).to_contain_text("503")
        expect(filling).to_contain_text("of 1 MB")
        Receiver.is_well = True
        expect(filling).to_have_count(0)
        assert page.request.post("/api/v1/job/cancel", data={"query": "hook"}).ok
        server.shutdown()


def the_disk_fills(page: Page) -> None:
    (record,) = Path("cloud").rglob("committed")
    link = record.with_name("full")
    link.symlink_to("/dev/full")
    link.rename(record)
    full = alert(page, "The cloud's disk is full")
    expect(full).to_contain_text("No space left")
    record.unlink()
    expect(full).to_have_count(0)


def a_mended_topic_stays_charted(page: Page) -> None:
    def miss(route: Route) -> None:
        answer = route.fetch().json()
        (idle,) = (own for own in answer["topics"]["topics"] if own["name"] == "idle")
        idle |= {"p90_seconds": 0.5, "miss": {"at_seconds": 1, "p90_seconds": 2}}
        route.fulfill(json=answer)

    page.route("**/api/v1/status", miss)
    missed = alert(page, "Latency target missed: idle")
    expect(missed).to_contain_text("only just begun to meet")
    page.unroute_all(behavior="wait")
    expect(missed).to_have_count(0)
    expect(card(page, "Topics").locator("figure")).to_contain_text("p90 of idle")


def a_topic_misses(page: Page, sensors: Sensors) -> None:
    sensors.is_publishing = True
    missed = alert(page, "Latency target missed: hot")
    expect(missed).to_contain_text("against 1 ms")
    button(topic(page, "hot"), "hot").click()
    expect(card(page, "Topics").locator("figure")).to_contain_text("p90 of hot")
    expect(card(page, "Topics").locator("canvas")).to_be_visible()
    sensors.is_publishing = False
    expect(missed).to_contain_text("No message has been delivered of late")
    expect(topic(page, "hot")).to_contain_text(re.compile("missed.*silent"))
    button(missed, "Dismiss").click()
    expect(missed).to_have_count(0)
    past = page.request.get("/api/v1/topics/history/15m?topic=hot").json()
    assert past["points"][0][1] > past["target_seconds"] and past["points"][-1][1] is None, past


def every_fog_dies(page: Page) -> None:
    cue("kill fog-1")
    cue("kill fog-2")
    expect(alert(page, "No broker for hot, idle")).to_be_visible()
    expect(card(page, "Topics")).to_contain_text("2 with no broker")
    page.once("dialog", lambda question: question.accept())
    button(page, "Forget fog fog-1").click()
    expect(alert(page, "fog-1 is down")).to_have_count(0)
    expect(button(page, "Forget edge-1")).to_be_visible()
    assert [fog["name"] for fog in status(page)["fogs"]] == ["fog-2"]


def all_others(page: Page, sensors: Sensors) -> None:
    an_edge_dies(page)
    rows_are_rejected(page, sensors)
    a_sink_queue_fills(page)
    the_disk_fills(page)
    a_mended_topic_stays_charted(page)
    a_topic_misses(page, sensors)
    every_fog_dies(page)
