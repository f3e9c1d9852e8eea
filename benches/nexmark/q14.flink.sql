-- Nexmark q14 for Flink.
SELECT auction, bidder, price * 0.908 AS euros,
       CASE WHEN HOUR(ts) BETWEEN 8 AND 18 THEN 'dayTime'
            WHEN HOUR(ts) IN (7, 19) THEN 'otherTime' ELSE 'nightTime' END AS time_of_day,
       ts, extra, CHAR_LENGTH(extra) - CHAR_LENGTH(REPLACE(extra, 'c', '')) AS letters
FROM bid WHERE price * 0.908 > 1000000 AND price * 0.908 < 50000000;
