-- The functions with state that job.sql lacks, on the same table.
CREATE TABLE t (ts TIMESTAMP, k VARCHAR, n BIGINT, x DOUBLE, m DECIMAL(9, 2), p BOOLEAN) WITH (event_time = 'ts');

INSERT INTO ordered
SELECT first(k), last(m), any_value(p ORDER BY x DESC NULLS FIRST), arg_min_null(k, x), arg_max_null(p, n),
       arg_min_nulls_last(n, k), arg_max_nulls_last(x, p), mode(k), mode(x), mode(m ORDER BY k DESC, p),
       string_agg(k), string_agg(DISTINCT p, '; '), string_agg(n ORDER BY x, m DESC)
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_start;

INSERT INTO totals
SELECT p, sum(DISTINCT m), bit_and(n), bit_or(n), bit_xor(n), mad(m), entropy(k), fsum(n), favg(m),
       round(product(x / 16), 6), round(weighted_avg(x, n), 6), round(geomean(if(n > 0, 2, 1)), 6)
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_start, p;

INSERT INTO moments
SELECT round(skewness(x), 6), round(kurtosis(x), 6), round(kurtosis_pop(n), 6), round(sem(x), 6), regr_count(x, n),
       round(regr_avgx(x, n), 6), round(regr_avgy(x, n), 6), round(regr_sxx(x, n), 4), round(regr_syy(x, n), 4),
       round(regr_sxy(x, n), 4), round(regr_r2(x, n), 6)
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_start;

INSERT INTO ranked
SELECT ntile(4) OVER w AS quarter, percent_rank() OVER w AS below, cume_dist() OVER w AS within,
       lead(p IGNORE NULLS) OVER w AS next
FROM TUMBLE(t, ts, INTERVAL 1 HOUR) WINDOW w AS (PARTITION BY window_end ORDER BY x DESC);

INSERT INTO tracked
SELECT nth_value(m, 5) OVER w AS fifth, first_value(p IGNORE NULLS) OVER w AS earliest, last_value(x) OVER w AS own,
       lag(p, 2 IGNORE NULLS) OVER w AS earlier, nth_value(n, 2) OVER (w ROWS 2 PRECEDING) AS middle,
       last_value(p IGNORE NULLS) OVER (w ROWS 1 PRECEDING) AS known, arg_max_null(p, x) OVER w AS best
FROM t WINDOW w AS (PARTITION BY k ORDER BY ts);
