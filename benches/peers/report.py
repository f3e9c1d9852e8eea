"""Writes the table in the docs."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

import duckdb

from .bench import Bench, Row
from .brokers import program

HEAD = "| Measure | Fogline | Beside | Target | Met |\n|---|---|---|---|---|\n"
VERDICTS = {True: "Yes", False: "**No**", None: ""}


def line(row: Row) -> str:
    cells = (row.measure, row.ours, row.beside, row.target, VERDICTS[row.met])
    return f"| {' | '.join(cells)} |\n"


def table(*measures: Callable[[Bench], list[Row]]) -> Callable[[Bench], str]:
    return lambda bench: HEAD + "".join(line(row) for take in measures for row in take(bench))


def version(*command: str) -> str:
    printed = subprocess.run(command, capture_output=True, text=True, check=False)
    return str(re.findall(r"\d+\.\d+\.\d+", printed.stdout + printed.stderr)[0])


def setting(bench: Bench) -> str:
    models = re.findall(r"(?:model name|Model)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    [jar] = (bench.flink / "pyflink/lib").glob("flink-dist-*.jar")
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of: {(models or ['unknown'])[0]}.\n"
        f"The peers are DuckDB {duckdb.__version__}, Flink {jar.stem.split('-')[-1]} on "
        f"Java {version('java', '-version')}, Mosquitto {version(program('mosquitto'), '-h')} and "
        f"NATS {version(program('nats-server'), '-v')}.\n"
    )


def replace_section(page: Path, name: str, text: str) -> None:
    """Between the comments `<!-- NAME -->` and `<!-- end -->`."""
    pattern = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    changed, count = pattern.subn(lambda _: f"\n{text}\n", page.read_text(), count=1)
    if count != 1:
        raise ValueError(f"{page} has no section called {name}")
    page.write_text(changed)
