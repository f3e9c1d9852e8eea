-- Revenue for each taxi zone. For TLC files with zones and fares, from mid-2016.
CREATE TABLE trips (
  pickup_time TIMESTAMP, dropoff_time TIMESTAMP, pickup_zone INT, dropoff_zone INT,
  distance DOUBLE, fare DOUBLE, tip DOUBLE, total DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW paid AS SELECT dropoff_time, pickup_zone, total FROM trips WHERE fare > 0;

INSERT INTO revenue
SELECT window_start, pickup_zone, count(*) AS trips, sum(total) AS revenue
FROM TUMBLE(paid, dropoff_time, INTERVAL '15' MINUTE)
GROUP BY window_start, pickup_zone;

INSERT INTO expensive
SELECT dropoff_time, total FROM paid WHERE total > 200;
