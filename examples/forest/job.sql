-- Finds fares far above what a forest of 100 trees expects. train.py writes forest.wasm.
CREATE TABLE trips (pickup_time TIMESTAMP, dropoff_time TIMESTAMP, distance DOUBLE, fare DOUBLE)
WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE FUNCTION expected_fare(miles DOUBLE, minutes DOUBLE, hour DOUBLE) RETURNS DOUBLE
LANGUAGE wasm AS 'forest.wasm';

CREATE MACRO minutes(since, until) AS epoch(until - since) / 60;

CREATE VIEW scored AS
SELECT dropoff_time, fare,
       expected_fare(distance, minutes(pickup_time, dropoff_time), hour(pickup_time)) AS expected
FROM trips WHERE fare > 0;

INSERT INTO overcharging
SELECT window_start, count(*) AS trips, count(*) FILTER (WHERE fare > 2 * expected) AS suspect,
       round(avg(abs(fare - expected)), 2) AS mean_error
FROM TUMBLE(scored, dropoff_time, INTERVAL '1' HOUR)
GROUP BY window_start;
