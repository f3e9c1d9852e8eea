"""A day's bytes for a site whose sensors each speak once a minute."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime

from ..bench import Bench
from ..mosquitto import Send, start_broker
from ..process import PATIENCE_SECONDS, wait_for
from ..report import grid
from . import readings
from .namespaces import CLOUD_ADDRESS, inside
from .readings import Reading
from .site import MQTT_PORT, MeteredSite

SENSORS, MINUTE = 17, 60
# The count covers a whole number of the default keepalive.
WARM_UP_MINUTES, MINUTES = 2, 6


@dataclass(frozen=True)
class Case:
    name: str
    cloud: tuple[str, ...] = ()
    quota: str | None = None
    is_scraped: bool = False
    is_averaged: bool = True


CASES = (
    Case("Averaged by sensor and minute, default flags"),
    Case("The same, scraped by Prometheus", is_scraped=True),
    Case("The same, `--uplink-max 190B/s --hard-cap`", ("--uplink-max=190B/s", "--hard-cap")),
    Case("The same, `--uplink-quota 15MB`", quota="15MB"),
    Case("Every reading forwarded, `SELECT *`", is_averaged=False),
)


class Sensors:
    """Each has its own moment in the minute, which is the same at every site."""

    def __init__(self, send: Send) -> None:
        self.sent: list[Reading] = []
        self._send, self._coming = send, self._schedule(time.time())
        self._next = next(self._coming)

    @staticmethod
    def _schedule(start: float) -> Iterator[Reading]:
        rng, minute = random.Random(1), start // MINUTE * MINUTE
        moments = sorted((rng.uniform(0, MINUTE - 1), sensor) for sensor in range(SENSORS))
        while True:
            for moment, sensor in moments:
                if (due := round(minute + moment + rng.random(), 3)) > start:
                    yield Reading(due, sensor, round(rng.gauss(21, 2), 2))
            minute += MINUTE

    def run(self, seconds: float, watch: Callable[[], object] = lambda: None) -> None:
        end = time.time() + seconds
        while (now := time.time()) < end:
            if now >= self._next.time:
                self._send(self._next.message())
                self.sent.append(self._next)
                self._next = next(self._coming)
            watch()
            time.sleep(max(0, min(self._next.time, end, now + 0.25) - time.time()))


def megabytes_a_day(count: int, seconds: int) -> str:
    return f"{count / seconds * 86_400 / 1e6:.2f}"


def start(site: MeteredSite, case: Case) -> Sensors:
    copy = "INSERT INTO copied SELECT * FROM trips;"
    job = readings.TABLE + (readings.means_query(MINUTE) if case.is_averaged else copy)
    # From today, so that the quota has a whole month to last.
    month = f"--quota-day={datetime.now(UTC).day}", "--data-dir=fog-0/data"
    fog = (f"--uplink-quota={case.quota}", *month) if case.quota else ()
    send = site.start_nodes(job, case.cloud, fog)
    if case.is_scraped:
        site.start_prometheus()
    return Sensors(send)


def fogline(bench: Bench, case: Case) -> list[str]:
    """Fails unless the results for all readings up to the end of the count are right."""
    seconds = bench.scaled(MINUTES) * MINUTE
    with MeteredSite(bench) as site:
        sensors = start(site, case)
        path = site.out / ("means.csv" if case.is_averaged else "copied.csv")
        length = MINUTE if case.is_averaged else 0
        delays: dict[tuple[float, int], float] = {}

        def note_results() -> None:
            site.check()
            for key in readings.read(path):
                delays.setdefault(key, time.time() - key[0] - length)

        def counts() -> tuple[int, int, int]:
            count = site.link.count()
            return count.both, count.up, site.fog_status()["counters"]["billed_bytes"]

        sensors.run(WARM_UP_MINUTES * MINUTE, note_results)
        begun, before = time.time(), counts()
        sensors.run(seconds, note_results)
        both, up, billed = (last - first for first, last in zip(before, counts(), strict=True))
        ended, moves = time.time(), site.moves()
        if case.is_scraped:
            site.check_scrapes(seconds)
        if case.quota and not site.is_offloaded():
            raise AssertionError("the quota did not offload the fog")

        sent = sensors.sent
        expected = readings.means(sent, MINUTE) if case.is_averaged else readings.copies(sent)
        expected = {key: value for key, value in expected.items() if key[0] + length < ended}
        while not readings.has_all(path, expected):
            if time.time() > ended + PATIENCE_SECONDS:
                raise AssertionError(f"{case.name}: results are wrong or missing")
            sensors.run(1, note_results)
        note_results()
        delay = max(delays[key] for key in expected if key[0] + length >= begun)
    rates = megabytes_a_day(both, seconds), f"{up / seconds:.1f}"
    return [case.name, *rates, f"{billed / both - 1:+.1%}", f"{delay:.0f} s", str(moves)]


def bridge(bench: Bench) -> list[str]:
    """Fails unless every reading reaches the far broker."""
    seconds = bench.scaled(MINUTES) * MINUTE
    with MeteredSite(bench) as site:
        with inside(site.link.cloud):
            config = site.folder / "cloud-broker.conf"
            start_broker(site, config, MQTT_PORT, "log_type all", CLOUD_ADDRESS)

        def logged(words: str) -> int:
            return config.with_suffix(".log").read_text().count(words)

        wait_for("the far broker listens", lambda: logged(" running"))
        settings = f"connection cloud\naddress {CLOUD_ADDRESS}:{MQTT_PORT}\ntopic trips out 1"
        sensors = Sensors(site.start_site_broker(settings))
        wait_for("the bridge is up", lambda: logged("Sending CONNACK"))
        sensors.run(WARM_UP_MINUTES * MINUTE)
        before = site.link.count()
        sensors.run(seconds)
        after = site.link.count()
        wait_for("all readings arrive", lambda: logged("'trips', ...") == len(sensors.sent))
    both, up = after.both - before.both, after.up - before.up
    name = "A Mosquitto bridge with every reading, QoS 1, no TLS"
    return [name, megabytes_a_day(both, seconds), f"{up / seconds:.1f}", "", "", ""]


def table(bench: Bench) -> str:
    with ThreadPoolExecutor(len(CASES) + 1) as pool:
        runs = [*(pool.submit(fogline, bench, case) for case in CASES), pool.submit(bridge, bench)]
        rows = [run.result() for run in runs]
    headings = [
        f"{SENSORS} readings a minute",
        "MB a day, both ways",
        "B/s upwards",
        "The fog's own count",
        "Longest delay of a result",
        "Moves",
    ]
    return grid(headings, rows)
