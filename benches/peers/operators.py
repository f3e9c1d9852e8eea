"""What each kind of query costs in `run`, and how that grows with ten times the rows and keys."""

import csv
import statistics
import time
from pathlib import Path

import duckdb

from .bench import Bench, times
from .process import cpu_seconds_of

ROWS, ROWS_A_KEY, REPEATS = 200_000, 10, 3

COLUMNS = "(ts TIMESTAMP, key BIGINT, name VARCHAR, x DOUBLE)"
TABLES = "".join(f"CREATE TABLE {name} {COLUMNS} WITH (event_time = 'ts');" for name in "ab")
# Ten rows a second. Each key is in use for some minutes, as an auction or a trip is.
ROWS_OF = """SELECT TIMESTAMP '2025-01-01' + to_milliseconds(n * 100) AS ts,
    (n // {each} + hash(n, {seed}) % 100)::BIGINT AS key, 'name ' || key AS name,
    (hash(n + 1, {seed}) % 100000) / 100 AS x FROM range({rows}) AS numbers(n)"""

PAIRS = "SELECT a.key, a.x, b.x AS y FROM a"
PLACE = "row_number() OVER (PARTITION BY key ORDER BY x DESC, ts)"
QUERIES = {
    "`GROUP BY` with no window": "SELECT name, count(*) AS n, avg(x) AS mean FROM a GROUP BY name",
    "Median and distinct count": "SELECT key, median(x) AS m, count(DISTINCT x) AS n FROM a"
    " GROUP BY key",
    "`DISTINCT`": "SELECT DISTINCT key, x > 500 AS high FROM a",
    "The latest row of each key": "SELECT DISTINCT ON (key) * FROM a ORDER BY key, ts DESC",
    "The top three of each key": f"SELECT * FROM a QUALIFY {PLACE} <= 3",
    "`ORDER BY` with `LIMIT`": "SELECT * FROM a ORDER BY x DESC, ts LIMIT 100",
    "A join with no range of time": f"{PAIRS} JOIN b ON a.key = b.key AND a.x < b.x - 900",
    "The same as a left join": f"{PAIRS} LEFT JOIN b ON a.key = b.key AND a.x < b.x - 900",
    "A join on a range of time": f"{PAIRS} JOIN b ON a.key = b.key"
    " AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 10 SECOND",
    "`ASOF JOIN`": f"{PAIRS} ASOF JOIN b USING (key, ts)",
    "`GROUP BY time_bucket`": "SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS minute, key,"
    " first(x ORDER BY ts) AS x FROM a GROUP BY ALL",
}


def write_inputs(folder: Path, rows: int) -> None:
    folder.mkdir(exist_ok=True)
    for seed, name in enumerate("ab"):
        select = ROWS_OF.format(rows=rows, each=ROWS_A_KEY, seed=seed)
        duckdb.sql(f"COPY ({select}) TO '{folder / name}.csv'")


def ours(bench: Bench, folder: Path, query: str) -> float:
    (folder / "job.sql").write_text(f"{TABLES} INSERT INTO q {query}")
    inputs = [f"--input={name}={name}.csv" for name in "ab" if name == "a" or " b " in query]
    command = [str(bench.binary), "run", "job.sql", *inputs, "--out=out"]
    return statistics.median(cpu_seconds_of(command, folder / "run.log") for _ in range(REPEATS))


def theirs(folder: Path, query: str) -> float:
    """Also checks that both gave as many rows."""
    db = duckdb.connect(config={"threads": 1})
    for name in "ab":
        db.execute(f"CREATE VIEW {name} AS FROM '{folder / name}.csv'")
    start = time.process_time()
    count = db.execute(f"COPY ({query}) TO '{folder}/duckdb.csv'").fetchall()[0][0]
    seconds = time.process_time() - start
    with (folder / "out/q.csv").open() as results:
        if sum(1 for _ in csv.reader(results)) != count + 1:
            raise RuntimeError(f"the answers to {query} differ")
    return seconds


def table(bench: Bench) -> str:
    rows = bench.scaled(ROWS)
    small, large = bench.work / "operators-small", bench.work / "operators-large"
    write_inputs(small, rows)
    write_inputs(large, 10 * rows)
    lines = [
        f"| Query | CPU for {10 * rows:,} rows | Against {rows:,} | DuckDB's CPU over ours |",
        "|---|---|---|---|",
    ]
    for name, query in QUERIES.items():
        few, many = ours(bench, small, query), ours(bench, large, query)
        ratios = times(many / few), times(theirs(large, query) / many)
        lines.append(f"| {name} | {many:.2f} s | {' | '.join(ratios)} |")
    return "\n".join(lines) + "\n"
