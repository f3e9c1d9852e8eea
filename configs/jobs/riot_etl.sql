-- RIoTBench's ETL on taxi trips: range filter, membership filter, interpolation and annotation.
--
-- Unlike the original, the edge does the parsing, membership is an exact list and not a Bloom
-- filter, a gap takes the last good value for the same kind of payment, the annotation is computed
-- and not read from a file, and the rows go to a file.
CREATE TABLE trips (
  pickup_time TIMESTAMP, dropoff_time TIMESTAMP, payment VARCHAR, distance DOUBLE, fare DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW checked AS
WITH timed AS (SELECT *, date_diff('second', pickup_time, dropoff_time) AS seconds FROM trips)
SELECT dropoff_time, payment,
       CASE WHEN seconds BETWEEN 140 AND 3155 THEN seconds END AS seconds,
       CASE WHEN distance BETWEEN 1.37 AND 29.86 THEN distance END AS distance,
       CASE WHEN fare BETWEEN 6 AND 201 THEN fare END AS fare
FROM timed
WHERE upper(payment) IN ('1', '2', 'CRD', 'CSH');

INSERT INTO cleaned
SELECT dropoff_time,
       last_value(seconds IGNORE NULLS) OVER (PARTITION BY payment ORDER BY dropoff_time ROWS UNBOUNDED PRECEDING) AS seconds,
       last_value(distance IGNORE NULLS) OVER (PARTITION BY payment ORDER BY dropoff_time ROWS UNBOUNDED PRECEDING) AS distance,
       last_value(fare IGNORE NULLS) OVER (PARTITION BY payment ORDER BY dropoff_time ROWS UNBOUNDED PRECEDING) AS fare,
       if(upper(payment) IN ('1', 'CRD'), 'card', 'cash') AS paid_by
FROM checked;
