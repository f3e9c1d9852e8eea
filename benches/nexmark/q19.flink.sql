-- Nexmark q19 for Flink.
SELECT * FROM (
  SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC) AS place FROM bid
) WHERE place <= 10;
