"""How long output stops for a move, beside Flink's savepoint and restore."""

import subprocess
import threading

from . import flink
from .bench import Bench, Row
from .process import PATIENCE_SECONDS
from .stream import through_fogline

MOVES, RESTORES = 20, 8
SECONDS = 0.2


def fogline_gaps(bench: Bench) -> tuple[float, float]:
    """The longest gap in output around any move, and around as many pins that move nothing."""
    with through_fogline(bench) as (site, stream):

        def longest_gap_around(pin: str) -> float:
            call = threading.Timer(SECONDS / 4, site.call, ["fogs/fog-0/pin", {"pin": pin}])
            call.start()
            timing = stream.time(SECONDS)
            call.join()
            return timing.longest_gap()

        longest_gap_around("cloud")
        before = sum(site.call("status")["moves"].values())
        pins = ["fog", "cloud"] * bench.scaled(MOVES // 2)
        pairs = [(longest_gap_around(pin), longest_gap_around(pin)) for pin in pins]
        made = sum(site.call("status")["moves"].values()) - before
    if made != len(pins):
        raise AssertionError(f"{made} moves were made, not {len(pins)}")
    moving, still = zip(*pairs, strict=True)
    return max(moving), max(still)


def flink_gap(bench: Bench) -> float:
    """The least that any restore adds to the longest gap before it."""
    savepoints, restores = bench.work / "savepoints", str(bench.scaled(RESTORES))
    command = flink.command(bench, "Restores", savepoints, restores)
    printed = subprocess.check_output(command, cwd=bench.work, timeout=PATIENCE_SECONDS, text=True)
    pairs = (line.split()[1:] for line in printed.splitlines() if line.startswith("gaps "))
    return min(float(moving) - float(still) for still, moving in pairs)


def measure(bench: Bench) -> list[Row]:
    moving, still = (1000 * gap for gap in fogline_gaps(bench))
    theirs = 1000 * flink_gap(bench)
    beside = f"{moving:.2g} ms with, {still:.2g} without. Flink's best restore: {theirs:.0f} ms"
    added = max(0.0, moving - still)
    return [Row("What moves add to the longest gap", f"{added:.3g} ms", beside)]
