-- DEBS 2015 Grand Challenge, query 1: the ten most frequent routes of the last 30 minutes.
-- For TLC files with coordinates, up to mid-2016.
--
-- Unlike the original, it reports once a minute and not at every change, gives a row for each
-- route, breaks ties by cell and not by the freshest trip, and has no delay column.
CREATE TABLE trips (
  dropoff_time TIMESTAMP, pickup_lon DOUBLE, pickup_lat DOUBLE, dropoff_lon DOUBLE, dropoff_lat DOUBLE
) WITH (preset = 'tlc', event_time = 'dropoff_time', max_delay = '1 minute');

-- Cells are 500 m wide, and cell 1.1 is centred on 41.474937, -74.913585.
CREATE VIEW routes AS
SELECT dropoff_time,
       round((pickup_lon + 74.913585) / 0.005986)::INT + 1 AS x0,
       round((41.474937 - pickup_lat) / 0.004491556)::INT + 1 AS y0,
       round((dropoff_lon + 74.913585) / 0.005986)::INT + 1 AS x1,
       round((41.474937 - dropoff_lat) / 0.004491556)::INT + 1 AS y1
FROM trips;

INSERT INTO frequent_routes
SELECT window_end, row_number() OVER (PARTITION BY window_end ORDER BY count(*) DESC, x0, y0, x1, y1) AS place,
       x0 || '.' || y0 AS start_cell, x1 || '.' || y1 AS end_cell, count(*) AS trips
FROM HOP(routes, dropoff_time, INTERVAL '1' MINUTE, INTERVAL '30' MINUTE)
WHERE x0 BETWEEN 1 AND 300 AND y0 BETWEEN 1 AND 300 AND x1 BETWEEN 1 AND 300 AND y1 BETWEEN 1 AND 300
GROUP BY window_end, x0, y0, x1, y1
QUALIFY place <= 10;
