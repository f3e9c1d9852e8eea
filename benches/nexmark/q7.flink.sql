-- Nexmark q7 for Flink.
SELECT auction, price, bidder, ts, extra FROM (
  SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
  FROM TUMBLE(TABLE bid, DESCRIPTOR(ts), INTERVAL '10' SECOND)
) WHERE place <= 1;
