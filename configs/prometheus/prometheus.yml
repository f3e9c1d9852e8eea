# Scrapes a whole Fogline fleet through its cloud, from a Prometheus on the cloud's machine.
# Fogs and edges are found as they join, and need no open port.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

# If the cloud has a --token-file, copy it beside this file and enable all the `authorization` lines.
# Prometheus 2.42 needs their `type` for discovery, though it is the default.
scrape_configs:
  - job_name: fogline
    # authorization: { type: Bearer, credentials_file: token }
    http_sd_configs:
      - url: http://127.0.0.1:7480/api/v1/targets
        refresh_interval: 15s
        # authorization: { type: Bearer, credentials_file: token }

  # The gauges of queries with `connector = 'prometheus'`. An edge that runs such a query serves them on its
  # own --http port: add that to the targets.
  - job_name: fogline-results
    metrics_path: /metrics/results
    # authorization: { type: Bearer, credentials_file: token }
    static_configs:
      - targets: ["127.0.0.1:7480"]
