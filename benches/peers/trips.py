"""The real trips that the measures share, their job, and DuckDB's answer to it."""

import time
from pathlib import Path

import duckdb

from .bench import Bench

DAY_FILE = "data/yellow_2015-12-01_day.csv.gz"
MONTH_FILE = "data/green_tripdata_2025-03.parquet"

COLUMNS = {
    "pickup_time": "TIMESTAMP",
    "dropoff_time": "TIMESTAMP",
    "pickup_zone": "INT",
    "dropoff_zone": "INT",
    "passengers": "INT",
    "distance": "DOUBLE",
    "fare": "DOUBLE",
    "tip": "DOUBLE",
    "total": "DOUBLE",
}
DECLARED = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())
TABLE = f"""
CREATE TABLE trips ({DECLARED}) WITH (event_time = 'dropoff_time', max_delay = '1 minute');"""

# The same words in all three dialects.
AGGREGATES = "count(*) AS trips, sum(total) AS revenue, avg(tip) AS tip, max(distance) AS longest"
FILTER = "fare > 0 AND distance > 0"

REVENUE = f"""
INSERT INTO revenue SELECT window_start, pickup_zone, {AGGREGATES}
FROM TUMBLE(trips, dropoff_time, INTERVAL '15' MINUTE) WHERE {FILTER}
GROUP BY window_start, pickup_zone;"""


def connect(threads: int | None = None) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"threads": threads} if threads else {})
    connection.execute("SET enable_progress_bar = false")
    # It takes any CSV file whose types it is told to be tiny, and would join that in a nested loop.
    connection.execute("SET asof_loop_join_threshold = 0")
    return connection


def zone(end: str) -> str:
    """The day has coordinates, not zones. Cells of about 2 km are about as many as the zones."""
    east = f"least(greatest(floor(({end}_longitude + 74.25) / 0.025), 0), 23)"
    north = f"least(greatest(floor(({end}_latitude - 40.5) / 0.02), 0), 23)"
    return f"CAST({east} * 24 + {north} AS INT)"


def tiled(bench: Bench, days: int, header: bool = True) -> Path:
    """A CSV file of the real day, repeated with shifted dates, in dropoff order."""
    path = bench.work / f"trips-{days}{'' if header else '-bare'}.csv"
    if not path.exists():
        draft = path.with_suffix(".new")
        connect().execute(f"""
            COPY (
              SELECT tpep_pickup_datetime + to_days(day::INT) AS pickup_time,
                     tpep_dropoff_datetime + to_days(day::INT) AS dropoff_time,
                     {zone("pickup")} AS pickup_zone, {zone("dropoff")} AS dropoff_zone,
                     passenger_count AS passengers, trip_distance AS distance,
                     fare_amount AS fare, tip_amount AS tip, total_amount AS total
              FROM read_csv('{bench.shared / DAY_FILE}'), range({days}) AS days(day)
              ORDER BY dropoff_time, pickup_time, total
            ) TO '{draft}' (FORMAT csv, HEADER {header})""")
        draft.rename(path)
    return path


def read(path: Path) -> str:
    """DuckDB at its best: it is told the types."""
    return f"read_csv('{path}', header = true, auto_detect = false, columns = {COLUMNS})"


def rewritten(trips: Path, name: str, select: str) -> Path:
    """Another file, from a query over `trips`."""
    path = trips.with_stem(f"{trips.stem}-{name}")
    connect().execute(f"COPY (WITH trips AS (FROM {read(trips)}) {select}) TO '{path}'")
    return path


def shuffled(trips: Path) -> Path:
    return rewritten(trips, "shuffled", "FROM trips ORDER BY hash(trips)")


def count(path: Path) -> int:
    with path.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b"")) - 1


def duckdb_revenue(trips: Path, answer: Path) -> float:
    """On one thread. Gives the CPU seconds of the query alone, without start-up."""
    with connect(threads=1) as connection:
        before = time.process_time()
        connection.execute(f"""
            COPY (
              SELECT time_bucket(INTERVAL 15 MINUTE, dropoff_time) AS window_start, pickup_zone,
                     {AGGREGATES}
              FROM {read(trips)} WHERE {FILTER} GROUP BY ALL
            ) TO '{answer}'""")
        return time.process_time() - before


def check_same(expected: Path, actual: Path, header: bool = True) -> None:
    """In any order, with doubles within 1e-9. The columns before the first double must sort."""
    with connect() as connection:
        table = connection.sql(f"FROM read_csv('{expected}', sample_size = -1)")
        kinds = {name: str(kind) for name, kind in zip(table.columns, table.types, strict=True)}

        def numbered(path: Path, header: bool) -> str:
            rows = f"read_csv('{path}', header = {header}, auto_detect = false, columns = {kinds})"
            return f"(SELECT * FROM {rows} ORDER BY ALL)"

        def differs(name: str, kind: str) -> str:
            a, b = f'a."{name}"', f'b."{name}"'
            far, exact = (
                f"abs({a} - {b}) > 1e-9 * greatest(abs({a}), 1)",
                f"{a} IS DISTINCT FROM {b}",
            )
            return f"coalesce({far}, {exact})" if kind == "DOUBLE" else exact

        wrong = (
            connection.sql(f"""
            FROM {numbered(expected, True)} AS a POSITIONAL JOIN {numbered(actual, header)} AS b
            WHERE {" OR ".join(differs(*column) for column in kinds.items())}""")
            .limit(1)
            .fetchall()
        )
    if wrong or count(expected) == 0:
        raise AssertionError(f"{actual} differs from {expected}, first in {wrong}")


def check_closed_windows(trips: Path, actual: Path) -> None:
    """For a stream that has stopped part of the way through `trips`."""
    whole, closed = actual.with_name("whole.csv"), actual.with_name("closed.csv")
    duckdb_revenue(trips, whole)
    last = f"SELECT max(window_start) FROM read_csv('{actual}')"
    connect().execute(f"COPY (FROM '{whole}' WHERE window_start <= ({last})) TO '{closed}'")
    check_same(closed, actual)
