CREATE TABLE t (time TIMESTAMP, n INT) WITH (event_time = 'time');
CREATE TABLE parts (n INT) WITH (format = 'parquet');
CREATE TABLE peaks (peak INT) WITH (corrections = 'append');
INSERT INTO sums SELECT sum(n) AS total FROM TUMBLE(t, time, INTERVAL '1' MINUTE) GROUP BY window_start;
INSERT INTO parts SELECT count(*) FROM TUMBLE(t, time, INTERVAL '1' MINUTE) GROUP BY window_start;
INSERT INTO peaks SELECT max(n) FROM TUMBLE(t, time, INTERVAL '1' MINUTE) GROUP BY window_start;
INSERT INTO running SELECT sum(n) OVER (ORDER BY time) AS total FROM t QUALIFY n % 100 = 99;
