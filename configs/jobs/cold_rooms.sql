-- Cold rooms with Zigbee thermometers. docs/recipes.md explains each query, and how to run them.

-- The readings
CREATE TABLE readings (ts TIMESTAMP DEFAULT now(), _edge VARCHAR, _topic VARCHAR, temperature DOUBLE)
WITH (event_time = 'ts');

CREATE VIEW temperatures AS
SELECT ts, _edge AS room, split_part(_topic, '/', 2) AS sensor, temperature AS celsius
FROM readings WHERE temperature IS NOT NULL;

-- Over a threshold for five minutes
CREATE TABLE alarms (sensor VARCHAR, ts TIMESTAMP, is_on BOOLEAN)
WITH (at = 'edge', connector = 'mqtt', url = 'mqtt://localhost:1883/alarms/{sensor}', retain = 'true');

INSERT INTO alarms
WITH steps AS (
  SELECT *, celsius > 8 AS is_warm,
         lag(celsius > 8, 1, false) OVER (PARTITION BY sensor ORDER BY ts) AS was_warm
  FROM temperatures),
spells AS (
  SELECT *, max(ts) FILTER (WHERE is_warm AND NOT was_warm) OVER (PARTITION BY sensor ORDER BY ts) AS since
  FROM steps),
states AS (
  SELECT sensor, ts, is_warm AND ts - since >= INTERVAL '5' MINUTE AS is_on FROM spells)
SELECT * FROM states
QUALIFY is_on <> lag(is_on, 1, false) OVER (PARTITION BY sensor ORDER BY ts);

-- A silent sensor
CREATE TABLE silent (text VARCHAR)
WITH (connector = 'http', url = 'https://chat.example/hooks/{secret}');

INSERT INTO silent
SELECT sensor || ' in ' || room || ' has been silent since ' || strftime(max(ts), '%H:%M')
FROM SESSION(temperatures, ts, INTERVAL '30' MINUTE) GROUP BY window_end, room, sensor;

-- Report only on change
CREATE TABLE changes (sensor VARCHAR, celsius DOUBLE)
WITH (at = 'edge', connector = 'mqtt', url = 'mqtt://localhost:1883/changes/{sensor}');

INSERT INTO changes
SELECT sensor, celsius FROM temperatures
QUALIFY round(celsius) IS DISTINCT FROM lag(round(celsius)) OVER (PARTITION BY sensor ORDER BY ts);

-- Hourly figures in PostgreSQL
CREATE TABLE hourly (hour TIMESTAMP, room VARCHAR, mean DOUBLE, highest DOUBLE, readings BIGINT)
WITH (connector = 'postgres', url = 'postgres://fogline@localhost:5432/rooms');

INSERT INTO hourly
SELECT window_start, room, avg(celsius), max(celsius), count(*)
FROM TUMBLE(temperatures, ts, INTERVAL '1' HOUR) GROUP BY window_start, room;

-- History in InfluxDB
CREATE TABLE history (time TIMESTAMP, room VARCHAR, sensor VARCHAR, celsius DOUBLE)
WITH (connector = 'http', format = 'influx', url = 'http://localhost:8086/write?db=rooms');

INSERT INTO history
SELECT window_start, room, sensor, avg(celsius)
FROM TUMBLE(temperatures, ts, INTERVAL '5' MINUTE) GROUP BY window_start, room, sensor;

-- The current value in Prometheus
CREATE TABLE current (ts TIMESTAMP, room VARCHAR, sensor VARCHAR, celsius DOUBLE) WITH (connector = 'prometheus');

INSERT INTO current SELECT ts, room, sensor, celsius FROM temperatures;
