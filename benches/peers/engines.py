"""Rows per CPU-second: `run` and three tiers, beside DuckDB and Flink."""

import shutil
import statistics
from pathlib import Path

from . import flink, trips
from .bench import Bench, Row, compared
from .process import cpu_seconds_of
from .site import Site

SHORT_DAYS, MORE_DAYS = 13, 38
RUNS = 3

FLINK_JOB = f"""
CREATE TABLE trips (
  {trips.DECLARED.replace("TIMESTAMP", "TIMESTAMP(0)")},
  WATERMARK FOR dropoff_time AS dropoff_time - INTERVAL '1' MINUTE
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{{source}}');

CREATE TABLE revenue (
  window_start TIMESTAMP(0), pickup_zone INT, trips BIGINT, revenue DOUBLE, tip DOUBLE,
  longest DOUBLE
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{{out}}');

INSERT INTO revenue SELECT window_start, pickup_zone, {trips.AGGREGATES}
FROM TUMBLE(TABLE trips, DESCRIPTOR(dropoff_time), INTERVAL '15' MINUTE) WHERE {trips.FILTER}
GROUP BY window_start, window_end, pickup_zone;
"""


def run_command(bench: Bench, source: Path) -> list[str | Path]:
    """It writes `out/revenue.csv` in the work folder."""
    (bench.work / "job.sql").write_text(trips.TABLE + trips.REVENUE)
    return [bench.binary, "run", "job.sql", f"--input=trips={source}", "--out=out"]


def three_tiers(bench: Bench, source: Path, answer: Path) -> float:
    with Site(bench) as site:
        site.cloud(trips.TABLE + trips.REVENUE)
        site.fog(0)
        site.edge(0, source)
        site.wait_until_done()
        seconds = sum(node.cpu_seconds() for node in site.nodes.values())
        trips.check_same(answer, site.out / "revenue.csv")
        return seconds


def flink_seconds(bench: Bench, days: int) -> float:
    out, job = bench.work / "flink-out", bench.work / "flink.sql"
    shutil.rmtree(out, ignore_errors=True)
    job.write_text(FLINK_JOB.format(source=trips.tiled(bench, days, header=False), out=out))
    seconds = cpu_seconds_of(flink.command(bench, "RunSql", job, "1"), bench.work / "flink.log")
    trips.duckdb_revenue(trips.tiled(bench, days), answer := bench.work / "flink-answer.csv")
    trips.check_same(answer, out / "part-*", header=False)
    return seconds


def measure(bench: Bench) -> list[Row]:
    short_days = bench.scaled(SHORT_DAYS)
    long_days = short_days + bench.scaled(MORE_DAYS)
    source, answer = trips.tiled(bench, short_days), bench.work / "answer.csv"
    rows = trips.count(source)

    # Start-up and compilation cost both runs the same, so the difference is Flink at its warmest.
    short = flink_seconds(bench, short_days)
    warm = rows * (long_days / short_days - 1) / (flink_seconds(bench, long_days) - short)

    # They take turns, so that a busy spell on the machine hits all alike.
    rounds = [
        (
            trips.duckdb_revenue(source, answer),
            cpu_seconds_of(run_command(bench, source), bench.work / "run.log"),
            three_tiers(bench, source, answer),
        )
        for _ in range(RUNS)
    ]
    trips.check_same(answer, bench.work / "out/revenue.csv")
    duck, run, tiers = (rows / statistics.median(times) for times in zip(*rounds, strict=True))
    mixed = trips.shuffled(source)
    duck_mixed = rows / trips.duckdb_revenue(mixed, answer)
    run_mixed = rows / cpu_seconds_of(run_command(bench, mixed), bench.work / "run.log")
    trips.check_same(answer, bench.work / "out/revenue.csv")
    return [
        compared("`run`, rows per CPU-second", run, "DuckDB", duck),
        compared("`run`, rows per CPU-second", run, "Flink", warm),
        compared("Three tiers, rows per CPU-second", tiers, "Flink", warm),
        compared("`run` on the rows shuffled", run_mixed, "DuckDB", duck_mixed),
    ]
