"""`make bench` builds the binary, installs the peers and runs this."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from . import (
    brokers,
    cloud,
    cores,
    disk_writes,
    engines,
    footprint,
    growth,
    interfaces,
    journal,
    latency,
    metered,
    moves,
    nexmark,
    queries,
    report,
    seeded,
    size,
    standalone,
    trips,
    uplink,
)
from .bench import Bench

# Each section's page in the docs, and what makes its table.
SECTIONS = {
    "engines": ("performance", report.table(engines.measure)),
    "queries": ("performance", queries.table),
    "clickhouse": ("performance", report.table(queries.beside_clickhouse)),
    "nexmark": ("performance", nexmark.table),
    "interfaces": ("performance", interfaces.table),
    "cores": ("performance", report.table(cores.measure)),
    "delays": ("performance", report.table(moves.measure, latency.measure)),
    "uplink": ("performance", report.table(uplink.measure)),
    "footprint": ("performance", report.table(footprint.measure, size.measure)),
    "brokers": ("performance", brokers.table),
    "growth": ("performance", report.table(growth.measure)),
    "journal": ("performance", report.table(journal.measure)),
    "disk-writes": ("deployment", report.table(disk_writes.measure)),
    "metered": ("metered-links", metered.tables),
    "site": ("sites", report.table(standalone.measure)),
    "cloud": ("scaling", cloud.table),
}
NEED_ROOT = {"disk-writes": "to mount loop devices", "metered": "to make network namespaces"}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True)
    parser.add_argument("--flink", type=Path, required=True, help="where its wheel is unpacked")
    parser.add_argument("--shared", type=Path, default=os.getenv("FOGLINE_SHARED", "../shared"))
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--work", type=Path, help="keep the generated files here, for another run")
    parser.add_argument("--docs", type=Path, help="write each table into its page in this folder")
    parser.add_argument("--scale", type=float, default=1, help="shorten the runs, and only print")
    return parser.parse_args()


def main() -> None:
    args = arguments()
    # Beside the binary, since /tmp is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=args.binary.parent) as scratch:
        paths = (args.binary, args.shared, args.flink, args.work or Path(scratch))
        binary, shared, flink, work = (path.resolve() for path in paths)
        work.mkdir(parents=True, exist_ok=True)
        if not (shared / trips.DAY_FILE).is_file():
            print(f"{shared} has no real trips, so these are seeded ones", file=sys.stderr)
            shared = seeded.write(work / "seeded")
        bench = Bench(binary, shared, flink, work, args.scale)
        for name in args.only:
            if name in NEED_ROOT and os.geteuid() != 0:
                print(f"skipped: {name}, which needs root {NEED_ROOT[name]}", file=sys.stderr)
                continue
            page, measure = SECTIONS[name]
            table = measure(bench)
            print(table, flush=True)
            if args.docs and args.scale == 1:
                report.replace_section(args.docs / f"{page}.md", name, table)
        if args.docs and args.scale == 1 and set(args.only) == set(SECTIONS):
            report.replace_section(args.docs / "performance.md", "setting", report.setting(bench))


main()
