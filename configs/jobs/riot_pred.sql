-- RIoTBench's PRED on taxi trips: a decision tree, a linear regression and an estimate of its error.
--
-- Unlike the original, the models are fixed and never downloaded or retrained. The tree's
-- thresholds are illustrative, and the line approximates New York's metered fare.
CREATE TABLE trips (
  pickup_time TIMESTAMP, dropoff_time TIMESTAMP, payment VARCHAR, distance DOUBLE, fare DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW scored AS
SELECT dropoff_time, fare, date_diff('second', pickup_time, dropoff_time) / 60 AS minutes,
       CASE WHEN distance < 2 THEN if(minutes < 10, 'short', 'slow')
            ELSE if(distance < 10, 'medium', 'long') END AS class,
       2.5 + 2.0 * distance + 0.3 * minutes AS predicted
FROM trips
WHERE fare > 0;

INSERT INTO predictions SELECT dropoff_time, class, predicted, fare FROM scored;

INSERT INTO prediction_error
SELECT window_start, class, avg(abs(fare - predicted)) / avg(fare) AS relative_error
FROM TUMBLE(scored, dropoff_time, INTERVAL '5' MINUTE)
GROUP BY window_start, class;
