-- Nexmark q16 for Flink.
SELECT channel, DATE_FORMAT(ts, 'yyyy-MM-dd') AS `day`, max(DATE_FORMAT(ts, 'HH:mm')) AS last_minute,
  count(*) AS bids,
  count(*) FILTER (WHERE price < 10000) AS low_bids,
  count(*) FILTER (WHERE price BETWEEN 10000 AND 999999) AS middle_bids,
  count(*) FILTER (WHERE price > 999999) AS high_bids,
  count(DISTINCT bidder) AS bidders,
  count(DISTINCT bidder) FILTER (WHERE price < 10000) AS low_bidders,
  count(DISTINCT bidder) FILTER (WHERE price BETWEEN 10000 AND 999999) AS middle_bidders,
  count(DISTINCT bidder) FILTER (WHERE price > 999999) AS high_bidders,
  count(DISTINCT auction) AS auctions,
  count(DISTINCT auction) FILTER (WHERE price < 10000) AS low_auctions,
  count(DISTINCT auction) FILTER (WHERE price BETWEEN 10000 AND 999999) AS middle_auctions,
  count(DISTINCT auction) FILTER (WHERE price > 999999) AS high_auctions
FROM bid GROUP BY channel, DATE_FORMAT(ts, 'yyyy-MM-dd');
