-- Nexmark q4 for Flink.
SELECT category, avg(CAST(price AS DOUBLE)) AS mean_price FROM (
  SELECT a.id, a.category, max(b.price) AS price
  FROM auction a JOIN bid b ON b.auction = a.id AND b.ts BETWEEN a.ts AND a.expires
  GROUP BY a.id, a.category
) GROUP BY category;
