"""Shows how memory and time grow when a file must be sorted before it is replayed.

Rows are spread at random over a month. `make bench-sort` builds the binary and runs this.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

JOB = """
CREATE TABLE readings (time TIMESTAMP, value INT) WITH (event_time = 'time');
INSERT INTO daily SELECT window_start, count(*) AS readings
FROM TUMBLE(readings, time, INTERVAL '1' DAY) GROUP BY window_start;
"""

# In a process of its own, because a child's peak memory starts from its parent's.
GENERATE = """
import sys, duckdb
duckdb.sql('SET enable_progress_bar = false')
duckdb.sql(f'''COPY (
  SELECT TIMESTAMP '2020-01-01' + to_seconds((hash(n) % 2592000)::BIGINT) AS time, n % 1000 AS value
  FROM range({sys.argv[1]}) AS numbers(n)
) TO 'in.csv' ''')
"""


def measure(binary: Path, rows: int) -> tuple[float, float]:
    """The peak resident megabytes and the CPU seconds of one run."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.sql").write_text(JOB)
        subprocess.run([sys.executable, "-c", GENERATE, str(rows)], cwd=folder, check=True)
        command = [str(binary), "run", "job.sql", "--input", "readings=in.csv", "--out", "out"]
        _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder).pid, 0)
        if status != 0:
            sys.exit("fogline failed")
        with Path(folder, "out", "daily.csv").open() as results:
            counted = sum(int(day["readings"]) for day in csv.DictReader(results))
    # Without a `max_delay`, a row that the sort misplaced would be late, and missing here.
    if counted != rows:
        sys.exit(f"{counted} of {rows} rows were counted")
    return usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[3_000_000, 30_000_000])
    args = parser.parse_args()
    print("| Rows | Peak memory | CPU time |\n|---|---|---|")
    for rows in args.rows:
        megabytes, seconds = measure(args.binary.resolve(), rows)
        print(f"| {rows:,} | {megabytes:.0f} MB | {seconds:.1f} s |", flush=True)


if __name__ == "__main__":
    main()
