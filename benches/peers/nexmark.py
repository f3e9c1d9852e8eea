"""Nexmark from CSV files: `run` beside DuckDB on one thread, and beside a warm Flink."""

import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from . import flink, trips
from .bench import Bench, times
from .process import Process, cpu_seconds_of
from .report import grid

EVENTS, RATE, ROUNDS = 1_000_000, 2_000, 3
QUERIES = range(23)
SOURCES = Path(__file__).parent.parent / "nexmark"

TABLES = {
    "person": "id BIGINT, name VARCHAR, email VARCHAR, card VARCHAR, city VARCHAR, state VARCHAR,"
    " ts TIMESTAMP, extra VARCHAR",
    "auction": "id BIGINT, item VARCHAR, description VARCHAR, initial_bid BIGINT, reserve BIGINT,"
    " ts TIMESTAMP, expires TIMESTAMP, seller BIGINT, category BIGINT, extra VARCHAR",
    "bid": "auction BIGINT, bidder BIGINT, price BIGINT, channel VARCHAR, url VARCHAR,"
    " ts TIMESTAMP, extra VARCHAR",
    "side": "key BIGINT, value VARCHAR",
}
# As the suite runs it.
FLINK_SETTINGS = """SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '2s';
SET 'table.exec.mini-batch.size' = '50000';"""


def columns(table: str) -> dict[str, str]:
    return {name: kind for name, kind in map(str.split, TABLES[table].split(", "))}


def events(bench: Bench, count: int) -> Path:
    """Each table also comes without its header, for Flink."""
    folder = bench.work / f"nexmark-{count}"
    if not folder.exists():
        draft = folder.with_suffix(".new")
        words = [SOURCES / "events.py", str(count), draft, f"--rate={RATE}"]
        subprocess.run([sys.executable, *map(str, words)], check=True)
        for table in TABLES:
            _, rows = (draft / f"{table}.csv").read_bytes().split(b"\n", 1)
            (draft / f"{table}.bare").write_bytes(rows)
        draft.rename(folder)
    return folder


def ours(bench: Bench, folder: Path, query: int) -> float:
    job = SOURCES / f"q{query}.sql"
    read = [table for table in TABLES if f"CREATE TABLE {table} " in job.read_text()]
    inputs = [f"--input={table}={table}.csv" for table in read]
    return cpu_seconds_of([bench.binary, "run", job, *inputs, "--out=out"], folder / "run.log")


def duckdb(folder: Path, query: int) -> float:
    with trips.connect(threads=1) as connection:
        for table in TABLES:
            options = f"header = true, auto_detect = false, columns = {columns(table)}"
            connection.execute(
                f"CREATE VIEW {table} AS FROM read_csv('{folder / table}.csv', {options})"
            )
        select = (SOURCES / f"q{query}.duck.sql").read_text().strip().removesuffix(";")
        before = time.process_time()
        connection.execute(f"COPY ({select}\n) TO '{folder}/answer.csv'")
        return time.process_time() - before


def flink_script(folder: Path, query: int) -> Path:
    """Its results are discarded, since no sink of its wheel takes those that change."""
    statements = [FLINK_SETTINGS]
    for table in TABLES:
        kinds = {"VARCHAR": "STRING", "TIMESTAMP": "TIMESTAMP(3)"}
        parts = [f"`{name}` {kinds.get(kind, kind)}" for name, kind in columns(table).items()]
        parts += ["WATERMARK FOR ts AS ts - INTERVAL '4' SECOND"] * (table != "side")
        options = f"'connector' = 'filesystem', 'format' = 'csv', 'path' = '{folder / table}.bare'"
        statements.append(f"CREATE TABLE {table} ({', '.join(parts)}) WITH ({options});")
    select = (SOURCES / f"q{query}.flink.sql").read_text()
    statements.append(f"CREATE TABLE q WITH ('connector' = 'blackhole') AS\n{select}")
    (path := folder / f"q{query}.flink.sql").write_text("\n\n".join(statements))
    return path


def warm_flink(bench: Bench, small: Path, large: Path) -> dict[int, float]:
    """For each query that it runs, what `large` costs more than `small`, after a first `large`."""
    queries = [query for query in QUERIES if (SOURCES / f"q{query}.flink.sql").exists()]
    scripts = [flink_script(own, query) for query in queries for own in (large, small, large)]
    with Process(flink.command(bench, "Timed", *scripts), bench.work / "flink.log") as process:
        process.wait()
    seconds = [float(own) for own in re.findall(r"(?m)^seconds (.*)", process.log.read_text())]
    pairs = zip(queries, seconds[1::3], seconds[2::3], strict=True)
    return {query: more - less for query, less, more in pairs}


def table(bench: Bench) -> str:
    count = bench.scaled(EVENTS)
    small, large = events(bench, count // 100), events(bench, count)
    warm = warm_flink(bench, small, large)
    lines, over_duckdb, over_flink = [], [], []
    for query in QUERIES:
        rounds = [(ours(bench, large, query), duckdb(large, query)) for _ in range(ROUNDS)]
        own, theirs = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
        # The others file their rows in folders, or go by the time of arrival.
        if query not in (10, 12):
            trips.check_same(large / "answer.csv", large / f"out/q{query}.csv")
        over_duckdb.append(theirs / own)
        over_flink += [warm[query] / own] if query in warm else []
        beside = times(over_flink[-1]) if query in warm else ""
        lines.append([f"q{query}", f"{own:.3g} s", times(over_duckdb[-1]), beside])
    means = (times(statistics.geometric_mean(own)) for own in (over_duckdb, over_flink))
    headings = ["Query", f"CPU for {count:,} events", "DuckDB's over ours", "Flink's over ours"]
    return grid(headings, [*lines, ["**Geometric mean**", "", *means]])
