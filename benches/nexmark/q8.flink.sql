-- Nexmark q8 for Flink.
SELECT p.id, p.name, p.window_start FROM (
  SELECT window_start, window_end, id, name FROM TUMBLE(TABLE person, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, id, name
) p JOIN (
  SELECT window_start, window_end, seller FROM TUMBLE(TABLE auction, DESCRIPTOR(ts), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller
) a ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;
