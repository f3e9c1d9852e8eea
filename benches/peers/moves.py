"""How long output stops for a move, beside Flink's savepoint and restore."""

import statistics
import subprocess
import threading

from . import flink
from .bench import Bench, Row, at_most
from .process import PATIENCE_SECONDS
from .stream import through_fogline

MOVES, RESTORES = 20, 8
SECONDS = 0.5


def fogline_gap(bench: Bench) -> float:
    """The median, over the moves, of what each adds to the longest gap of half a second."""
    still: list[float] = []
    moving: list[float] = []
    with through_fogline(bench) as (site, stream):
        site.call("fogs/fog-0/pin", {"pin": "cloud"})
        before = sum(site.call("status")["moves"].values())
        pins = ["fog", "cloud"] * bench.scaled(MOVES // 2)
        for pin in pins:
            still.append(stream.time(SECONDS).longest_gap())
            move = threading.Timer(SECONDS / 3, site.call, ["fogs/fog-0/pin", {"pin": pin}])
            move.start()
            moving.append(stream.time(SECONDS).longest_gap())
            move.join()
        made = sum(site.call("status")["moves"].values()) - before
    if made != len(pins):
        raise AssertionError(f"{made} moves were made, not {len(pins)}")
    return max(0.0, statistics.median(moving) - statistics.median(still))


def flink_gap(bench: Bench) -> float:
    """The least that any restore adds to the longest gap before it."""
    savepoints, restores = bench.work / "savepoints", str(bench.scaled(RESTORES))
    command = flink.command(bench, "Restores", savepoints, restores)
    printed = subprocess.check_output(command, cwd=bench.work, timeout=PATIENCE_SECONDS, text=True)
    pairs = (line.split()[1:] for line in printed.splitlines() if line.startswith("gaps "))
    return min(float(moving) - float(still) for still, moving in pairs)


def measure(bench: Bench) -> list[Row]:
    ours, theirs = 1000 * fogline_gap(bench), 1000 * flink_gap(bench)
    beside = f"Flink's best savepoint and restore: {theirs:.0f} ms"
    return [at_most("Gap in output that a move adds", ours, theirs / 50, " ms", beside)]
