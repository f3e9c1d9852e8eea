"""Compares `fogline run` with single-threaded DuckDB, in rows per CPU-second.

Both read the real day of yellow trips, repeated with shifted dates, run the same two queries and
write CSV. Their answers must agree. `make bench-run` builds the binary and runs this.
"""

import argparse
import datetime
import gzip
import itertools
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

DAY_FILE = "data/yellow_2015-12-01_day.csv.gz"
JOB_FILE = "cases/cell_revenue.sql"
QUERIES = ("revenue", "expensive")

# The job in DuckDB's terms, at its best: types are given, and the file is scanned once.
DUCKDB_JOB = """
CREATE TEMP TABLE paid AS
SELECT tpep_dropoff_datetime AS dropoff_time, trip_distance AS distance,
       tip_amount AS tip, total_amount AS total,
       CAST(floor((pickup_longitude + 74.916578) / 0.005986) AS INT) + 1 AS east,
       CAST(floor((41.477182778 - pickup_latitude) / 0.004491556) AS INT) + 1 AS south
FROM read_csv('{trips}', header = true, auto_detect = false, columns = {columns})
WHERE fare_amount > 0 AND trip_distance > 0;

COPY (
  SELECT time_bucket(INTERVAL 15 MINUTE, dropoff_time) AS window_start, east, south,
         count(*) AS trips, sum(total) AS revenue, avg(tip) AS mean_tip, max(distance) AS longest
  FROM paid
  WHERE east BETWEEN 1 AND 300 AND south BETWEEN 1 AND 300
  GROUP BY ALL
) TO '{out}/revenue.csv';

COPY (SELECT dropoff_time, distance, total FROM paid WHERE total > 200) TO '{out}/expensive.csv';
"""


def repeat_day(day_file: Path, days: list[int], target: Path) -> int:
    """Writes the day once for each shift in `days`, and returns the number of rows."""
    header, rows = gzip.decompress(day_file.read_bytes()).split(b"\n", 1)
    first = datetime.date(2015, 12, 1)
    with target.open("wb") as file:
        file.write(header + b"\n")
        for shift in days:
            shifted = rows
            # Latest first, so that no date is shifted twice.
            for offset in (1, 0, -1):
                old, new = (first + datetime.timedelta(offset + by) for by in (0, shift))
                shifted = shifted.replace(f",{old} ".encode(), f",{new} ".encode())
            file.write(shifted)
    return rows.count(b"\n") * len(days)


def run_fogline(binary: Path, job: Path, trips: Path, out: Path) -> float:
    """The CPU seconds of the whole process, start-up included."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [str(binary), "run", str(job), "--input", f"trips={trips}", "--out", str(out)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    if outcome.returncode != 0:
        sys.exit(outcome.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def run_duckdb(trips: Path, out: Path) -> float:
    """The CPU seconds of the queries alone, without start-up."""
    with trips.open() as file:
        names = file.readline().strip().split(",")
    types = {"datetime": "TIMESTAMP", "flag": "VARCHAR"}
    columns = {name: types.get(name.split("_")[-1], "DOUBLE") for name in names}
    out.mkdir(exist_ok=True)
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false")
        before = time.process_time()
        connection.execute(DUCKDB_JOB.format(trips=trips, columns=columns, out=out))
        return time.process_time() - before


def sorted_rows(path: Path) -> list[tuple[str, list[float]]]:
    lines = (line.split(",") for line in path.read_text().splitlines()[1:])
    return sorted((time, [float(number) for number in numbers]) for time, *numbers in lines)


def check_same(ours: Path, theirs: Path) -> None:
    for a, b in itertools.zip_longest(sorted_rows(ours), sorted_rows(theirs)):
        same = a and b and a[0] == b[0]
        if not same or not all(math.isclose(x, y) for x, y in zip(a[1], b[1], strict=True)):
            sys.exit(f"{ours.name}: fogline has {a} where DuckDB has {b}")


def medians(contenders: list[Callable[[], float]], runs: int) -> list[float]:
    """Takes turns, so that a busy spell on the machine hits all alike."""
    rounds = [[contender() for contender in contenders] for _ in range(runs)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def compare(args: argparse.Namespace, label: str, days: list[int], work: Path) -> None:
    trips, ours, theirs = work / "trips.csv", work / "fogline", work / "duckdb"
    rows = repeat_day(args.shared / DAY_FILE, days, trips)
    fogline, duck = medians(
        [
            lambda: run_fogline(args.binary, args.shared / JOB_FILE, trips, ours),
            lambda: run_duckdb(trips, theirs),
        ],
        args.runs,
    )
    for query in QUERIES:
        check_same(ours / f"{query}.csv", theirs / f"{query}.csv")
    rates = f"{rows / fogline:,.0f} | {rows / duck:,.0f}"
    print(f"| {label} | {rows:,} | {rates} | {duck / fogline:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default="target/release/fogline")
    parser.add_argument("--shared", type=Path, default=os.getenv("FOGLINE_SHARED", "../shared"))
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    if not (args.shared / DAY_FILE).is_file():
        sys.exit(f"{args.shared / DAY_FILE} is missing; set FOGLINE_SHARED")

    print(f"Rows per CPU-second, median of {args.runs} runs, DuckDB {duckdb.__version__}\n")
    print("| Input | Rows | Fogline | DuckDB | Ratio |\n|---|---|---|---|---|")
    days = list(range(args.days))
    with tempfile.TemporaryDirectory() as work:
        compare(args, "Days in order", days, Path(work))
        compare(args, "Days in reverse", days[::-1], Path(work))
    print("\nThe answers agree.")


if __name__ == "__main__":
    main()
