//! Real Prometheus, the shipped configs, and what the metrics say of a running cluster.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fogline_protocol::status::EdgeState;
use serde_json::Value;

use crate::support::cluster::{Cluster, wait_for};
use crate::support::command::assert_succeeds;
use crate::support::prometheus::{self, Prometheus, assert_promtool_accepts};
use crate::support::relay::Relay;

const JOB: &str = "
CREATE TABLE readings (ts TIMESTAMP, sensor INT, level INT) WITH (event_time = 'ts');
INSERT INTO levels SELECT window_start, sensor, max(level) AS level
FROM TUMBLE(readings, ts, INTERVAL '10' SECOND) WHERE level > 0 GROUP BY window_start, sensor;
CREATE TABLE high (sensor INT, level INT) WITH (connector = 'topic');
INSERT INTO high SELECT sensor, level FROM readings WHERE level = 3;";

/// Of which three in four have a level above 0.
const ROWS: usize = 20_000;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// One node of each role, with keys and a token, and a relay that counts the uplink.
fn start(edge_flags: &str) -> (Cluster, Relay) {
    let mut cluster = Cluster::new();
    let relay = Relay::to(cluster.cloud_port);
    cluster.uplink_port = relay.port;
    assert_succeeds(&cluster.path("."), "init site");
    fs::copy(cluster.path("site/cloud/token"), cluster.path("token")).unwrap();
    let row = |n| format!("{},{},{}\n", 1_700_000_000 + n, n % 7, n % 4);
    let rows: String = (0..ROWS).map(row).collect();
    cluster.write("readings.csv", &format!("ts,sensor,level\n{rows}"));
    cluster.write("topics.toml", "[[topic]]\nname = 'high'\np90 = '10s'");
    cluster.cloud(
        &cluster.write("job.sql", JOB),
        "--keys site/cloud/keys --token-file token --topics topics.toml --period 250ms",
    );
    cluster.fog(
        "fog-1",
        "--keys site/fog-1/keys --uplink-quota 100000GB --data-dir fog-1",
    );
    let flags = format!("--keys site/edge-1/keys {edge_flags}");
    cluster.edge(
        "edge-1",
        &["fog-1"],
        &["readings=readings.csv".into()],
        &flags,
    );
    (cluster, relay)
}

fn grafana_queries() -> Vec<String> {
    let text = fs::read_to_string(repository().join("configs/grafana.json")).unwrap();
    let dashboard: Value = serde_json::from_str(&text).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels
        .filter_map(|panel| panel["targets"].as_array())
        .flatten();
    let expression = |target: &Value| {
        target["expr"]
            .as_str()
            .unwrap()
            .replace("$__rate_interval", "1m")
    };
    let queries: Vec<_> = targets.map(expression).collect();
    assert_eq!(queries.len(), text.matches("\"expr\"").count());
    queries
}

/// The names of the metrics on a page, without `fogline_`.
fn names(page: &str) -> impl Iterator<Item = &str> {
    let types = page.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    types.map(|line| {
        line.split(' ')
            .next()
            .unwrap()
            .trim_start_matches("fogline_")
    })
}

#[test]
fn promtool_accepts_the_config_and_the_alerts_pass_their_tests() {
    if prometheus::is_installed() {
        let config = "check config configs/prometheus/prometheus.yml";
        assert_promtool_accepts(repository(), config, "");
        assert_promtool_accepts(repository(), "test rules tests/alerts.yml", "");
    }
}

#[test]
fn prometheus_finds_and_scrapes_every_node_through_the_cloud() {
    if !prometheus::is_installed() {
        return;
    }
    let (mut cluster, _relay) = start("--speed 100");
    cluster.wait_for("the edge is scraped", || {
        cluster.get("cloud", "/api/v1/edges/edge-1/metrics")
    });
    let prometheus = Prometheus::watch(&cluster);
    let await_instances = |expression: &str, expected: &[&str]| {
        wait_for(&format!("`{expression}` holds for {expected:?}"), || {
            let series = prometheus.query(expression);
            let found = series
                .iter()
                .map(|(labels, _)| labels["instance"].as_str().unwrap());
            found
                .collect::<BTreeSet<_>>()
                .iter()
                .eq(expected)
                .then_some(())
        })
    };
    await_instances("up{job='fogline'} == 1", &["cloud", "edge-1", "fog-1"]);
    await_instances("fogline_rows_total{role='edge'} > 0", &["edge-1"]);
    await_instances(
        "process_resident_memory_bytes > 1e6",
        &["cloud", "edge-1", "fog-1"],
    );
    for query in grafana_queries() {
        cluster.wait_for(&format!("`{query}` gives data"), || {
            prometheus.query(&query).pop()
        });
    }

    let pages = [
        ("cloud", "/metrics"),
        ("fog-1", "/metrics"),
        ("edge-1", "/metrics"),
        ("cloud", "/api/v1/fogs/fog-1/metrics"),
        ("cloud", "/api/v1/edges/edge-1/metrics"),
    ];
    let pages = pages.map(|(node, path)| cluster.get(node, path).unwrap());
    let read = |file| fs::read_to_string(repository().join(file)).unwrap();
    let manual = read("docs/monitoring.md") + &read("docs/topics.md");
    for page in &pages {
        assert_promtool_accepts(repository(), "check metrics", page);
        for name in names(page) {
            let is_documented = ['`', '{']
                .iter()
                .any(|end| manual.contains(&format!("`{name}{end}")));
            assert!(is_documented, "{name} is not in the docs");
        }
    }
    // Alerts are tested on made-up series, so a renamed metric would silence one unseen.
    let exported: BTreeSet<_> = pages.iter().flat_map(|page| names(page)).collect();
    for rest in read("configs/prometheus/alerts.yml")
        .split("fogline_")
        .skip(1)
    {
        let name = rest
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .next()
            .unwrap();
        assert!(exported.contains(name), "an alert reads {name}");
    }

    cluster.kill("edge-1");
    await_instances("ALERTS{alertname='FoglineNodeDown'}", &["edge-1"]);
    cluster.command("forget edge-1 --token-file token");
    await_instances("up{job='fogline'}", &["cloud", "fog-1"]);
}

#[test]
fn the_uplink_counter_agrees_with_the_wire_for_keys_topics_and_scrapes() {
    let (cluster, relay) = start("--speed 100");
    for node in ["fogs/fog-1", "edges/edge-1"] {
        let path = format!("/api/v1/{node}/metrics");
        cluster.wait_for("a node is scraped", || cluster.get("cloud", &path));
    }
    // The handshakes are not counted, so the stream has to outweigh them.
    let counted = || cluster.metric("cloud", "fogline_uplink_bytes_total");
    cluster.wait_for("the stream flows", || {
        counted().filter(|&bytes| bytes > 40_000.0)
    });
    let (before, counted, after) = (
        relay.total() as f64,
        counted().unwrap(),
        relay.total() as f64,
    );
    assert!(
        before * 0.95 < counted && counted <= after,
        "{counted} against {before} to {after}"
    );
}

#[test]
fn operators_count_each_row_once_wherever_they_run() {
    let (mut cluster, _relay) = start("--speed 1000");
    let rows = |node, direction, kind: &str| {
        let metric = format!("fogline_operator_{direction}_rows_total{{kind=\"{kind}\"");
        move |cluster: &Cluster| cluster.metric(node, &metric).unwrap_or(0.0) as usize
    };
    let halves = [
        rows("cloud", "input", "partial"),
        rows("fog-1", "input", "partial"),
    ];
    cluster.wait_for_status("the fog has joined", |status| !status.fogs.is_empty());
    for (pin, half) in ["cloud", "fog"].iter().zip(&halves) {
        cluster.command(&format!("pin fog-1 {pin} --token-file token"));
        let before = half(&cluster);
        cluster.wait_for("that half runs the partial", || {
            (half(&cluster) > before).then_some(())
        });
    }
    cluster.hurry("edge-1");
    let status = cluster.wait_for_status("all is written", |status| status.done);
    let partial = || halves.iter().map(|half| half(&cluster)).sum::<usize>();
    cluster.wait_for("the last period is reported", || {
        (partial() >= ROWS * 3 / 4).then_some(())
    });
    assert_eq!(partial(), ROWS * 3 / 4);

    let written = fs::read_to_string(cluster.path("out/levels.csv"))
        .unwrap()
        .lines()
        .count()
        - 1;
    assert_eq!(rows("cloud", "output", "merge")(&cluster), written);
    assert_eq!(rows("cloud", "input", "sink")(&cluster), written + ROWS / 4);
    assert_eq!(status.queries[0].watermark_wait_seconds, None);
}

/// The cells of the row of `fogline status` that starts with `name`.
fn cells<'a>(status: &'a str, name: &str) -> Vec<&'a str> {
    let row = status
        .lines()
        .find(|line| line.starts_with(&format!("{name}  ")));
    let cells = row.unwrap_or_else(|| panic!("{status}")).split("  ");
    cells
        .map(str::trim)
        .filter(|cell| !cell.is_empty())
        .collect()
}

#[test]
fn status_and_metrics_show_an_owed_edge_and_then_its_corrections() {
    let mut cluster = Cluster::new();
    let rows: String = (0..1000)
        .map(|n| format!("{},1,1\n", 1_700_000_000 + n))
        .collect();
    cluster.write("slow.csv", &format!("ts,sensor,level\n{rows}"));
    let late_and_bad = "1700000005,2,2\n1700000999,2,oops\n";
    cluster.write(
        "fast.csv",
        &format!("ts,sensor,level\n{rows}{late_and_bad}"),
    );
    let job = JOB.split_once("CREATE TABLE high").unwrap().0;
    cluster.cloud(
        &cluster.write("job.sql", job),
        "--expect-edges 2 --max-wait 200ms",
    );
    cluster.fog("fog-1", "");
    cluster.edge(
        "slow",
        &["fog-1"],
        &["readings=slow.csv".into()],
        "--speed 20",
    );
    cluster.wait_for_status("its windows close", |status| status.queries[0].rows > 0);
    let said = cluster.command("status");
    assert!(said.contains("1 of 2 expected edges have joined"), "{said}");
    cluster.kill("slow");
    cluster.edge(
        "fast",
        &["fog-1"],
        &["readings=fast.csv".into()],
        "--order file",
    );
    cluster.wait_for_success("fast");
    cluster.wait_for_status("the query has gone on alone", |status| {
        let is_overdue = status
            .edges
            .iter()
            .any(|edge| edge.state == EdgeState::Overdue);
        is_overdue && !status.queries[0].awaits_correction
    });

    let said = cluster.command("status");
    assert!(
        said.contains("slow is overdue") && said.contains(", journal "),
        "{said}"
    );
    assert!(cells(&said, "fast").ends_with(&["1", "1"]), "{said}");
    let [.., complete_through, "slow"] = cells(&said, "levels")[..] else {
        panic!("{said}");
    };
    assert!(complete_through.starts_with("2023-11-14 22:"), "{said}");
    let metric =
        |cluster: &Cluster, name| cluster.metric("cloud", &format!("fogline_{name}")).unwrap();
    assert_eq!(metric(&cluster, "owed_edges"), 1.0);
    assert_eq!(metric(&cluster, "edge_late_rows_total"), 1.0);
    assert_eq!(metric(&cluster, "edge_rejected_rows_total"), 1.0);
    assert!(metric(&cluster, "journal_bytes") > 0.0);
    let through = metric(&cluster, "complete_through_seconds");

    cluster.restart("slow");
    cluster.hurry("slow");
    cluster.wait_for_status("all is written", |status| status.done);
    assert_eq!(metric(&cluster, "owed_edges"), 0.0);
    assert_eq!(metric(&cluster, "set_aside_rows_total"), 0.0);
    assert!(metric(&cluster, "cloud_late_rows_total") > 1.0);
    assert!(metric(&cluster, "corrections_total") > 0.0);
    assert!(metric(&cluster, "complete_through_seconds") > through);
}

#[test]
fn submit_names_the_stopped_queries_that_it_resumes() {
    let mut cluster = Cluster::new();
    let rows: String = (0..1000)
        .map(|n| format!("{},{n},1\n", 1_700_000_000 + n / 100))
        .collect();
    cluster.write("readings.csv", &format!("ts,sensor,level\n{rows}"));
    let job = JOB.split_once("CREATE TABLE high").unwrap().0;
    cluster.cloud(&cluster.write("job.sql", job), "--state-limit 1KB");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &["readings=readings.csv".into()], "");
    cluster.wait_for_status("it is stopped", |status| {
        status.queries[0].stopped.is_some()
    });
    let said = cluster.command("submit job.sql");
    assert!(said.contains("resumed levels"), "{said}");
}
