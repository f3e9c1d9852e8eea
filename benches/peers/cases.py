"""A query for each kind of operator and each format, as Fogline and as DuckDB take it."""

from dataclasses import dataclass

from . import trips


@dataclass(frozen=True)
class Case:
    name: str
    query: str
    # In DuckDB's words, if those differ.
    batch: str = ""
    # The file of trips that it reads. Without one it reads the tables `a` and `b`.
    trips: str = ""


TRIP_COLUMNS = {**trips.COLUMNS, "vendor": "VARCHAR", "route": "VARCHAR"}
TEXTS = """['Creative Mobile', 'VeriFone'][1 + (hash(pickup_time) % 2)::INT] AS vendor,
    format('from zone {} to zone {} by {}', pickup_zone, dropoff_zone, if(tip > 0, 'card', 'cash'))
    AS route"""

KEYED_COLUMNS = {"ts": "TIMESTAMP", "key": "BIGINT", "name": "VARCHAR", "x": "DOUBLE"}
# Ten rows a second, and ten for each key. A key is in use for some minutes, as an auction is.
KEYED_ROWS = """SELECT TIMESTAMP '2025-01-01' + to_milliseconds(n * 100) AS ts,
    (n // 10 + hash(n, {seed}) % 100)::BIGINT AS key, 'name ' || key AS name,
    (hash(n + 1, {seed}) % 100000) / 100 AS x FROM range({rows}) AS numbers(n)"""


def windowed(name: str, select: str, minutes: int, rest: str = "", file: str = "trips.csv") -> Case:
    length = f"INTERVAL {minutes} MINUTE"
    bucket = f"time_bucket({length}, dropoff_time) AS window_start"
    query = f"SELECT window_start, {select} FROM TUMBLE(trips, dropoff_time, {length})"
    batch = f"SELECT {bucket}, {select} FROM trips"
    return Case(name, f"{query} {rest} GROUP BY ALL", f"{batch} {rest} GROUP BY ALL", file)


def sums(name: str, file: str) -> Case:
    select = f"pickup_zone, {trips.AGGREGATES}"
    return windowed(f"Sums by zone, {name}", select, 15, f"WHERE {trips.FILTER}", file)


SUMS = [
    sums("CSV", "trips.csv"),
    sums("JSON Lines", "trips.jsonl"),
    sums("Parquet", "trips.parquet"),
]

TOP_TEN = "QUALIFY row_number() OVER (PARTITION BY window_start ORDER BY n DESC, pickup_zone) <= 10"
SESSIONS = """
WITH begun AS (
  SELECT pickup_zone, dropoff_time, coalesce(dropoff_time - lag(dropoff_time) OVER
    (PARTITION BY pickup_zone ORDER BY dropoff_time) >= INTERVAL 2 MINUTE, true)::INT AS is_first
  FROM trips
), numbered AS (
  SELECT *, sum(is_first) OVER (PARTITION BY pickup_zone ORDER BY dropoff_time) AS number FROM begun
)
SELECT pickup_zone, min(dropoff_time) AS window_start, count(*) AS n
FROM numbered GROUP BY pickup_zone, number"""
PAIRS = "SELECT a.key, a.x, b.x AS y FROM a"
PLACE = "row_number() OVER (PARTITION BY key ORDER BY x DESC, ts)"

CASES = [
    *SUMS,
    sums("shuffled CSV", "shuffled.csv"),
    sums("shuffled Parquet", "shuffled.parquet"),
    windowed("Text keys", "vendor, route, count(*) AS n, sum(total) AS revenue", 60),
    windowed(
        "Median and distinct count",
        "pickup_zone, median(total) AS middle, count(DISTINCT dropoff_zone) AS places",
        60,
    ),
    Case(
        "`LIKE` and `regexp_extract`",
        "SELECT dropoff_time, regexp_extract(route, 'to zone ([0-9]+)', 1) AS place FROM trips"
        " WHERE route LIKE '%by card%'",
        trips="trips.csv",
    ),
    Case("A plain copy", "SELECT * FROM trips", trips="trips.csv"),
    Case(
        "Moving mean for each key",
        "SELECT dropoff_time, pickup_zone, avg(total) OVER (PARTITION BY pickup_zone ORDER BY"
        " dropoff_time RANGE BETWEEN INTERVAL 10 MINUTE PRECEDING AND CURRENT ROW) AS mean"
        " FROM trips",
        trips="trips.csv",
    ),
    Case(
        "Sessions",
        "SELECT pickup_zone, window_start, count(*) AS n"
        " FROM SESSION(trips, dropoff_time, INTERVAL 2 MINUTE) GROUP BY ALL",
        SESSIONS,
        "trips.csv",
    ),
    Case(
        "Hopping top ten",
        "SELECT window_start, pickup_zone, count(*) AS n FROM HOP(trips, dropoff_time, INTERVAL 5"
        f" MINUTE, INTERVAL 30 MINUTE) GROUP BY window_start, pickup_zone {TOP_TEN}",
        "FROM (SELECT time_bucket(INTERVAL 5 MINUTE, dropoff_time) - back * INTERVAL 5 MINUTE AS"
        " window_start, pickup_zone, count(*) AS n FROM trips, range(6) AS slides(back)"
        f" GROUP BY ALL) {TOP_TEN}",
        "trips.csv",
    ),
    Case(
        "`GROUP BY time_bucket`",
        "SELECT time_bucket(INTERVAL 1 MINUTE, ts) AS minute, key, first(x ORDER BY ts) AS x"
        " FROM a GROUP BY ALL",
    ),
    Case(
        "`GROUP BY` with no window", "SELECT name, count(*) AS n, avg(x) AS m FROM a GROUP BY name"
    ),
    Case(
        "Median with no window",
        "SELECT key, median(x) AS m, count(DISTINCT x) AS n FROM a GROUP BY key",
    ),
    Case("`DISTINCT`", "SELECT DISTINCT key, x > 500 AS high FROM a"),
    Case("The latest row of each key", "SELECT DISTINCT ON (key) * FROM a ORDER BY key, ts DESC"),
    Case("The top three of each key", f"SELECT * FROM a QUALIFY {PLACE} <= 3"),
    Case("`ORDER BY` with `LIMIT`", "SELECT * FROM a ORDER BY x DESC, ts LIMIT 100"),
    Case("`lag`", "SELECT ts, x - lag(x) OVER (PARTITION BY key ORDER BY ts) AS change FROM a"),
    Case("A join with no range of time", f"{PAIRS} JOIN b ON a.key = b.key AND a.x < b.x - 900"),
    Case("The same as a left join", f"{PAIRS} LEFT JOIN b ON a.key = b.key AND a.x < b.x - 900"),
    Case(
        "A join on a range of time",
        f"{PAIRS} JOIN b ON a.key = b.key AND b.ts BETWEEN a.ts AND a.ts + INTERVAL 10 SECOND",
    ),
    Case("`ASOF JOIN`", f"{PAIRS} ASOF JOIN b USING (key, ts)"),
    Case(
        "`unnest` and JSON",
        "SELECT ts, unnest([key, json_extract_string('{\"k\": ' || key || '}', '$.k')::BIGINT])"
        " AS k FROM a",
    ),
]
