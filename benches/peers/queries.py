"""What each kind of query costs in `run`, beside DuckDB and ClickHouse, each on one thread."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

from . import trips
from .bench import Bench, Row, times
from .cases import CASES, KEYED_COLUMNS, KEYED_ROWS, SUMS, TEXTS, TRIP_COLUMNS, Case
from .process import Usage, usage_of
from .report import grid

ROWS, DAYS, ROUNDS = 1_500_000, 5, 3

# Prints the CPU time of the query's second run.
CLICKHOUSE = """
import sys, time
from chdb.session import Session
session = Session()
session.query("SET max_threads = 1, input_format_parallel_parsing = 0, "
              "output_format_parallel_formatting = 0, engine_file_truncate_on_insert = 1")
for _ in range(2):
    before = time.process_time()
    session.query(sys.argv[1])
print(time.process_time() - before)
"""
FORMATS = {".csv": "CSVWithNames", ".jsonl": "JSONEachRow", ".parquet": "Parquet"}
KINDS = {"TIMESTAMP": "DateTime('UTC')", "INT": "Int32", "DOUBLE": "Float64", "VARCHAR": "String"}


def inputs(bench: Bench, rows: int) -> Path:
    folder = bench.work / f"queries-{rows}"
    if folder.exists():
        return folder
    (draft := folder.with_suffix(".new")).mkdir(exist_ok=True)
    with trips.connect() as connection:
        source = trips.read(trips.tiled(bench, DAYS))
        connection.execute(f"CREATE TABLE trips AS SELECT *, {TEXTS} FROM {source} LIMIT {rows}")
        for name in {case.trips for case in CASES} - {""}:
            order = "ORDER BY hash(trips)" if name.startswith("shuffled") else ""
            connection.execute(f"COPY (FROM trips {order}) TO '{draft / name}'")
        for seed, name in enumerate("ab"):
            select = KEYED_ROWS.format(rows=rows, seed=seed)
            connection.execute(f"COPY ({select}) TO '{draft / name}.csv'")
    return draft.rename(folder)


def tables(case: Case) -> dict[str, tuple[str, dict[str, str], str]]:
    """Each one's file, columns and event time."""
    if case.trips:
        return {"trips": (case.trips, TRIP_COLUMNS, "dropoff_time")}
    names = "ab" if " JOIN b " in case.query else "a"
    return {name: (f"{name}.csv", KEYED_COLUMNS, "ts") for name in names}


def run(bench: Bench, folder: Path, case: Case) -> Usage:
    job, command = "", [str(bench.binary), "run", "job.sql", "--out=out"]
    for name, (file, columns, event_time) in tables(case).items():
        declared = ", ".join(" ".join(column) for column in columns.items())
        job += f"CREATE TABLE {name} ({declared}) WITH (event_time = '{event_time}');\n"
        command.append(f"--input={name}={file}")
    (folder / "job.sql").write_text(f"{job}INSERT INTO q {case.query}")
    return usage_of(command, folder / "run.log")


def ours(bench: Bench, folder: Path, case: Case) -> float:
    return run(bench, folder, case).cpu_seconds


def duckdb(folder: Path, case: Case) -> float:
    """It is told the types, and only its query is timed."""
    with trips.connect(threads=1) as connection:
        for name, (file, columns, _) in tables(case).items():
            path = folder / file
            told = f"header = true, auto_detect = false, columns = {columns}"
            read = {
                ".csv": f"read_csv('{path}', {told})",
                ".jsonl": f"read_ndjson('{path}', columns = {columns})",
                ".parquet": f"read_parquet('{path}')",
            }[path.suffix]
            connection.execute(f"CREATE VIEW {name} AS FROM {read}")
        before = time.process_time()
        connection.execute(f"COPY ({case.batch or case.query}) TO '{folder}/answer.csv'")
        return time.process_time() - before


def clickhouse(folder: Path, case: Case) -> float:
    """The sums, whose types it is told unless the file has them."""
    path = folder / case.trips
    columns = ", ".join(f"{name} {KINDS[kind]}" for name, kind in TRIP_COLUMNS.items())
    structure = "" if path.suffix == ".parquet" else f", $${columns}$$"
    aggregates = trips.AGGREGATES.replace("AS tip", "AS mean_tip")
    query = f"""
        INSERT INTO FUNCTION file('{folder}/clickhouse.csv', CSVWithNames)
        SELECT toStartOfFifteenMinutes(dropoff_time, 'UTC') AS window_start, pickup_zone,
               {aggregates}
        FROM file('{path}', {FORMATS[path.suffix]}{structure}) WHERE {trips.FILTER} GROUP BY ALL"""
    return float(subprocess.check_output([sys.executable, "-c", CLICKHOUSE, query], cwd=folder))


def medians(rounds: list[tuple[float, ...]]) -> list[float]:
    return [statistics.median(own) for own in zip(*rounds, strict=True)]


def table(bench: Bench) -> str:
    rows = bench.scaled(ROWS)
    small, large = inputs(bench, rows // 10), inputs(bench, rows)
    lines, ratios = [], []
    for case in CASES:
        # They take turns, so that a busy spell on the machine hits all alike.
        few, many, theirs = medians(
            [
                (ours(bench, small, case), ours(bench, large, case), duckdb(large, case))
                for _ in range(ROUNDS)
            ]
        )
        trips.check_same(large / "answer.csv", large / "out/q.csv")
        ratios.append(theirs / many)
        lines.append([case.name, f"{many:.3g} s", times(many / few), times(theirs / many)])
    lines.append(["**Median**", "", "", times(statistics.median(ratios))])
    headings = ["Query", f"CPU for {rows:,} rows", f"Against {rows // 10:,}", "DuckDB's over ours"]
    return grid(headings, lines)


def beside_clickhouse(bench: Bench) -> list[Row]:
    folder, rows = inputs(bench, bench.scaled(ROWS)), []
    for case in SUMS:
        rounds = [(ours(bench, folder, case), clickhouse(folder, case)) for _ in range(ROUNDS)]
        own, theirs = medians([*rounds])
        trips.check_same(folder / "out/q.csv", folder / "clickhouse.csv")
        rows.append(
            Row(case.name, f"{own:.3g} s", f"ClickHouse: {theirs:.3g} s", times(theirs / own))
        )
    return rows
