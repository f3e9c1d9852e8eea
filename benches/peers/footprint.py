"""Memory under load, and CPU at rest."""

import time

from . import trips
from .bench import Bench, Row, rounded
from .process import endpoint, free_port, wait_for
from .site import CLIENT, Site

# A little over 10,000, since the replay takes a moment to start.
RATE = 10_500
IDLE_SECONDS = 10
SORTED_DAYS = 13


def streaming(bench: Bench) -> list[Row]:
    """A day of trips comes as JSON, and the fog runs all that it can."""
    day = trips.tiled(bench, 1)
    source = trips.rewritten(day, "start", f"FROM trips LIMIT {bench.scaled(trips.count(day))}")
    with Site(bench) as site:
        site.cloud(trips.TABLE + trips.REVENUE, "--policy=fog")
        fog = site.fog(0)
        edge = site.edge(0, port := endpoint(free_port()))
        site.wait_for_status("edges", "edge-0")
        speed = round(RATE * 86_400 / trips.count(day))
        rows, start = trips.count(source), time.monotonic()
        site.start(CLIENT, "replay", source, f"--to={port}", f"--speed={speed}").wait()
        rate = f"{rounded(rows / (time.monotonic() - start))} rows a second on average"
        wait_for("all rows arrive", lambda: site.call("status")["fogs"][0]["input_rows"] == rows)

        nodes = [site.nodes["cloud"], fog, edge]
        before = [node.cpu_seconds() for node in nodes]
        time.sleep(IDLE_SECONDS)
        idle = max(node.cpu_seconds() - then for node, then in zip(nodes, before, strict=True))
        measured = [
            Row("Peak memory of a fog", f"{fog.peak_megabytes():.3g} MB", note=rate),
            Row("Peak memory of an edge", f"{edge.peak_megabytes():.3g} MB", note=rate),
            Row("CPU of the busiest idle node", f"{100 * idle / IDLE_SECONDS:.3g}%"),
        ]
        site.stop_cloud()
        trips.check_closed_windows(source, site.out / "revenue.csv")
        return measured


def sorting(bench: Bench) -> Row:
    ordered, answer = trips.tiled(bench, bench.scaled(SORTED_DAYS)), bench.work / "answer.csv"
    shuffled = trips.shuffled(ordered)
    trips.duckdb_revenue(ordered, answer)
    with Site(bench) as site:
        site.cloud(trips.TABLE + trips.REVENUE)
        site.fog(0)
        peak = site.edge(0, shuffled).watch_peak_megabytes()
        site.wait_until_done()
        trips.check_same(answer, site.out / "revenue.csv")
    return Row("Peak memory of an edge that sorts a file", f"{peak:.3g} MB")


def measure(bench: Bench) -> list[Row]:
    return [*streaming(bench), sorting(bench)]
