"""What ten times the rows, keys or fogs cost."""

import os
import statistics
import time
from pathlib import Path

from . import engines, trips
from .bench import Bench, Row, times
from .process import Process, wait_for
from .site import Site

DAYS, FOGS, RUNS = 4, 20, 3

# Each edge reads this many of the morning's trips, at about this many a second.
EDGE_ROWS, EDGE_RATE = 90, 2
STEADY_SECONDS = 15


def run(bench: Bench, source: Path) -> tuple[float, float]:
    """The CPU seconds and peak megabytes of `run`."""
    # Into the page cache, which a large file may have left.
    trips.count(source)
    with Process(engines.run_command(bench, source), bench.work / "run.log") as process:
        peak = process.watch_peak_megabytes()
        return process.cpu_seconds(), peak


def compare(bench: Bench, *sources: Path) -> list[tuple[float, float]]:
    """The medians for each. They take turns, so that a busy spell on the machine hits all alike."""
    figures: dict[Path, list[tuple[float, float]]] = {source: [] for source in sources}
    for turn in range(RUNS):
        for source in sources:
            figures[source].append(run(bench, source))
            if turn == 0:
                trips.duckdb_revenue(source, bench.work / "answer.csv")
                trips.check_same(bench.work / "answer.csv", bench.work / "out/revenue.csv")
    columns = (zip(*runs, strict=True) for runs in figures.values())
    return [(statistics.median(seconds), statistics.median(peaks)) for seconds, peaks in columns]


def with_keys(bench: Bench, keys: int) -> Path:
    """All in one window, so that every key is open at once."""
    changes = f"hash(trips) % {keys} AS pickup_zone, TIMESTAMP '2015-12-01' AS dropoff_time"
    source = trips.tiled(bench, bench.scaled(DAYS))
    return trips.rewritten(source, f"{keys}-keys", f"SELECT * REPLACE ({changes}) FROM trips")


def give_way(node: Process) -> None:
    """It stands for another machine, and hundreds of them must not starve the cloud."""
    for thread in Path(f"/proc/{node.child.pid}/task").iterdir():
        os.setpriority(os.PRIO_PROCESS, int(thread.name), 19)


def cloud_cost(bench: Bench, fogs: int) -> tuple[float, float]:
    """Its CPU seconds over a fixed time, and its peak megabytes.

    Each fog has one connection to it, and an edge at work. All read the same few trips.
    """
    paced = "TIMESTAMP '2015-12-01' + to_minutes(row_number() OVER ()) AS dropoff_time"
    select = f"SELECT * REPLACE ({paced}) FROM trips LIMIT {EDGE_ROWS}"
    source = trips.rewritten(trips.tiled(bench, 1), "few", select)
    together = trips.rewritten(source, "together", f"SELECT trips.* FROM trips, range({fogs})")
    trips.duckdb_revenue(together, bench.work / "answer.csv")
    with Site(bench, fogs) as site:
        cloud = site.cloud(trips.TABLE + trips.REVENUE, f"--expect-edges={fogs}")
        for number in range(fogs):
            give_way(site.fog(number))
        for number in range(fogs):
            give_way(site.edge(number, source, f"--speed={60 * EDGE_RATE}"))
        wait_for("all have joined", lambda: len(site.call("status")["edges"]) == fogs, pause=0.5)
        before = cloud.cpu_seconds()
        time.sleep(STEADY_SECONDS)
        cost = cloud.cpu_seconds() - before, cloud.peak_megabytes()
        if any(node.has_ended() for node in site.nodes.values()):
            raise AssertionError("the first edges ended before the measure did")
        site.wait_until_done()
        trips.check_same(bench.work / "answer.csv", site.out / "revenue.csv")
        return cost


def measure(bench: Bench) -> list[Row]:
    days, fogs = bench.scaled(DAYS), bench.scaled(FOGS)
    few_rows, many_rows = compare(bench, *(trips.tiled(bench, n) for n in (days, 10 * days)))
    few_keys, many_keys = compare(bench, *(with_keys(bench, n) for n in (100_000, 1_000_000)))
    few_fogs, many_fogs = (cloud_cost(bench, n) for n in (fogs, 10 * fogs))

    def row(what: str, few: float, many: float, unit: str, note: str = "") -> Row:
        return Row(what, f"From {few:.2g} to {many:.2g} {unit}", ratio=times(many / few), note=note)

    memory = f"Memory goes from {few_keys[1]:.0f} to {many_keys[1]:.0f} MB"
    fleet = f"The cloud's CPU for {10 * fogs} fogs, over {fogs}"
    fleet_memory = f"Memory goes from {few_fogs[1]:.0f} to {many_fogs[1]:.0f} MB"
    return [
        row("CPU for ten times the rows", few_rows[0], many_rows[0], "s"),
        row("Memory for ten times the rows", few_rows[1], many_rows[1], "MB"),
        row("CPU for ten times the keys", few_keys[0], many_keys[0], "s", memory),
        row(fleet, few_fogs[0], many_fogs[0], "s", fleet_memory),
    ]
