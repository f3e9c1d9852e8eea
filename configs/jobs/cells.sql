-- Revenue for each square kilometre of New York. For TLC files with coordinates, up to mid-2016.
CREATE TABLE trips (
  pickup_time TIMESTAMP, dropoff_time TIMESTAMP, pickup_lon DOUBLE, pickup_lat DOUBLE,
  passengers INT, distance DOUBLE, fare DOUBLE, tip DOUBLE, total DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW paid AS
SELECT dropoff_time, total,
       CAST(floor((pickup_lon + 74.3) * 84) AS INT) AS km_east,
       CAST(floor((pickup_lat - 40.4) * 111) AS INT) AS km_north
FROM trips
WHERE fare > 0;

INSERT INTO revenue
SELECT window_start, km_east, km_north, count(*) AS trips, sum(total) AS revenue
FROM TUMBLE(paid, dropoff_time, INTERVAL '15' MINUTE)
WHERE km_east BETWEEN 0 AND 60 AND km_north BETWEEN 0 AND 60
GROUP BY window_start, km_east, km_north;

INSERT INTO expensive
SELECT dropoff_time, total FROM paid WHERE total > 200;
