"""How much sooner a keyed aggregate ends on two cores than on one."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from . import queries, trips
from .bench import Bench, Row, times
from .cases import CASES, Case
from .process import on_cores, wait_for
from .site import Site

ROUNDS = 5
NAMES = ("Sums by zone, CSV", "Sums by zone, JSON Lines", "Text keys", "`GROUP BY` with no window")
DAYS = 38


def compare(name: str, seconds: Callable[[], float]) -> Row:
    def on(count: int) -> float:
        with on_cores(slice(count)):
            return seconds()

    one, two = map(statistics.median, zip(*((on(1), on(2)) for _ in range(ROUNDS)), strict=True))
    return Row(name, f"{two:.3g} s", f"One core: {one:.3g} s", times(one / two))


def run_seconds(bench: Bench, folder: Path, case: Case) -> float:
    return queries.run(bench, folder, case).wall_seconds


def tiers_seconds(bench: Bench, source: Path) -> float:
    """From the start of the edge, with all three on the same cores."""
    with Site(bench) as site:
        site.cloud(trips.TABLE + trips.REVENUE, "--policy=fog")
        site.fog(0)
        start, edge = time.perf_counter(), site.edge(0, source)
        wait_for("the edge ends", edge.has_ended, pause=0.005)
        return time.perf_counter() - start


def measure(bench: Bench) -> list[Row]:
    folder = queries.inputs(bench, bench.scaled(queries.ROWS))
    cases = (case for case in CASES if case.name in NAMES)
    rows = [compare(case.name, partial(run_seconds, bench, folder, case)) for case in cases]
    source = trips.tiled(bench, bench.scaled(DAYS))
    return [*rows, compare("Sums by zone, three tiers", partial(tiers_seconds, bench, source))]
