"""Trains a forest that expects a taxi fare, and writes it as a WebAssembly module for job.sql.

With --trips it learns from a file of New York's trip records, which needs the duckdb package.
Otherwise it makes trips up, and writes those to trips.csv beside the module.
"""

import argparse
import csv
import random
import struct
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean

TREES = 100
MAX_DEPTH = 10
TRIPS_FOR_A_TREE = 2000
LEAST_TO_SPLIT = 16
MADE_UP_TRIPS = 20_000


@dataclass
class Trip:
    features: tuple[float, ...]  # Miles, minutes and the hour of the pickup.
    fare: float


@dataclass
class Split:
    feature: int
    threshold: float
    below: "Tree"
    above: "Tree"


Tree = Split | float


def read_trips(path: Path) -> list[Trip]:
    import duckdb

    rows = duckdb.execute(
        """SELECT miles, epoch(dropoff - pickup) / 60 AS minutes, hour(pickup), fare
           FROM (SELECT trip_distance AS miles, fare_amount AS fare,
                        COLUMNS('(?i)pickup_datetime')::TIMESTAMP AS pickup,
                        COLUMNS('(?i)dropoff_datetime')::TIMESTAMP AS dropoff
                 FROM query_table(?) USING SAMPLE reservoir(200000 ROWS) REPEATABLE (1))
           WHERE miles > 0 AND minutes > 0 AND fare > 0""",
        [str(path)],
    ).fetchall()
    return [Trip(tuple(map(float, row[:-1])), float(row[-1])) for row in rows]


def make_up_trips(path: Path, rng: random.Random) -> list[Trip]:
    """A day of them, of which every hundredth costs three times what it should."""
    trips = []
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["pickup_time", "dropoff_time", "distance", "fare"])
        for number in range(MADE_UP_TRIPS):
            dropoff = datetime(2025, 1, 1) + timedelta(seconds=number * 86_400 // MADE_UP_TRIPS)
            miles = round(rng.lognormvariate(0.6, 0.7), 2)
            seconds = int(120 + miles * rng.uniform(150, 400))
            pickup = dropoff - timedelta(seconds=seconds)
            fare = 3 + 2.2 * miles + seconds / 200 + (2.5 if 16 <= pickup.hour < 20 else 0)
            fare = round(fare * (3 if number % 100 == 0 else 1), 2)
            writer.writerow([pickup, dropoff, miles, fare])
            trips.append(Trip((miles, seconds / 60, pickup.hour), fare))
    return trips


def grow(trips: list[Trip], depth: int, rng: random.Random) -> Tree:
    """An extremely randomised tree: each split is the best of one random threshold a feature."""
    candidates = []
    if depth < MAX_DEPTH and len(trips) >= LEAST_TO_SPLIT:
        for feature in range(len(trips[0].features)):
            threshold = rng.choice(trips).features[feature]
            below = [trip for trip in trips if trip.features[feature] < threshold]
            above = [trip for trip in trips if trip.features[feature] >= threshold]
            if below:
                # The larger this is, the smaller the squared error that is left.
                merit = sum(sum(t.fare for t in side) ** 2 / len(side) for side in (below, above))
                candidates.append((merit, feature, threshold, below, above))
    if not candidates:
        return fmean(trip.fare for trip in trips)
    _, feature, threshold, below, above = max(candidates, key=lambda candidate: candidate[0])
    return Split(feature, threshold, grow(below, depth + 1, rng), grow(above, depth + 1, rng))


# The few codes of WebAssembly's binary format that a forest needs.
TYPE_SECTION, FUNCTION_SECTION, EXPORT_SECTION, CODE_SECTION = 1, 3, 7, 10
FUNCTION_TYPE, F64 = b"\x60", b"\x7c"
IF, ELSE, END, LOCAL_GET = b"\x04", b"\x05", b"\x0b", b"\x20"
F64_CONST, F64_LT, F64_ADD, F64_DIV = b"\x44", b"\x63", b"\xa0", b"\xa3"


def leb128(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + leb128(number >> 7)


def sized(contents: bytes) -> bytes:
    return leb128(len(contents)) + contents


def constant(value: float) -> bytes:
    return F64_CONST + struct.pack("<d", value)


def instructions(tree: Tree) -> bytes:
    if not isinstance(tree, Split):
        return constant(tree)
    test = LOCAL_GET + leb128(tree.feature) + constant(tree.threshold) + F64_LT
    return test + IF + F64 + instructions(tree.below) + ELSE + instructions(tree.above) + END


def module(forest: list[Tree], features: int) -> bytes:
    """It exports one function, the mean of the trees."""
    total = constant(0) + b"".join(instructions(tree) + F64_ADD for tree in forest)
    no_locals = leb128(0)
    entries = {
        TYPE_SECTION: FUNCTION_TYPE + sized(F64 * features) + sized(F64),
        FUNCTION_SECTION: leb128(0),
        EXPORT_SECTION: sized(b"expected_fare") + b"\x00" + leb128(0),
        CODE_SECTION: sized(no_locals + total + constant(len(forest)) + F64_DIV + END),
    }
    sections = (bytes([kind]) + sized(leb128(1) + entry) for kind, entry in entries.items())
    return b"\0asm\x01\0\0\0" + b"".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trips", type=Path, help="a CSV or Parquet file of trip records")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent, help="the job's folder")
    args = parser.parse_args()
    rng = random.Random(1)
    trips = read_trips(args.trips) if args.trips else make_up_trips(args.out / "trips.csv", rng)
    if not trips:
        parser.error(f"{args.trips} has no trip with a distance, a duration and a fare")
    forest = [grow(rng.choices(trips, k=TRIPS_FOR_A_TREE), 0, rng) for _ in range(TREES)]
    path = args.out / "forest.wasm"
    size = path.write_bytes(module(forest, len(trips[0].features)))
    print(f"wrote {path}: {TREES} trees from {len(trips)} trips, {size} bytes")


if __name__ == "__main__":
    main()
