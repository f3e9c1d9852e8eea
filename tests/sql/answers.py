"""Rewrites the expected answers in the given .case files with DuckDB's.

Usage: python tests/sql/answers.py tests/sql/*.case
The format is described in tests/suite/sql/case.rs.
"""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection

TUMBLE = re.compile(r"TUMBLE\((\w+), (\w+), ([^)]+)\)")
BUCKET = r"time_bucket(\3, \2, TIMESTAMP '1970-01-01')"
WINDOWED = rf"(SELECT *, {BUCKET} AS window_start, {BUCKET} + \3 AS window_end FROM \1)"


def declare(db: Connection, job: str) -> None:
    """Makes the job's tables, and a view for each of its queries."""
    job = re.sub(r"\s*WITH \([^)]*\)", "", job)
    job = re.sub(r"INSERT INTO (\w+)", r"CREATE VIEW \1 AS", job)
    db.execute(TUMBLE.sub(WINDOWED, job))


def load(db: Connection, table: str, lines: list[str]) -> None:
    for line in lines:
        cells = [None if cell == "NULL" else cell for cell in line.split("|")]
        db.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(cells))})", cells)


def join(cells: Iterable[str | None]) -> str:
    # The sign of a NaN depends on the processor.
    return "|".join("NULL" if c is None else c.replace("-nan", "nan") for c in cells)


def output(db: Connection, query: str) -> list[str]:
    result = db.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {query}")
    header = join(column[0] for column in result.description)
    return [header, *sorted(join(row) for row in result.fetchall())]


def evaluate(db: Connection, table: str, line: str) -> str:
    if line.startswith("--"):
        return line
    expr = line.split(" => ")[0]
    rows = db.execute(f"SELECT TRY({expr})::VARCHAR FROM {table}").fetchall()
    return f"{expr} => {join(row[0] for row in rows)}"


def rewrite(text: str) -> str:
    db = duckdb.connect()
    job, *sections = text.split("\n==== ")
    declare(db, job)
    parts = [job]
    for section in sections:
        heading, *lines = section.strip("\n").split("\n")
        kind, name = heading.split()
        if kind == "input":
            load(db, name, lines)
        elif kind == "output":
            lines = output(db, name)
        else:
            lines = [evaluate(db, name, line) for line in lines]
        parts.append("\n".join([heading, *lines, ""]))
    return "\n==== ".join(parts)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(rewrite(path.read_text(encoding="utf-8")), encoding="utf-8")
