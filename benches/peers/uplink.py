"""Bytes on the uplink, with all of their framing, encryption, heartbeats and reports."""

import itertools
import struct
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import zmq
import zstandard

from . import trips
from .bench import Bench, Row
from .process import endpoint, free_port, wait_for
from .site import Site

MONTH = """
SELECT lpep_pickup_datetime AS pickup_time, lpep_dropoff_datetime AS dropoff_time,
       PULocationID AS pickup_zone, DOLocationID AS dropoff_zone,
       passenger_count::INT AS passengers, trip_distance AS distance, fare_amount AS fare,
       tip_amount AS tip, total_amount AS total
FROM '{}' ORDER BY dropoff_time, pickup_time"""

# Seconds, zones and hundredths, each in the `struct` type of its place.
WHOLE = """epoch(pickup_time)::INT, epoch(dropoff_time)::INT, pickup_zone, dropoff_zone,
    coalesce(passengers, 255), (100 * COLUMNS(['distance', 'fare', 'tip', 'total']))::INT"""
TYPES = "iiHHBiiii"

# Cells of 500 m. The city is divided along them, so that none is split between two fogs.
EAST = "CAST(floor((pickup_longitude + 75) / 0.006) AS INT)"
SOUTH = "CAST(floor((41.5 - pickup_latitude) / 0.0045) AS INT)"
CELL_TABLE = """CREATE TABLE trips (
  pickup_time TIMESTAMP, dropoff_time TIMESTAMP, pickup_longitude DOUBLE, pickup_latitude DOUBLE,
  passengers INT, distance DOUBLE, fare DOUBLE, tip DOUBLE, total DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');"""
BY_CELL = f"""SELECT window_start, {EAST} AS east, {SOUTH} AS south, {trips.AGGREGATES} FROM {{}}
WHERE {trips.FILTER} AND east BETWEEN 0 AND 300 AND south BETWEEN 0 AND 300 GROUP BY ALL"""
QUARTER_HOURS = """(
  SELECT time_bucket(INTERVAL 15 MINUTE, tpep_dropoff_datetime) AS window_start, pickup_longitude,
         pickup_latitude, trip_distance AS distance, fare_amount AS fare, tip_amount AS tip,
         total_amount AS total
  FROM read_csv('{}'))"""


def packed_size(batch: Sequence[Sequence[int]]) -> int:
    """By rows or by columns, whichever zstd makes smaller."""
    by_rows = b"".join(struct.pack(f"<{TYPES}", *row) for row in batch)
    columns = zip(TYPES, zip(*batch, strict=True), strict=True)
    by_columns = b"".join(struct.pack(f"<{len(batch)}{kind}", *values) for kind, values in columns)
    return min(len(zstandard.compress(layout)) for layout in (by_rows, by_columns))


def has_rows(site: Site, count: int) -> bool:
    return site.check() and site.call("status")["queries"][0]["rows"] >= count


def raw_trips(bench: Bench, batch_rows: int) -> Row:
    month = trips.connect().sql(MONTH.format(bench.shared / trips.MONTH_FILE))
    expected = bench.work / "month.csv"
    month.to_csv(str(expected))
    lines = [line for (line,) in month.set_alias("trip").select("to_json(trip)").fetchall()]
    whole = month.select(WHOLE).fetchall()
    starts = range(0, len(lines), batch_rows)
    with Site(bench) as site:
        job = f"{trips.TABLE} INSERT INTO copied SELECT * FROM trips;"
        site.cloud(job, "--policy=cloud")
        site.fog(0)
        site.edge(0, source := endpoint(free_port()))
        site.wait_for_status("edges", "edge-0")
        sender = site.connect(zmq.PUSH, "edge-0", source)
        before = site.uplink_bytes()
        for start in starts:
            sender.send_string("\n".join(lines[start : start + batch_rows]))
            # One at a time, or the edge would gather them into larger batches.
            sent = min(start + batch_rows, len(lines))
            wait_for("the batch arrives", partial(has_rows, site, sent), pause=0)
        ours = (site.uplink_bytes() - before) / len(lines)
        copied = site.out / "copied.csv"
        wait_for("all is written", lambda: trips.count(copied) == len(lines))
        trips.check_same(expected, copied)
    theirs = sum(packed_size(whole[start : start + batch_rows]) for start in starts) / len(lines)
    beside = f"Narrow integers under zstd, without framing: {theirs:.3g}"
    return Row(f"Uplink bytes a raw trip, in batches of {batch_rows:,}", f"{ours:.3g}", beside)


def quarters(bench: Bench) -> list[Path]:
    """The real day in four files, by where trips start."""
    connection = trips.connect()
    connection.execute(f"CREATE TABLE day AS FROM read_csv('{bench.shared / trips.DAY_FILE}')")
    paths: list[Path] = []
    for east, south in itertools.product(["<", ">="], repeat=2):
        paths.append(bench.work / f"quarter-{len(paths)}.csv")
        connection.execute(f"""
            COPY (FROM day WHERE {EAST} {east} (SELECT median({EAST}) FROM day)
                             AND {SOUTH} {south} (SELECT median({SOUTH}) FROM day))
            TO '{paths[-1]}'""")
    return paths


def aggregate(bench: Bench) -> Row:
    windows = "TUMBLE(trips, dropoff_time, INTERVAL '15' MINUTE)"
    job, expected = (
        f"{CELL_TABLE} INSERT INTO revenue {BY_CELL.format(windows)}",
        bench.work / "cells.csv",
    )
    batch = BY_CELL.format(QUARTER_HOURS.format(bench.shared / trips.DAY_FILE))
    trips.connect().sql(batch).to_csv(str(expected))
    sources, totals = quarters(bench), {}
    for policy in ("cloud", "fog"):
        with Site(bench, len(sources)) as site:
            site.cloud(job, f"--policy={policy}", f"--expect-edges={len(sources)}")
            for number, source in enumerate(sources):
                site.fog(number)
                site.edge(number, source)
            site.wait_until_done()
            totals[policy] = site.uplink_bytes() / 1000
            trips.check_same(expected, site.out / "revenue.csv")
    beside = f"The empty cut: {totals['cloud']:,.0f} KB"
    measure = "Uplink bytes for a day's revenue by cell, offloaded"
    return Row(measure, f"{totals['fog']:,.0f} KB", beside)


def measure(bench: Bench) -> list[Row]:
    return [raw_trips(bench, 100), raw_trips(bench, 1000), aggregate(bench)]
