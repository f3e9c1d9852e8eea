-- RIoTBench's ETL on taxi trips: range filter, membership filter, interpolation and annotation.
--
-- Unlike the original, membership is an exact list and not a Bloom filter,
-- a gap takes the last good value for the same kind of payment, the annotation is computed
-- and not read from a file, and the rows go to a file.
--
-- Each line of the input is a time, a comma and a SenML object, as in RIoTBench's own files.
CREATE TABLE trips (dropoff_time TIMESTAMP, e STRUCT(n VARCHAR, v DOUBLE, sv VARCHAR)[])
WITH (leading_column = 'dropoff_time', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW parsed AS
SELECT dropoff_time,
       list_filter(e, lambda r: r.n = 'payment_type')[1].sv AS payment,
       list_filter(e, lambda r: r.n = 'trip_time_in_secs')[1].v AS seconds,
       list_filter(e, lambda r: r.n = 'trip_distance')[1].v AS distance,
       list_filter(e, lambda r: r.n = 'fare_amount')[1].v AS fare
FROM trips;

CREATE VIEW checked AS
SELECT dropoff_time, payment,
       CASE WHEN seconds BETWEEN 140 AND 3155 THEN seconds END AS seconds,
       CASE WHEN distance BETWEEN 1.37 AND 29.86 THEN distance END AS distance,
       CASE WHEN fare BETWEEN 6 AND 201 THEN fare END AS fare
FROM parsed
WHERE upper(payment) IN ('CRD', 'CSH');

INSERT INTO cleaned
SELECT dropoff_time,
       last_value(seconds IGNORE NULLS) OVER (PARTITION BY payment ORDER BY dropoff_time ROWS UNBOUNDED PRECEDING) AS seconds,
       last_value(distance IGNORE NULLS) OVER (PARTITION BY payment ORDER BY dropoff_time ROWS UNBOUNDED PRECEDING) AS distance,
       last_value(fare IGNORE NULLS) OVER (PARTITION BY payment ORDER BY dropoff_time ROWS UNBOUNDED PRECEDING) AS fare,
       if(upper(payment) = 'CRD', 'card', 'cash') AS paid_by
FROM checked;
