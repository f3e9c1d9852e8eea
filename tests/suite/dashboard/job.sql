CREATE TABLE readings (taken TIMESTAMP, id BIGINT) WITH (event_time = 'taken', epoch_unit = 'ms');

INSERT INTO counts
SELECT window_start, sum(id) AS total
FROM TUMBLE(readings, taken, INTERVAL '2' SECOND)
WHERE CAST(id AS VARCHAR) <> '<script>alert(2)</script>'
GROUP BY window_start;

-- Values that a page could round, confuse or run.
INSERT INTO odd
SELECT 9223372036854775807 - id AS big,
       CASE id WHEN 1 THEN '' WHEN 2 THEN 'NULL' WHEN 3 THEN '<img src=x onerror=alert(3)>' END
         AS "<u>note</u>"
FROM readings
WHERE id < 4;
