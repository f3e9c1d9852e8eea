CREATE TABLE trips (ended TIMESTAMP, zone VARCHAR, fare DOUBLE) WITH (event_time = 'ended');

INSERT INTO fares
SELECT zone, count(*) AS trips, sum(fare) AS total, avg(fare) AS mean, max(fare) AS most
FROM TUMBLE(trips, ended, INTERVAL '1' MINUTE)
GROUP BY window_start, zone;
