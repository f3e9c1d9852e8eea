-- RIoTBench's STATS on taxi trips: a block average, a Kalman filter and then a sliding regression,
-- and an approximate distinct count.
--
-- Unlike the original, windows are spans of event time and not counts of messages, and nothing is
-- plotted.
--
-- Each line of the input is a time, a comma and a SenML object, as in RIoTBench's own files.
CREATE TABLE trips (dropoff_time TIMESTAMP, e STRUCT(n VARCHAR, v DOUBLE, sv VARCHAR)[])
WITH (leading_column = 'dropoff_time', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW parsed AS
SELECT dropoff_time,
       list_filter(e, lambda r: r.n = 'taxi_identifier')[1].sv AS taxi,
       list_filter(e, lambda r: r.n = 'payment_type')[1].sv AS payment,
       list_filter(e, lambda r: r.n = 'trip_distance')[1].v AS distance,
       list_filter(e, lambda r: r.n = 'fare_amount')[1].v AS fare
FROM trips;

INSERT INTO block_stats
SELECT window_start, avg(fare) AS mean_fare, avg(distance) AS mean_distance,
       approx_count_distinct(taxi) AS distinct_taxis
FROM TUMBLE(parsed, dropoff_time, INTERVAL '5' MINUTE)
GROUP BY window_start;

CREATE VIEW smoothed AS
SELECT dropoff_time, payment, kalman(fare, 0.125, 32) OVER (PARTITION BY payment ORDER BY dropoff_time) AS fare
FROM parsed;

INSERT INTO forecast
SELECT window_end, payment, regr_slope(fare, epoch(dropoff_time)) * 3600 AS change_an_hour,
       avg(fare) + change_an_hour * (epoch(window_end) - avg(epoch(dropoff_time))) / 3600 AS next_fare
FROM HOP(smoothed, dropoff_time, INTERVAL '5' MINUTE, INTERVAL '30' MINUTE)
GROUP BY window_end, payment;
