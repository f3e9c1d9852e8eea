"""Writes the table in the docs."""

import os
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import astuple
from importlib import metadata
from pathlib import Path

import duckdb
import zmq

from .bench import Bench, Row
from .process import program

# One for each field of `Row`, in order.
HEADINGS = ("Measure", "Fogline", "Compared with", "Ratio", "Notes")


def grid(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |\n" for cells in (headings, *rows))
    return head + "|---" * len(headings) + "|\n" + "".join(body)


def markdown(rows: list[Row]) -> str:
    """Leaves out the columns that no row fills."""
    columns = zip(HEADINGS, *map(astuple, rows), strict=True)
    filled = [column for column in columns if any(column[1:])]
    head, *body = zip(*filled, strict=True)
    return grid(head, body)


def table(*measures: Callable[[Bench], list[Row]]) -> Callable[[Bench], str]:
    return lambda bench: markdown([row for take in measures for row in take(bench)])


def version(*command: str) -> str:
    printed = subprocess.run(command, capture_output=True, text=True, check=False)
    return str(re.findall(r"\d+\.\d+\.\d+", printed.stdout + printed.stderr)[0])


def setting(bench: Bench) -> str:
    models = re.findall(r"(?:model name|Model)\s*: (.*)", Path("/proc/cpuinfo").read_text())
    [jar] = (bench.flink / "pyflink/lib").glob("flink-dist-*.jar")
    return (
        f"Measured on {len(os.sched_getaffinity(0))} cores of: {(models or ['unknown'])[0]}.\n"
        f"The trips are {'seeded' if bench.shared.is_relative_to(bench.work) else 'real'} ones.\n"
        f"The peers are DuckDB {duckdb.__version__}, "
        f"ClickHouse in chdb {metadata.version('chdb')}, "
        f"libzmq {zmq.zmq_version()}, Flink {jar.stem.split('-')[-1]} on "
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
