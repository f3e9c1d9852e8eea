//! An edge that a live publisher feeds.

use std::fs;

use fogline_protocol::status::CloudStatus;
use fogline_transport::{Push, Security};

use crate::support::cluster::{Cluster, endpoint, free_port};

fn start(table_options: &str, edge_flags: &str) -> (Cluster, Push) {
    let mut cluster = Cluster::new();
    let job = format!(
        "CREATE TABLE readings (ts TIMESTAMP, sensor INT, value DOUBLE) WITH (event_time = 'ts' {table_options});
         INSERT INTO counts SELECT window_start, count(*) AS readings
         FROM TUMBLE(readings, ts, INTERVAL '2' SECOND) GROUP BY window_start;"
    );
    fs::write(cluster.path("job.sql"), job).unwrap();
    cluster.cloud(&cluster.path("job.sql"), "");
    cluster.fog("fog", "");
    let input = endpoint(free_port());
    cluster.edge("edge", &["fog"], &[format!("readings={input}")], edge_flags);
    cluster.wait_for("the edge has the job", || rows(&cluster, "accepted"));
    (
        cluster,
        Push::connect(&input, &Security::default()).unwrap(),
    )
}

fn send(push: &Push, tenths: u32) {
    let (minute, second, tenth) = (tenths / 600, tenths / 10 % 60, tenths % 10);
    let row = format!(
        r#"{{"ts": "2025-01-01 00:{minute:02}:{second:02}.{tenth}", "sensor": 7, "value": {tenths}.5}}"#
    );
    push.send(row.into()).unwrap();
}

fn rows(cluster: &Cluster, outcome: &str) -> Option<f64> {
    let page = cluster.get("edge", "/metrics")?;
    let line = page
        .lines()
        .find(|line| line.starts_with("fogline_rows_total") && line.contains(outcome))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[test]
fn a_silent_source_closes_its_last_window() {
    let sites = ["", ", idle_timeout = '1 second'"].map(|options| start(options, ""));
    for (_, push) in &sites {
        send(push, 0);
    }
    for (cluster, _) in &sites {
        let expected = "window_start,readings\n2025-01-01 00:00:00,1\n";
        cluster.wait_for_text("out/counts.csv", expected);
    }
}

#[test]
fn the_cloud_learns_an_edges_late_and_rejected_rows_again_after_a_restart() {
    let (mut cluster, push) = start("", "");
    for tenths in [600, 601, 0, 1] {
        send(&push, tenths);
    }
    push.send("not JSON".to_owned().into()).unwrap();
    let has_totals = |status: &CloudStatus| {
        let mut edges = status.edges.iter();
        edges.any(|edge| (edge.late_rows, edge.rejected_rows) == (2, 1))
    };
    cluster.wait_for_status("the totals arrive", has_totals);
    assert_eq!(rows(&cluster, "accepted"), Some(4.0));
    cluster.kill("cloud");
    cluster.restart("cloud");
    cluster.wait_for_status("the totals arrive again", has_totals);
}

#[test]
fn an_edge_that_has_had_no_row_holds_back_neither_an_idle_table_nor_another() {
    for (idle_timeout, table) in [(", idle_timeout = '1 second'", "readings"), ("", "others")] {
        let mut cluster = Cluster::new();
        let job = format!(
            "CREATE TABLE readings (ts TIMESTAMP) WITH (event_time = 'ts' {idle_timeout});
             CREATE TABLE others (ts TIMESTAMP) WITH (event_time = 'ts');
             INSERT INTO counts SELECT count(*) AS n FROM TUMBLE(readings, ts, INTERVAL '1' HOUR) GROUP BY window_start;"
        );
        fs::write(cluster.path("job.sql"), job).unwrap();
        fs::write(cluster.path("rows.csv"), "ts\n2025-01-01 00:00:00\n").unwrap();
        cluster.cloud(&cluster.path("job.sql"), "--expect-edges 2");
        cluster.fog("fog", "");
        cluster.edge(
            "file",
            &["fog"],
            &["readings=rows.csv".into()],
            "--sync-interval 1h",
        );
        cluster.edge(
            "silent",
            &["fog"],
            &[format!("{table}={}", endpoint(free_port()))],
            "",
        );
        cluster.wait_for_success("file");
        let status =
            cluster.wait_for_status("the window closes", |status| status.queries[0].rows == 1);
        assert!(!status.done);
    }
}

#[test]
fn a_row_dated_2088_in_one_file_costs_the_next_file_no_row() {
    let mut cluster = Cluster::new();
    let job = "CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts');
        INSERT INTO hours SELECT count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1' HOUR) GROUP BY window_start;
        INSERT INTO spells SELECT count(*) AS n FROM SESSION(t, ts, INTERVAL '1' HOUR) GROUP BY window_start;";
    fs::write(cluster.path("job.sql"), job).unwrap();
    cluster.cloud(&cluster.path("job.sql"), "");
    cluster.fog("fog", "");
    for (edge, rows, written) in [
        ("first", "2025-01-01 00:00:00\n2088-01-01 00:00:00", 2),
        ("next", "2025-01-02 00:00:00", 3),
    ] {
        fs::write(cluster.path("rows.csv"), format!("ts\n{rows}\n")).unwrap();
        cluster.edge(edge, &["fog"], &["t=rows.csv".into()], "");
        cluster.wait_for_success(edge);
        let status = cluster.wait_for_status("all is written", |status| status.done);
        for query in status.queries {
            let text = cluster.read(&format!("out/{}.csv", query.name));
            let expected = format!("n\n{}", "1\n".repeat(written));
            assert_eq!((text, query.late_rows), (expected, 0), "{}", query.name);
        }
    }
}

#[test]
fn a_full_spool_sheds_only_when_told_to_and_counts_every_row() {
    let (mut cluster, push) = start("", "--spool-limit 1KB --when-full shed");
    cluster.kill("fog");
    let mut sent = 0;
    while rows(&cluster, "shed") == Some(0.0) {
        send(&push, sent);
        sent += 1;
        let counted = || Some(rows(&cluster, "accepted")? + rows(&cluster, "shed")?);
        cluster.wait_for("the row is counted", || {
            counted().filter(|&rows| rows == f64::from(sent))
        });
        assert!(sent < 1000, "nothing is shed");
    }
    assert_eq!(rows(&cluster, "shed"), Some(1.0));
    cluster.restart("fog");
    cluster.wait_for("the spool empties", || {
        cluster
            .metric("edge", "fogline_spool_bytes")
            .filter(|&bytes| bytes < 500.0)
    });
    send(&push, sent);
    cluster.wait_for("rows are accepted again", || {
        rows(&cluster, "accepted").filter(|&rows| rows == f64::from(sent))
    });
}

#[test]
fn sockets_and_a_file_share_an_edge_and_a_silent_one_holds_up_none() {
    let mut cluster = Cluster::new();
    let tables = ["busy", "silent", "stored"];
    let copy = |table| {
        format!("CREATE TABLE {table} (n INT); INSERT INTO of_{table} SELECT n FROM {table};")
    };
    cluster.cloud(&cluster.write("job.sql", &tables.map(copy).concat()), "");
    cluster.fog("fog", "");
    cluster.write("stored.csv", "n\n0\n");
    let [busy, silent] = [(); 2].map(|()| endpoint(free_port()));
    let inputs = [
        format!("busy={busy}"),
        format!("silent={silent}"),
        "stored=stored.csv".into(),
    ];
    cluster.edge("edge", &["fog"], &inputs, "");
    let [busy, silent] = [busy, silent].map(|to| Push::connect(&to, &Security::default()).unwrap());
    let mut expected = "n\n".to_owned();
    for n in 0..1000 {
        busy.send(format!("{{\"n\": {n}}}").into()).unwrap();
        expected += &format!("{n}\n");
    }
    cluster.wait_for_text("out/of_busy.csv", &expected);
    cluster.wait_for_text("out/of_stored.csv", "n\n0\n");
    silent.send(r#"{"n": 7}"#.into()).unwrap();
    cluster.wait_for_text("out/of_silent.csv", "n\n7\n");
    cluster.signal("edge", rustix::process::Signal::TERM);
    cluster.wait_for_success("edge");
}
