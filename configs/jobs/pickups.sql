-- Pickups for each taxi zone. For the TLC's for-hire files, which have no totals.
CREATE TABLE trips (pickup_time TIMESTAMP, pickup_zone INT)
WITH (preset = 'tlc', event_time = 'pickup_time', max_delay = '1 minute');

INSERT INTO pickups
SELECT window_start, pickup_zone, count(*) AS trips
FROM TUMBLE(trips, pickup_time, INTERVAL '15' MINUTE)
GROUP BY window_start, pickup_zone;
