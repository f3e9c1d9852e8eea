"""Sensors' readings, the jobs on them, and the results that they should give."""

import csv
import json
import math
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean

TABLE = "CREATE TABLE trips (ts TIMESTAMP, sensor INT, value DOUBLE) WITH (event_time = 'ts');\n"

# By seconds since 1970 and sensor.
Results = dict[tuple[float, int], float]


@dataclass(frozen=True)
class Reading:
    time: float
    sensor: int
    value: float

    def message(self) -> bytes:
        time = datetime.fromtimestamp(self.time, UTC).isoformat(timespec="milliseconds")
        fields = {"ts": time.replace("+00:00", "Z"), "sensor": self.sensor, "value": self.value}
        return json.dumps(fields, separators=(",", ":")).encode()


def means_query(seconds: int) -> str:
    return f"""INSERT INTO means SELECT window_start AS ts, sensor, avg(value) AS value
FROM TUMBLE(trips, ts, INTERVAL '{seconds}' SECOND) GROUP BY window_start, sensor;\n"""


def means(readings: list[Reading], seconds: int) -> Results:
    groups = defaultdict(list)
    for reading in readings:
        groups[reading.time // seconds * seconds, reading.sensor].append(reading.value)
    return {key: fmean(values) for key, values in groups.items()}


def copies(readings: list[Reading]) -> Results:
    return {(reading.time, reading.sensor): reading.value for reading in readings}


def read(path: Path) -> Results:
    """Leaves out a line that is still being written."""
    text = path.read_text() if path.exists() else ""
    rows = list(csv.DictReader(text[: text.rfind("\n") + 1].splitlines()))
    results: Results = {}
    for row in rows:
        time = datetime.fromisoformat(row["ts"]).replace(tzinfo=UTC).timestamp()
        results[round(time, 3), int(row["sensor"])] = float(row["value"])
    if len(results) < len(rows):
        raise AssertionError(f"{path} repeats a row")
    return results


def has_all(path: Path, expected: Results) -> bool:
    found = read(path)
    return all(math.isclose(found.get(key, math.nan), value) for key, value in expected.items())
