-- RIoTBench's PRED on taxi trips: a decision tree, a linear regression and an estimate of its error.
--
-- Unlike the original, the models are fixed and never downloaded or retrained. The tree's
-- thresholds are illustrative, and the line approximates New York's metered fare.
--
-- Each line of the input is a time, a comma and a SenML object, as in RIoTBench's own files.
CREATE TABLE trips (dropoff_time TIMESTAMP, e STRUCT(n VARCHAR, v DOUBLE, sv VARCHAR)[])
WITH (leading_column = 'dropoff_time', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW parsed AS
SELECT dropoff_time,
       list_filter(e, lambda r: r.n = 'trip_time_in_secs')[1].v AS seconds,
       list_filter(e, lambda r: r.n = 'trip_distance')[1].v AS distance,
       list_filter(e, lambda r: r.n = 'fare_amount')[1].v AS fare
FROM trips;

CREATE VIEW scored AS
SELECT dropoff_time, fare, seconds / 60 AS minutes,
       CASE WHEN distance < 2 THEN if(minutes < 10, 'short', 'slow')
            ELSE if(distance < 10, 'medium', 'long') END AS class,
       2.5 + 2.0 * distance + 0.3 * minutes AS predicted
FROM parsed
WHERE fare > 0;

INSERT INTO predictions SELECT dropoff_time, class, predicted, fare FROM scored;

INSERT INTO prediction_error
SELECT window_start, class, avg(abs(fare - predicted)) / avg(fare) AS relative_error
FROM TUMBLE(scored, dropoff_time, INTERVAL '5' MINUTE)
GROUP BY window_start, class;
