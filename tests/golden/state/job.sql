-- Every aggregate, on each kind of value that it stores, and every other operator with state.
CREATE TABLE t (ts TIMESTAMP, k VARCHAR, n BIGINT, x DOUBLE, m DECIMAL(9, 2), p BOOLEAN) WITH (event_time = 'ts');

INSERT INTO sums
SELECT k, count(*), count(x), count_if(p), sum(n), sum(x), sum(m), avg(m), bool_and(p), bool_or(p)
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_start, k;

INSERT INTO extremes
SELECT min(n), max(x), min(m), max(k), min(ts), arg_min(k, x), arg_max(m, ts), arg_max(p, k)
FROM HOP(t, ts, INTERVAL 5 MINUTE, INTERVAL 1 HOUR) GROUP BY window_start;

INSERT INTO moments
SELECT round(var_samp(x), 6), round(var_pop(n), 6), round(stddev_samp(m), 6), round(stddev_pop(x), 6),
       round(covar_samp(x, n), 6), round(covar_pop(x, n), 6), round(corr(x, n), 6),
       round(regr_slope(x, n), 6), round(regr_intercept(x, n), 6)
FROM TUMBLE(t, ts, INTERVAL 1 DAY, 'Asia/Kolkata') GROUP BY window_start;

INSERT INTO tallies
SELECT p, count(DISTINCT k), count(DISTINCT x), median(m), median(k), quantile_cont(ts, 0.9), quantile_disc(n, 0.25),
       approx_quantile(x, 0.5), approx_count_distinct(k), approx_count_distinct(n), approx_count_distinct(x),
       approx_count_distinct(m)
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_start, p;

INSERT INTO sessions
SELECT k, window_start, window_end, sum(n) FROM SESSION(t, ts, INTERVAL 4 MINUTE) GROUP BY ALL;

CREATE VIEW counts AS SELECT window_end, k, count(*) AS n FROM TUMBLE(t, ts, INTERVAL 5 MINUTE) GROUP BY ALL;
INSERT INTO regrouped SELECT k, max(n) FROM TUMBLE(counts, window_end, INTERVAL 1 HOUR) GROUP BY window_start, k;

INSERT INTO instants SELECT DISTINCT ts, p FROM t;

INSERT INTO pairs
SELECT a.n, b.x FROM TUMBLE(t, ts, INTERVAL 1 HOUR) a JOIN TUMBLE(t, ts, INTERVAL 1 HOUR) b
ON a.window_end = b.window_end AND a.k = b.k AND a.n < b.n;

INSERT INTO ranked
SELECT n, lead(n) OVER w AS next, rank() OVER w AS place, dense_rank() OVER w AS level
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) WINDOW w AS (PARTITION BY window_end ORDER BY x DESC);

INSERT INTO leaders
SELECT n FROM TUMBLE(t, ts, INTERVAL 1 HOUR) QUALIFY row_number() OVER (PARTITION BY window_end ORDER BY x) <= 3;

INSERT INTO tracked
SELECT row_number() OVER w AS nth, lag(m, 2) OVER w AS earlier, first_value(n) OVER w AS earliest,
       last_value(p IGNORE NULLS) OVER w AS known, kalman(x, 1, 2) OVER w AS smooth, sum(x) OVER w AS total,
       median(n) OVER (w ROWS 2 PRECEDING) AS middle, min(m) OVER (w RANGE INTERVAL 9 MINUTE PRECEDING) AS low
FROM t WINDOW w AS (PARTITION BY k ORDER BY ts);
