-- Nexmark q21 for Flink.
SELECT auction, bidder, price, channel,
       CASE lower(channel) WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
            ELSE REGEXP_EXTRACT(url, '(?:^|&)channel_id=([^&]*)', 1) END AS channel_id
FROM bid
WHERE lower(channel) IN ('apple', 'baidu', 'facebook', 'google') OR REGEXP(url, '(?:^|&)channel_id=');
