-- DEBS 2015 Grand Challenge, query 2, in windows: the ten most profitable 250 m cells.
-- For TLC files with coordinates, up to mid-2016.
--
-- The original counts a taxi as empty from its drop-off to its next pickup, which needs taxi ids
-- that the TLC no longer publishes. Here every drop-off of the last 30 minutes counts as an empty
-- taxi. It reports every five minutes and not at every change.
CREATE TABLE trips (
  dropoff_time TIMESTAMP, pickup_lon DOUBLE, pickup_lat DOUBLE, dropoff_lon DOUBLE, dropoff_lat DOUBLE,
  fare DOUBLE, tip DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

CREATE VIEW profits AS
SELECT window_end, median(fare + tip) AS profit,
       floor((pickup_lon + 74.916578) / 0.002993)::INT + 1 AS x,
       floor((41.477182778 - pickup_lat) / 0.002245778)::INT + 1 AS y
FROM HOP(trips, dropoff_time, INTERVAL '5' MINUTE, INTERVAL '15' MINUTE)
WHERE x BETWEEN 1 AND 600 AND y BETWEEN 1 AND 600 AND fare > 0 AND tip >= 0
GROUP BY ALL;

CREATE VIEW arrivals AS
SELECT window_end, count(*) AS empty_taxis,
       floor((dropoff_lon + 74.916578) / 0.002993)::INT + 1 AS x,
       floor((41.477182778 - dropoff_lat) / 0.002245778)::INT + 1 AS y
FROM HOP(trips, dropoff_time, INTERVAL '5' MINUTE, INTERVAL '30' MINUTE)
WHERE x BETWEEN 1 AND 600 AND y BETWEEN 1 AND 600
GROUP BY ALL;

INSERT INTO profitable_cells
SELECT window_end, x || '.' || y AS cell, empty_taxis, profit, profit / empty_taxis AS profitability
FROM profits JOIN arrivals USING (window_end, x, y)
QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY profitability DESC, x, y) <= 10;
