-- Nexmark q0 for Flink.
SELECT auction, bidder, price, ts, extra FROM bid;
