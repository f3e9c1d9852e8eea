CREATE TABLE readings (taken TIMESTAMP, room VARCHAR, celsius DOUBLE)
WITH (event_time = 'taken', epoch_unit = 'ms');

INSERT INTO means
SELECT window_start, room, avg(celsius) AS mean
FROM TUMBLE(readings, taken, INTERVAL '1' SECOND)
GROUP BY window_start, room;
