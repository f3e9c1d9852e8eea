"""The size of the binary that `make dist` ships."""

import subprocess

from .bench import Bench, Row


def measure(bench: Bench) -> list[Row]:
    stripped = bench.work / "stripped"
    subprocess.run(["strip", "-o", stripped, bench.binary], check=True)
    return [Row("The stripped binary", f"{stripped.stat().st_size / 1e6:.3g} MB")]
