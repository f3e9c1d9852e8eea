"""What a stall, a new job and an outage cost an offloaded site that has a large window open."""

import random
import signal
import time
from bisect import bisect_right
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from ..bench import Bench
from ..process import wait_for
from ..report import grid
from . import readings
from .readings import Reading
from .site import MeteredSite

SENSORS, RATE, EARLIER_ROWS, HOUR = 100, 10, 20_000, 3_600
# Each event's bytes are counted for this long, which covers the recovery from it.
SECONDS = 40
# For the scheduler to offload, and for the earlier rows to go in.
WARM_UP_SECONDS = 90
LIMIT = 100

JOB = f"""{readings.TABLE}{readings.means_query(HOUR)}
INSERT INTO alarms SELECT * FROM trips WHERE value > {LIMIT};\n"""
NEXT_JOB = f"{JOB}INSERT INTO frosts SELECT * FROM trips WHERE value < 0;\n"


class Plant:
    """Sensors whose clock is set back, so that their hour ends when the benchmark needs it to."""

    def __init__(self, site: MeteredSite, flags: tuple[str, ...], seconds_left: int) -> None:
        self.site, self._send = site, site.start_nodes(JOB, flags)
        self.begun = time.time()
        self.hour_end = self.begun // HOUR * HOUR
        self._offset = self.hour_end - self.begun - seconds_left
        self._rng = random.Random(1)
        self.sent: list[Reading] = []
        # Times, and the bytes that had gone up by then.
        self.samples: list[tuple[float, int]] = []

    def send(self, level: float = 21, rows: int = 1) -> None:
        now = round(time.time() + self._offset, 3)
        for _ in range(rows):
            value = round(self._rng.gauss(level, 2), 2)
            self.sent.append(Reading(now, len(self.sent) % SENSORS, value))
        self._send(b"\n".join(reading.message() for reading in self.sent[-rows:]))

    def run(self, seconds: float, alarms: int = 0) -> None:
        """With `alarms`, each tick sends that many readings over the limit."""
        begun = time.time()
        for tick in range(round(seconds * RATE)):
            self.send(2 * LIMIT if alarms else 21, max(1, alarms))
            self.samples.append((time.time(), self.site.link.count().up))
            time.sleep(max(0, begun + (tick + 1) / RATE - time.time()))

    def warm_up(self) -> None:
        while not self.site.is_offloaded() and time.time() < self.begun + WARM_UP_SECONDS:
            self.run(1)
        for _ in range(EARLIER_ROWS // 500):
            self.send(rows=500)
            self.run(0.5)
        if (left := self.begun + WARM_UP_SECONDS - time.time()) < 0 or self.site.moves() != 1:
            raise AssertionError("the fog was not offloaded before the earlier rows, for good")
        self.run(left)

    def busiest_second(self) -> int:
        times = [at for at, _ in self.samples]
        # Samples are a tick apart, give or take, so a second is the nearest whole number of them.
        ends = (bisect_right(times, at + 1 + 0.5 / RATE) - 1 for at in times)
        return max(self.samples[end][1] - self.samples[n][1] for n, end in enumerate(ends))

    def check_results(self) -> None:
        hour = [reading for reading in self.sent if reading.time < self.hour_end]
        alarms = readings.copies([reading for reading in self.sent if reading.value > LIMIT])
        for name, expected in (("means", readings.means(hour, HOUR)), ("alarms", alarms)):
            path = self.site.out / f"{name}.csv"
            wait_for(f"{name} are right", partial(readings.has_all, path, expected))


def nothing(_: Plant) -> None:
    pass


def stall(plant: Plant) -> None:
    cloud = plant.site.nodes["cloud"].child
    cloud.send_signal(signal.SIGSTOP)
    # A link with nothing in flight would not notice.
    plant.send(2 * LIMIT)
    plant.run(7)
    cloud.send_signal(signal.SIGCONT)


def submit(plant: Plant) -> None:
    plant.site.submit(NEXT_JOB)


def outage(rows: int, plant: Plant) -> None:
    with plant.site.link.outage():
        plant.run(15, alarms=rows // (15 * RATE))


# Its name, what happens, and whether that must reset the link.
Event = tuple[str, Callable[[Plant], None], bool]

SITES: dict[tuple[str, ...], list[Event]] = {
    (): [
        ("Nothing happens", nothing, False),
        ("The cloud stalls for 7 s, with a row in flight", stall, True),
        ("A `submit` adds a query", submit, False),
        ("The hour ends: one flush", nothing, False),
    ],
    ("--uplink-max=5KB/s",): [
        ("A 15 s outage, 7,500 alarms wait, `--uplink-max 5KB/s`", partial(outage, 7_500), True),
    ],
    ("--uplink-max=1KB/s",): [
        ("A 15 s outage, 150 alarms wait, `--uplink-max 1KB/s`", partial(outage, 150), True),
    ],
}


def measure(plant: Plant, event: Event) -> list[str]:
    (name, cause, must_reset), site = event, plant.site

    def resets() -> int:
        return int(site.fog_status()["counters"]["link_resets"])

    plant.samples.clear()
    begun, before, moves, earlier_resets = time.time(), site.link.count(), site.moves(), resets()
    plant.samples.append((begun, before.up))
    cause(plant)
    plant.run(begun + SECONDS - time.time())
    spent = site.link.count().both - before.both
    if must_reset and resets() == earlier_resets:
        raise AssertionError(f"{name}: the link was not reset")
    is_kept = site.is_offloaded() and site.moves() == moves
    return [name, f"{spent:,}", f"{plant.busiest_second():,}", "Kept" if is_kept else "Changed"]


def run_site(bench: Bench, flags: tuple[str, ...]) -> list[list[str]]:
    events = SITES[flags]
    # Each site's hour ends early in the last stretch, which is an event only if it is listed.
    stretches = len(events) - (events[-1][1] is nothing)
    with MeteredSite(bench) as site:
        plant = Plant(site, flags, WARM_UP_SECONDS + stretches * SECONDS + 10)
        plant.warm_up()
        rows = [measure(plant, event) for event in events]
        plant.run(SECONDS)
        plant.check_results()
        return rows


def table(bench: Bench) -> str:
    with ThreadPoolExecutor(len(SITES)) as pool:
        rows = [row for own in pool.map(lambda flags: run_site(bench, flags), SITES) for row in own]
    headings = [
        f"{RATE} readings a second, offloaded",
        f"Bytes in {SECONDS} s, both ways",
        "Busiest second, upwards",
        "Its cut",
    ]
    return grid(headings, rows)
