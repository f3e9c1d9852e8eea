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

# Each window as plain SQL. A session names its key in a comment, as it is needed before grouping.
ROWS = "COLUMNS(lambda c: c NOT IN ('window_start', 'window_end', 'opens', 'instant'))"
LAST = r"time_bucket(\3, \2, TIMESTAMP '1970-01-01')"
WINDOWS = {
    r"TUMBLE\((\w+), (\w+), (INTERVAL \d+ (?:MONTH|YEAR))\)": r"""(
        SELECT *, time_bucket(\3, \2) AS window_start, window_start + \3 AS window_end FROM \1)""",
    r"TUMBLE\((\w+), (\w+), [^),]+, ('[^']+')\)": r"""(
        SELECT *, timezone('UTC', timezone(\3, day)) AS window_start,
               timezone('UTC', timezone(\3, day + INTERVAL 1 DAY)) AS window_end
        FROM (SELECT *, date_trunc('day', timezone(\3, timezone('UTC', \2))) AS day FROM \1))""",
    r"TUMBLE\((\w+), (\w+), ([^)]+)\)": r"HOP(\1, \2, \3, \3)",
    r"HOP\((\w+), (\w+), ([^),]+), ([^)]+)\)": rf"""(
        SELECT {ROWS}, opens AS window_start, opens + \4 AS window_end
        FROM (SELECT *, unnest(generate_series({LAST}, {LAST} - \4, -\3)) AS opens, \2 AS instant
              FROM \1)
        WHERE instant < opens + \4)""",
    r"SESSION\((\w+), (\w+), ([^)]+)\) /\* by ([^*]+) \*/": r"""(
        SELECT *, min(\2) OVER own AS window_start, max(\2) OVER own + \3 AS window_end
        FROM (SELECT *, count_if(opens) OVER (PARTITION BY \4 ORDER BY \2) AS number
              FROM (SELECT *, coalesce(\2 >= lag(\2) OVER (PARTITION BY \4 ORDER BY \2) + \3, true)
                    AS opens FROM \1))
        WINDOW own AS (PARTITION BY \4, number))""",
}


def declare(db: Connection, job: str) -> None:
    """Makes the job's tables, and a view for each of its queries.

    A query that DuckDB cannot express so ends with a comment that holds one which it can.
    """
    job = re.sub(r"\s*WITH \([^)]*\)", "", job)
    job = re.sub(r"(INSERT INTO \w+)[^;]*/\* in DuckDB: ([^;]*) \*/", r"\1 \2", job)
    job = re.sub(r"INSERT INTO (\w+)", r"CREATE VIEW \1 AS", job)
    for window, plain in WINDOWS.items():
        job = re.sub(window, plain, job)
    db.execute(job)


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
    tried = expr.replace("/*try*/", "TRY")
    rows = db.execute(f"SELECT TRY({tried})::VARCHAR FROM {table}").fetchall()
    return f"{expr} => {join(row[0] for row in rows)}"


def rewrite(text: str) -> str:
    db = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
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
