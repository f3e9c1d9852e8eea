groups:
  - name: fogline
    rules:
      - alert: FoglineCloudDown
        expr: absent(up{job="fogline", role="cloud"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The cloud is down
          description: No results come, and edges spool until it is back.

      # While the cloud is down every scrape fails, and one alert says so.
      - alert: FoglineNodeDown
        expr: up{role=~"fog|edge"} == 0 and on (job) up{job="fogline", role="cloud"} == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The {{ $labels.role }} {{ $labels.instance }} is down
          description: Its rows wait on the edges. After `--max-wait` windows close without them, and are corrected when they come.

      - alert: FoglineOverBudget
        expr: >-
          sum by (job) (rate(fogline_uplink_bytes_total[2m]))
          > max by (job) (fogline_uplink_budget_bytes_per_second{bound="max"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The uplink carries {{ $value | humanize }}B/s, which is over its budget
          description: "`fogline status` gives the least budget that would do, if no placement fits."

      # A start or a catch-up lifts the projection for a while.
      - alert: FoglineQuotaRunningOut
        expr: >-
          fogline_fog_quota_projected_bytes / fogline_fog_quota_limit_bytes > 1
          unless fogline_fog_quota_used_up == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The fog {{ $labels.fog }} is heading for {{ $value | humanizePercentage }} of its monthly quota
          description: Its results come later to save bytes, and stop at the limit. `fogline status` gives its use.

      - alert: FoglineQuotaUsedUp
        expr: fogline_fog_quota_used_up == 1
        labels: { severity: critical }
        annotations:
          summary: The fog {{ $labels.fog }} has used up its monthly quota
          description: Rows wait on its edges until the month ends, or until it has a larger `--uplink-quota`.

      # At half, an edge asks for a checkpoint, which normally empties its spool.
      - alert: FoglineSpoolFilling
        expr: fogline_spool_bytes / fogline_spool_limit_bytes > 0.75
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The spool of {{ $labels.instance }} is {{ $value | humanizePercentage }} full
          description: When it is full the edge pushes back on its sources, or sheds rows.

      - alert: FoglineTopicMissingTarget
        expr: fogline_topic_p90_seconds > fogline_topic_target_seconds
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The p90 of topic {{ $labels.topic }} is {{ $value | humanizeDuration }}, which is over its target
          description: Moves have not helped. `fogline topics status` shows each broker's load.

      # The watermark's lag would not do: it is years for replayed data, and long for long windows.
      - alert: FoglineWatermarkStuck
        expr: fogline_watermark_wait_seconds > fogline_watermark_step_seconds + 600
        labels: { severity: warning }
        annotations:
          summary: The watermark of {{ $labels.query }} has not moved for {{ $value | humanizeDuration }}
          description: Its windows stay open. `fogline status` names the edge that holds it.

      - alert: FoglineEdgeOwed
        expr: fogline_owed_edges > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The query {{ $labels.query }} has gone on without some edges for an hour
          description: Its results lack their rows. `fogline status` names them; `fogline forget` one that is not coming back.

      # Late rows are counted, and so are no fault. This count outlives the cloud's process, so it is
      # compared with the last that was seen.
      - alert: FoglineRowsSetAside
        expr: >-
          fogline_set_aside_rows_total > 0
          unless fogline_set_aside_rows_total == last_over_time(fogline_set_aside_rows_total[1d] offset 10m)
        labels: { severity: critical }
        annotations:
          summary: The query {{ $labels.query }} could not count some late rows
          description: They came for windows that can no longer be corrected, and are in _late.csv, beside the results.

      - alert: FoglineSinkStalled
        expr: fogline_sink_stalled == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A network sink's receiver takes no rows
          description: "`fogline status` names it. Its rows wait in a queue until it is back."

      - alert: FoglineSinkQueueFilling
        expr: fogline_sink_queue_bytes / fogline_sink_queue_limit_bytes > 0.5
        labels: { severity: critical }
        annotations:
          summary: The queue of {{ $labels.query }} is {{ $value | humanizePercentage }} full
          description: Once it is full, it holds back every query. Bring its receiver back, or cancel the query.

      # A series that starts above zero has no rise for increase() to see.
      - alert: FoglineDeadLetters
        expr: >-
          fogline_sink_dead_letters_total > 0
          unless fogline_sink_dead_letters_total == fogline_sink_dead_letters_total offset 10m
        labels: { severity: warning }
        annotations:
          summary: The receiver of {{ $labels.query }} refuses rows
          description: They are in _{{ $labels.query }}.dead.csv, beside the results.

      - alert: FoglineQueryStopped
        expr: fogline_query_stopped == 1
        labels: { severity: critical }
        annotations:
          summary: The query {{ $labels.query }} has been stopped
          description: "`fogline status` says why."

      # An edge sheds mostly while it is cut off and cannot be scraped, and increase() misses a rise
      # across such a gap. So its counts are compared with the last that were seen.
      - alert: FoglineRowsLost
        expr: >-
          sum by (job, instance) (fogline_rows_total{outcome="shed"} > 0
          unless fogline_rows_total == last_over_time(fogline_rows_total{outcome="shed"}[1d] offset 10m))
          or sum by (job, instance) (fogline_spool_damaged_batches_total > 0
          unless fogline_spool_damaged_batches_total == last_over_time(fogline_spool_damaged_batches_total[1d] offset 10m))
          or sum by (job, instance) (increase(fogline_unusable_batches_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has shed rows, or could not read a batch"
          description: Its log says which.
