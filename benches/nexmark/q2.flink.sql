-- Nexmark q2 for Flink.
SELECT auction, price FROM bid WHERE MOD(auction, 123) = 0;
