-- Nexmark q5 for Flink.
SELECT auction, bids FROM (
  SELECT *, row_number() OVER (PARTITION BY window_start, window_end ORDER BY bids DESC) AS place FROM (
    SELECT window_start, window_end, auction, count(*) AS bids
    FROM HOP(TABLE bid, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
    GROUP BY window_start, window_end, auction)
) WHERE place <= 1;
