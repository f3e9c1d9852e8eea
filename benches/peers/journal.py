"""What the journal and its repairs cost."""

import datetime as dt
import json
import time
from collections.abc import Iterable
from pathlib import Path

import zmq

from . import trips
from .bench import Bench, Row, times
from .process import endpoint, free_port, wait_for
from .site import Site

GROUPS = 1_000_000
STEADY_SECONDS = 60
FIRST_DAY = "2024-01-01"
TABLE = "CREATE TABLE trips (ts TIMESTAMP, k BIGINT, x DOUBLE) WITH (event_time = 'ts');"


def totals(window: str, length: str, key: str = "k") -> str:
    return f"""{TABLE} INSERT INTO totals SELECT window_end, {key} AS key, count(*) AS n, sum(x)
        FROM {window}(trips, ts, INTERVAL {length}) GROUP BY ALL;"""


def readings(bench: Bench, name: str, hours: int, hourly: int, first_key: int = 0) -> Path:
    """`hourly` keys, each once an hour, and then one row that closes the last hour."""
    path = bench.work / f"readings-{name}.parquet"
    time_of = f"TIMESTAMP '{FIRST_DAY}' + to_microseconds(range * 3600000000 // {hourly})"
    select = f"SELECT {time_of} AS ts, {first_key} + range % {hourly} AS k, range % 97 / 4 AS x"
    trips.connect().sql(f"COPY ({select} FROM range({hours * hourly + 1})) TO '{path}'")
    return path


def send(socket: zmq.Socket[bytes], at: dt.datetime, keys: Iterable[int]) -> None:
    rows = (json.dumps({"ts": at.isoformat(" "), "k": key, "x": 1.5}) for key in keys)
    socket.send("\n".join(rows).encode())


def live_edge(site: Site, number: int) -> zmq.Socket[bytes]:
    site.fog(number)
    site.edge(number, port := endpoint(free_port()))
    site.wait_for_status("edges", f"edge-{number}")
    return site.connect(zmq.PUSH, f"edge-{number}", port)


def steady(bench: Bench, window: str) -> list[Row]:
    """Many open groups and few rows. The second query makes every second's checkpoint needed."""
    groups, seconds = bench.scaled(GROUPS), bench.scaled(STEADY_SECONDS)
    with Site(bench) as site:
        job = totals(window, "30 DAY") + "INSERT INTO marks SELECT k FROM trips WHERE k < 0;"
        cloud, socket = site.cloud(job), live_edge(site, 0)

        def now() -> dt.datetime:
            return dt.datetime.now(dt.UTC).replace(tzinfo=None)

        for first in range(0, groups, 5000):
            send(socket, now(), range(first, first + 5000))
        send(socket, now(), [-1])
        wait_for("all have come", lambda: "-1" in (site.out / "marks.csv").read_text())
        time.sleep(5)
        cpu, written, start = cloud.cpu_seconds(), cloud.written_bytes(), time.monotonic()
        for row in range(10 * seconds):
            time.sleep(max(0, start + row / 10 - time.monotonic()))
            send(socket, now(), [row * 7919 % groups])
        hourly = (cloud.written_bytes() - written) * 3600 / seconds / 1e6
        share = (cloud.cpu_seconds() - cpu) / seconds
        note = f"{site.call('status')['state_bytes'] / 1e6:.0f} MB of state"
    return [
        Row(
            f"Writes with a million open groups, `{window}`", f"{hourly:.0f} MB an hour", note=note
        ),
        Row(f"CPU with a million open groups, `{window}`", f"{100 * share:.2g}% of a core"),
    ]


def late_row(bench: Bench, job: str, hours: int, hourly: int) -> tuple[float, float]:
    """The seconds until a row for the last hour shows in the file, and the cloud's CPU for that."""
    with Site(bench, fogs=2) as site:
        cloud = site.cloud(job)
        site.fog(0)
        site.edge(0, readings(bench, "history", hours, hourly))
        site.wait_until_done()
        socket = live_edge(site, 1)
        costs: list[tuple[float, float]] = []
        at = dt.datetime.fromisoformat(FIRST_DAY) + dt.timedelta(hours=hours - 1, seconds=1)
        for _ in range(3):
            time.sleep(4)
            cpu, start = cloud.cpu_seconds(), time.monotonic()
            send(socket, at, [0])
            wait_for("it shows", lambda: corrections(site) > len(costs), pause=0.1)
            costs.append((time.monotonic() - start, cloud.cpu_seconds() - cpu))
    return max(seconds for seconds, _ in costs), min(cpu for _, cpu in costs)


def corrections(site: Site) -> int:
    return int(site.call("status")["queries"][0]["corrections"])


def late_rows(bench: Bench) -> list[Row]:
    rows = []
    for name, job in [
        ("a million groups", totals("TUMBLE", "1 HOUR")),
        ("a million rows of sessions", totals("SESSION", "1 MINUTE", "k % 1000")),
    ]:
        seconds, _ = late_row(bench, job, 1, bench.scaled(GROUPS))
        rows.append(Row(f"A late row shows among {name}", f"{seconds:.2g} s"))
    hourly = bench.scaled(20_000)
    day, month = (late_row(bench, totals("TUMBLE", "1 HOUR"), 24 * n, hourly)[1] for n in (1, 30))
    measure = "CPU to correct the last hour, after a day and a month"
    return [
        *rows,
        Row(measure, f"{day * 1000:.0f} and {month * 1000:.0f} ms", "", times(month / day)),
    ]


def catching_up(bench: Bench, max_wait: str) -> tuple[float, float]:
    """One site's day comes after another's. Gives the state in between, and the cloud's peak."""
    hourly = bench.scaled(100_000)
    with Site(bench, fogs=2) as site:
        cloud = site.cloud(totals("TUMBLE", "1 HOUR"), "--expect-edges=2", f"--max-wait={max_wait}")
        site.fog(0)
        site.fog(1)
        site.edge(0, readings(bench, "present", 24, hourly)).wait()
        state = site.call("status")["state_bytes"] / 1e6
        site.edge(1, readings(bench, "absent", 24, hourly, first_key=hourly // 2))
        site.wait_until_done()
        total = trips.connect().sql(f"SELECT sum(n) FROM '{site.out / 'totals.csv'}'").fetchall()
        if total != [(2 * (24 * hourly + 1),)]:
            raise AssertionError(f"the windows have {total} rows")
        return state, cloud.peak_megabytes()


def measure(bench: Bench) -> list[Row]:
    state, waited = catching_up(bench, "forever")
    _, corrected = catching_up(bench, "0s")
    peaks = [
        Row(f"Peak memory when a site's day {how}", f"{peak:.0f} MB", "", times(peak / state), note)
        for how, peak in [("was waited for", waited), ("comes late", corrected)]
        for note in [f"Against the day's {state:.0f} MB of state"]
    ]
    return [*steady(bench, "TUMBLE"), *steady(bench, "SESSION"), *late_rows(bench), *peaks]
