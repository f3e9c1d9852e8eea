"""The size of the binary that `make dist` ships."""

import subprocess

from .bench import Bench, Row, at_most


def measure(bench: Bench) -> list[Row]:
    stripped = bench.work / "stripped"
    subprocess.run(["strip", "-o", stripped, bench.binary], check=True)
    return [at_most("The stripped binary", stripped.stat().st_size / 1e6, 25, " MB")]
