-- Nexmark q13 for Flink.
SELECT auction, bidder, price, ts, `value` FROM bid JOIN side ON `key` = MOD(auction, 10000);
