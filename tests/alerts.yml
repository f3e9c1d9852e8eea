# For `promtool test rules`. Each alert is shown both silent and firing.
rule_files:
  - ../configs/prometheus/alerts.yml

tests:
  - name: an edge goes, and later the cloud
    interval: 1m
    input_series:
      - series: 'up{job="fogline", role="cloud", instance="cloud"}'
        values: 1x10 0x10
      - series: 'up{job="fogline", role="fog", instance="fog-1"}'
        values: 1x10 0x10
      - series: 'up{job="fogline", role="edge", instance="edge-1"}'
        values: 1x3 0x17
    alert_rule_test:
      - { eval_time: 5m, alertname: FoglineNodeDown, exp_alerts: [] }
      - eval_time: 8m
        alertname: FoglineNodeDown
        exp_alerts:
          - exp_labels: { severity: critical, job: fogline, role: edge, instance: edge-1 }
            exp_annotations:
              summary: "The edge edge-1 is down"
              description: "Its rows wait on the edges. After `--max-wait` windows close without them, and are corrected when they come."
      - { eval_time: 8m, alertname: FoglineCloudDown, exp_alerts: [] }
      - { eval_time: 15m, alertname: FoglineNodeDown, exp_alerts: [] }
      - eval_time: 15m
        alertname: FoglineCloudDown
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: "The cloud is down"
              description: "No results come, and edges spool until it is back."

  - name: two fogs that each fit the budget break it together
    interval: 1m
    input_series:
      - series: 'fogline_uplink_bytes_total{job="fogline", fog="a"}'
        values: 0+42000x30
      - series: 'fogline_uplink_bytes_total{job="fogline", fog="b"}'
        values: 0x10 48000+48000x19
      - series: 'fogline_uplink_budget_bytes_per_second{job="fogline", bound="max"}'
        values: 1000x30
      - series: 'fogline_uplink_budget_bytes_per_second{job="fogline", bound="min"}'
        values: 550x30
    alert_rule_test:
      - { eval_time: 13m, alertname: FoglineOverBudget, exp_alerts: [] }
      - eval_time: 20m
        alertname: FoglineOverBudget
        exp_alerts:
          - exp_labels: { severity: warning, job: fogline }
            exp_annotations:
              summary: "The uplink carries 1.5kB/s, which is over its budget"
              description: "`fogline status` gives the least budget that would do, if no placement fits."

  - name: a spool fills
    interval: 1m
    input_series:
      - series: 'fogline_spool_bytes{instance="edge-1"}'
        values: 500x10 900x10
      - series: 'fogline_spool_limit_bytes{instance="edge-1"}'
        values: 1000x21
    alert_rule_test:
      - { eval_time: 12m, alertname: FoglineSpoolFilling, exp_alerts: [] }
      - eval_time: 18m
        alertname: FoglineSpoolFilling
        exp_alerts:
          - exp_labels: { severity: warning, instance: edge-1 }
            exp_annotations:
              summary: "The spool of edge-1 is 90% full"
              description: "When it is full the edge pushes back on its sources, or sheds rows."

  - name: one topic recovers from a miss and one does not
    interval: 1m
    input_series:
      - series: 'fogline_topic_p90_seconds{topic="moved"}'
        values: 0.4x2 0.05x10
      - series: 'fogline_topic_p90_seconds{topic="slow"}'
        values: 0.25x13
      - series: 'fogline_topic_target_seconds{topic="moved"}'
        values: 0.1x13
      - series: 'fogline_topic_target_seconds{topic="slow"}'
        values: 0.1x13
    alert_rule_test:
      - { eval_time: 2m, alertname: FoglineTopicMissingTarget, exp_alerts: [] }
      - eval_time: 10m
        alertname: FoglineTopicMissingTarget
        exp_alerts:
          - exp_labels: { severity: warning, topic: slow }
            exp_annotations:
              summary: "The p90 of topic slow is 250ms, which is over its target"
              description: "Moves have not helped. `fogline topics status` shows each broker's load."

  - name: a daily query may wait longer than a quarter-hourly one
    interval: 1m
    input_series:
      - series: 'fogline_watermark_wait_seconds{query="daily"}'
        values: 0+60x40
      - series: 'fogline_watermark_wait_seconds{query="revenue"}'
        values: 0+60x40
      - series: 'fogline_watermark_step_seconds{query="daily"}'
        values: 86400x40
      - series: 'fogline_watermark_step_seconds{query="revenue"}'
        values: 900x40
    alert_rule_test:
      - { eval_time: 24m, alertname: FoglineWatermarkStuck, exp_alerts: [] }
      - eval_time: 30m
        alertname: FoglineWatermarkStuck
        exp_alerts:
          - exp_labels: { severity: warning, query: revenue }
            exp_annotations:
              summary: "The watermark of revenue has not moved for 30m 0s"
              description: "Its windows stay open. `fogline status` names the edge that holds it."

  - name: one query is owed an edge for a while, and one for good
    interval: 1m
    input_series:
      - series: 'fogline_owed_edges{query="brief"}'
        values: 1x40 0x40
      - series: 'fogline_owed_edges{query="revenue"}'
        values: 1x40 2x40
    alert_rule_test:
      - { eval_time: 55m, alertname: FoglineEdgeOwed, exp_alerts: [] }
      - eval_time: 65m
        alertname: FoglineEdgeOwed
        exp_alerts:
          - exp_labels: { severity: warning, query: revenue }
            exp_annotations:
              summary: "The query revenue has gone on without some edges for an hour"
              description: "Its results lack their rows. `fogline status` names them; `fogline forget` one that is not coming back."

  - name: late rows alert only when they are set aside, and not again after the cloud was down
    interval: 1m
    input_series:
      - series: 'fogline_cloud_late_rows_total{query="revenue"}'
        values: 0+5x30
      - series: 'fogline_corrections_total{query="revenue"}'
        values: 0+1x30
      - series: 'fogline_set_aside_rows_total{query="revenue"}'
        values: 0x10 3x19 stale _x30 3x10
    promql_expr_test:
      - { eval_time: 9m, expr: 'ALERTS{query="revenue"}', exp_samples: [] }
    alert_rule_test:
      - eval_time: 13m
        alertname: FoglineRowsSetAside
        exp_alerts:
          - exp_labels: { severity: critical, query: revenue }
            exp_annotations:
              summary: "The query revenue could not count some late rows"
              description: "They came for windows that can no longer be corrected, and are in _late.csv, beside the results."
      - { eval_time: 25m, alertname: FoglineRowsSetAside, exp_alerts: [] }
      - { eval_time: 65m, alertname: FoglineRowsSetAside, exp_alerts: [] }

  - name: a sink stalls briefly, and then for good
    interval: 1m
    input_series:
      - series: fogline_sink_stalled
        values: 1 0 1x5
    alert_rule_test:
      - { eval_time: 3m, alertname: FoglineSinkStalled, exp_alerts: [] }
      - eval_time: 5m
        alertname: FoglineSinkStalled
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: "A network sink's receiver takes no rows"
              description: "`fogline status` names it. Its rows wait in a queue until it is back."

  - name: a sink's queue fills, and its receiver refuses a row once
    interval: 1m
    input_series:
      - series: fogline_sink_queue_bytes{query="alerts"}
        values: 0+10x20
      - series: fogline_sink_queue_limit_bytes{query="alerts"}
        values: 200x20
      - series: fogline_sink_dead_letters_total{query="alerts"}
        values: 0 0 1x18
    alert_rule_test:
      - { eval_time: 10m, alertname: FoglineSinkQueueFilling, exp_alerts: [] }
      - eval_time: 12m
        alertname: FoglineSinkQueueFilling
        exp_alerts:
          - exp_labels: { severity: critical, query: alerts }
            exp_annotations:
              summary: "The queue of alerts is 60% full"
              description: "Once it is full, it holds back every query. Bring its receiver back, or cancel the query."
      - { eval_time: 1m, alertname: FoglineDeadLetters, exp_alerts: [] }
      - eval_time: 3m
        alertname: FoglineDeadLetters
        exp_alerts:
          - exp_labels: { severity: warning, query: alerts }
            exp_annotations:
              summary: "The receiver of alerts refuses rows"
              description: "They are in _alerts.dead.csv, beside the results."
      - { eval_time: 15m, alertname: FoglineDeadLetters, exp_alerts: [] }

  - name: a query is stopped
    interval: 1m
    input_series:
      - series: 'fogline_query_stopped{query="routes"}'
        values: 0x3 1x3
    alert_rule_test:
      - { eval_time: 2m, alertname: FoglineQueryStopped, exp_alerts: [] }
      - eval_time: 5m
        alertname: FoglineQueryStopped
        exp_alerts:
          - exp_labels: { severity: critical, query: routes }
            exp_annotations:
              summary: "The query routes has been stopped"
              description: "`fogline status` says why."

  - name: late rows are not lost, but shed ones are
    interval: 1m
    input_series:
      - series: 'fogline_rows_total{job="fogline", instance="edge-1", outcome="late"}'
        values: 0+5x20
      - series: 'fogline_rows_total{job="fogline", instance="edge-1", outcome="shed"}'
        values: 0x10 7x9
    alert_rule_test:
      - { eval_time: 9m, alertname: FoglineRowsLost, exp_alerts: [] }
      - eval_time: 13m
        alertname: FoglineRowsLost
        exp_alerts:
          - exp_labels: { severity: critical, job: fogline, instance: edge-1 }
            exp_annotations:
              summary: "edge-1 has shed rows, or could not read a batch"
              description: "Its log says which."

  - name: one edge sheds while it cannot be scraped, and one had shed long before
    interval: 1m
    input_series:
      - series: 'fogline_rows_total{job="fogline", instance="edge-1", outcome="shed"}'
        values: 0x20 stale _x60 5000x30
      - series: 'fogline_rows_total{job="fogline", instance="edge-2", outcome="shed"}'
        values: 7x20 stale _x60 7x30
    alert_rule_test:
      - eval_time: 85m
        alertname: FoglineRowsLost
        exp_alerts:
          - exp_labels: { severity: critical, job: fogline, instance: edge-1 }
            exp_annotations:
              summary: "edge-1 has shed rows, or could not read a batch"
              description: "Its log says which."
      - { eval_time: 100m, alertname: FoglineRowsLost, exp_alerts: [] }

  - name: one fog runs out of quota until its month ends, and one has a brief catch-up
    interval: 1m
    input_series:
      - series: 'fogline_fog_quota_limit_bytes{job="fogline", fog="a"}'
        values: 1000x130
      - series: 'fogline_fog_quota_projected_bytes{job="fogline", fog="a"}'
        values: 900x10 1500x99 0x19
      - series: 'fogline_fog_quota_used_up{job="fogline", fog="a"}'
        values: 0x90 1x19 0x19
      - series: 'fogline_fog_quota_limit_bytes{job="fogline", fog="b"}'
        values: 1000x130
      - series: 'fogline_fog_quota_projected_bytes{job="fogline", fog="b"}'
        values: 900x50 3000x39 900x39
      - series: 'fogline_fog_quota_used_up{job="fogline", fog="b"}'
        values: 0x130
    alert_rule_test:
      - { eval_time: 60m, alertname: FoglineQuotaRunningOut, exp_alerts: [] }
      - eval_time: 80m
        alertname: FoglineQuotaRunningOut
        exp_alerts:
          - exp_labels: { severity: warning, job: fogline, fog: a }
            exp_annotations:
              summary: "The fog a is heading for 150% of its monthly quota"
              description: "Its results come later to save bytes, and stop at the limit. `fogline status` gives its use."
      - { eval_time: 80m, alertname: FoglineQuotaUsedUp, exp_alerts: [] }
      - { eval_time: 100m, alertname: FoglineQuotaRunningOut, exp_alerts: [] }
      - eval_time: 100m
        alertname: FoglineQuotaUsedUp
        exp_alerts:
          - exp_labels: { severity: critical, job: fogline, fog: a }
            exp_annotations:
              summary: "The fog a has used up its monthly quota"
              description: "Rows wait on its edges until the month ends, or until it has a larger `--uplink-quota`."
      - { eval_time: 120m, alertname: FoglineQuotaUsedUp, exp_alerts: [] }
