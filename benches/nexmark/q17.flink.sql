-- Nexmark q17 for Flink.
SELECT auction, DATE_FORMAT(ts, 'yyyy-MM-dd') AS `day`,
  count(*) AS bids,
  count(*) FILTER (WHERE price < 10000) AS low_bids,
  count(*) FILTER (WHERE price BETWEEN 10000 AND 999999) AS middle_bids,
  count(*) FILTER (WHERE price > 999999) AS high_bids,
  min(price) AS lowest, max(price) AS highest, avg(price) AS mean, sum(price) AS total
FROM bid GROUP BY auction, DATE_FORMAT(ts, 'yyyy-MM-dd');
