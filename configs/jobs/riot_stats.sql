-- RIoTBench's STATS on taxi trips: a block average, a Kalman filter and then a sliding regression,
-- and an approximate distinct count.
--
-- Unlike the original, windows are spans of event time and not counts of messages, the distinct
-- count is of fares since there are no taxi ids, and nothing is plotted.
CREATE TABLE trips (
  pickup_time TIMESTAMP, dropoff_time TIMESTAMP, payment VARCHAR, distance DOUBLE, fare DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

INSERT INTO block_stats
SELECT window_start, avg(fare) AS mean_fare, avg(distance) AS mean_distance,
       approx_count_distinct(fare) AS distinct_fares
FROM TUMBLE(trips, dropoff_time, INTERVAL '5' MINUTE)
GROUP BY window_start;

CREATE VIEW smoothed AS
SELECT dropoff_time, payment, kalman(fare, 0.125, 32) OVER (PARTITION BY payment ORDER BY dropoff_time) AS fare
FROM trips;

INSERT INTO forecast
SELECT window_end, payment, regr_slope(fare, epoch(dropoff_time)) * 3600 AS change_an_hour,
       avg(fare) + change_an_hour * (epoch(window_end) - avg(epoch(dropoff_time))) / 3600 AS next_fare
FROM HOP(smoothed, dropoff_time, INTERVAL '5' MINUTE, INTERVAL '30' MINUTE)
GROUP BY window_end, payment;
