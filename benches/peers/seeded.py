"""Stands in for the real trips on a machine without them: files of the same names and columns."""

from pathlib import Path

from . import trips

DAY_TRIPS, MONTH_TRIPS = 371_000, 51_000

# `chance(k)` is uniform, and fixed by the row and by k. Most trips are short, and near the centre.
TRIPS = """
CREATE OR REPLACE MACRO chance(n, k) AS (hash(n, k) % 1000000 + 0.5) / 1000000;
CREATE OR REPLACE MACRO near(n, k, spread) AS spread * ln(chance(n, k) / (1 - chance(n, k)));
CREATE OR REPLACE TABLE made AS
SELECT TIMESTAMP '{start}' + to_seconds(floor({days} * 86400 * pow(chance(n, 1), 0.7))) AS dropoff,
       round(0.3 - 2.6 * ln(chance(n, 2)), 2) * (chance(n, 3) > 0.006)::INT AS distance,
       dropoff - to_seconds(floor(distance * 200 + 600 * chance(n, 4))) AS pickup,
       round(5 + 5.5 * distance + 6 * chance(n, 5)) / 2 AS fare,
       round(fare * 0.2 * (chance(n, 6) > 0.4)::INT, 2) AS tip, round(fare + tip + 1.3, 2) AS total,
       1 + floor(5 * pow(chance(n, 7), 5))::INT AS passengers, 1 + n % 2 AS vendor,
       -73.98 + near(n, 8, 0.012) AS x, 40.75 + near(n, 9, 0.014) AS y,
       x + near(n, 10, 0.008) AS to_x, y + near(n, 11, 0.008) AS to_y,
       1 + floor(264 * pow(chance(n, 12), 4))::INT AS zone,
       1 + floor(264 * pow(chance(n, 13), 2))::INT AS to_zone
FROM range({rows}) AS numbers(n) ORDER BY dropoff, n;
"""
DAY = """vendor AS VendorID, pickup AS tpep_pickup_datetime, dropoff AS tpep_dropoff_datetime,
    passengers AS passenger_count, distance AS trip_distance, x AS pickup_longitude,
    y AS pickup_latitude, to_x AS dropoff_longitude, to_y AS dropoff_latitude, fare AS fare_amount,
    tip AS tip_amount, total AS total_amount"""
MONTH = """pickup AS lpep_pickup_datetime, dropoff AS lpep_dropoff_datetime, zone AS PULocationID,
    to_zone AS DOLocationID, passengers AS passenger_count, distance AS trip_distance,
    fare AS fare_amount, tip AS tip_amount, total AS total_amount"""


def write(folder: Path) -> Path:
    (folder / "data").mkdir(parents=True, exist_ok=True)
    with trips.connect() as connection:
        for name, columns, start, days, rows in [
            (trips.DAY_FILE, DAY, "2015-12-01", 1, DAY_TRIPS),
            (trips.MONTH_FILE, MONTH, "2025-03-01", 31, MONTH_TRIPS),
        ]:
            connection.execute(TRIPS.format(start=start, days=days, rows=rows))
            connection.execute(f"COPY (SELECT {columns} FROM made) TO '{folder / name}'")
    return folder
