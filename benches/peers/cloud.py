"""The limits of one cloud process: the rows that it takes, and what its state costs."""

import time

from . import trips
from .bench import Bench, rounded
from .site import Site

DAYS, FOGS, KEYS = 8, 2, 2_000_000


def rows_per_cpu_second(bench: Bench, policy: str) -> float:
    source, answer = trips.tiled(bench, bench.scaled(DAYS)), bench.work / "answer.csv"
    trips.duckdb_revenue(source, answer)
    with Site(bench, FOGS) as site:
        cloud = site.cloud(
            trips.TABLE + trips.REVENUE, f"--policy={policy}", f"--expect-edges={FOGS}"
        )
        for number in range(FOGS):
            site.fog(number)
            site.edge(number, source, f"--shard={number + 1}/{FOGS}")
        site.wait_until_done()
        seconds = cloud.cpu_seconds()
        trips.check_same(answer, site.out / "revenue.csv")
        return trips.count(source) / seconds


def state(bench: Bench) -> dict[str, str]:
    """Each row is a key of its own. An expected edge that never comes keeps their windows open."""
    keys = bench.scaled(KEYS)
    select = f"""SELECT * REPLACE (row_number() OVER () AS pickup_zone)
                 FROM trips WHERE {trips.FILTER} LIMIT {keys}"""
    source = trips.rewritten(trips.tiled(bench, bench.scaled(DAYS)), "distinct", select)
    with Site(bench) as site:
        flags = ["--expect-edges=2", "--max-wait=forever"]
        cloud = site.cloud(trips.TABLE + trips.REVENUE, *flags)
        site.fog(0)
        site.edge(0, source).wait()
        held, peak = site.call("status")["state_bytes"], cloud.peak_megabytes()
        site.stop_cloud()
        start = time.monotonic()
        site.cloud(trips.TABLE + trips.REVENUE, *flags)
        site.wait_for_status("edges", "edge-0")
        return {
            f"State for {keys:,} open groups of four aggregates": f"{held / 1e6:.0f} MB",
            "The process's peak memory with them": f"{peak:.0f} MB",
            "A restart with them": f"{time.monotonic() - start:.2g} s",
        }


def table(bench: Bench) -> str:
    figures = {
        "Input rows per CPU-second, with every cut empty": rounded(
            rows_per_cpu_second(bench, "cloud")
        ),
        "The same, with the aggregate on the fogs": rounded(rows_per_cpu_second(bench, "fog")),
        **state(bench),
    }
    return "| Measure | Figure |\n|---|---|\n" + "".join(
        f"| {k} | {v} |\n" for k, v in figures.items()
    )
