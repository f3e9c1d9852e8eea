-- Nexmark q18 for Flink.
SELECT auction, bidder, price, channel, url, ts, extra FROM (
  SELECT *, row_number() OVER (PARTITION BY auction, bidder ORDER BY ts DESC) AS place FROM bid
) WHERE place <= 1;
