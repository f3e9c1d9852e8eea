-- Nexmark q20 for Flink.
SELECT b.auction, b.bidder, b.price, b.channel, b.url, CAST(b.ts AS TIMESTAMP(3)) AS bid_ts, b.extra AS bid_extra,
       a.item, a.description, a.initial_bid, a.reserve, CAST(a.ts AS TIMESTAMP(3)) AS ts, a.expires, a.seller, a.category, a.extra
FROM auction a JOIN bid b ON b.auction = a.id WHERE a.category = 10;
