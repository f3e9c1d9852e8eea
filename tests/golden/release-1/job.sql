CREATE TABLE t (time TIMESTAMP, n INT) WITH (event_time = 'time');
CREATE TABLE parts (n INT) WITH (format = 'parquet');
INSERT INTO parts SELECT n FROM t;
INSERT INTO sums SELECT sum(n) AS total FROM TUMBLE(t, time, INTERVAL '1' MINUTE) GROUP BY window_start;
