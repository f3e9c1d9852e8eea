//! What a PostgreSQL table is given, and what is said of one that does not fit.

use std::fs;
use std::process::Command;

use fogline_transport::{Push, Security};
use serde_json::json;

use super::{AWKWARD, READINGS, cloud, feed, sums_job};
use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::postgres::Postgres;
use crate::support::workspace::Workspace;

const FLAGS: [&str; 4] = ["--out", ".", "--secrets", "secrets.toml"];
const SUMS: &str = "SELECT room, total FROM sums ORDER BY minute, room, total";

fn options(server: &Postgres) -> String {
    format!("connector = 'postgres', url = '{}'", server.url())
}

fn start(server: &Postgres, job: &str) -> Cluster {
    let cluster = Cluster::new();
    cluster.write("secrets.toml", &server.secrets());
    cloud(
        cluster,
        job,
        "--secrets secrets.toml --checkpoint-interval 100ms",
    )
}

fn wait_for_table(cluster: &Cluster, server: &Postgres, sql: &str, expected: &str) {
    cluster.wait_for(expected, || {
        server.try_query(sql).ok().filter(|table| table == expected)
    });
}

#[test]
fn names_and_values_stay_text_over_tls_and_a_bad_row_holds_up_no_other() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let columns = r#"(n BIGINT, "no""te); --" VARCHAR, x DOUBLE, price DECIMAL(9, 2), ok BOOLEAN, day DATE, ts TIMESTAMP)"#;
    let workspace = Workspace::new(&format!(
        "CREATE TABLE t {columns}; CREATE TABLE Notes {columns} WITH ({}); INSERT INTO Notes SELECT * FROM t;",
        options(&server)
    ));
    let authority = server.path("ca.pem");
    workspace.write(
        "secrets.toml",
        format!("{}ca-file = {authority:?}", server.secrets()),
    );
    let row = |n| match n {
        0 => {
            json!({"n": n, "no\"te); --": AWKWARD, "x": "-inf", "price": -0.1, "ok": true, "day": "1969-12-31", "ts": "2020-01-02 03:04:05.000006"})
        }
        1 => json!({"n": n, "no\"te); --": "\\N"}),
        700 | 19_999 => json!({"n": n, "no\"te); --": "a\0b"}),
        _ => json!({"n": n}),
    };
    workspace.write(
        "t.jsonl",
        String::from_iter((0..20_000).map(|n| format!("{}\n", row(n)))),
    );
    let output = workspace.run("t=t.jsonl", &FLAGS);
    assert_eq!(workspace.rows("_Notes.dead.csv").len(), 2, "{output:?}");
    let counts = server.query("SELECT count(*) AS a, count(DISTINCT n) AS b FROM notes");
    assert_eq!(counts, "a,b\n19998,19998\n");
    let rows = server.query(r#"SELECT n, "no""te); --", x, price, ok, day, ts, _window FROM notes WHERE n < 2 ORDER BY n"#);
    let awkward = AWKWARD.replace('"', "\"\"");
    let expected = format!(
        "0,\"{awkward}\",-Infinity,-0.10,t,1969-12-31,2020-01-02 03:04:05.000006,\n1,\\N,,,,,,\n"
    );
    assert_eq!(rows.split_once('\n').unwrap().1, expected);
}

#[test]
fn rows_wait_while_a_column_does_not_match_and_the_status_names_it() {
    let Some(server) = Postgres::start() else {
        return;
    };
    server.query(
        "CREATE TABLE sums (id int NOT NULL, minute timestamptz, room text, total boolean, _window timestamp);
         GRANT ALL ON sums TO fogline",
    );
    let mut cluster = start(&server, &sums_job(&options(&server)));
    feed(&mut cluster, "edge-1", READINGS[0]);
    for (said, remedy) in [
        (
            "`total` of the table `sums` is boolean",
            "ALTER total TYPE numeric USING 0",
        ),
        ("has no column `_writer`", "ADD _writer bigint"),
        (
            "`id` of the table `sums` is NOT NULL",
            "ALTER id ADD GENERATED ALWAYS AS IDENTITY",
        ),
    ] {
        cluster.wait_for_status(said, |status| {
            status.sinks[0]
                .stalled
                .as_ref()
                .is_some_and(|why| why.contains(said))
        });
        server.query(&format!("ALTER TABLE sums {remedy}"));
    }
    wait_for_table(&cluster, &server, SUMS, "room,total\na,1\nb,2\na,3\n");
}

#[test]
fn a_correction_replaces_only_its_own_writers_rows() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let job = sums_job(&options(&server));
    let mut cluster = start(&server, &job);
    feed(&mut cluster, "edge-1", READINGS[0]);
    wait_for_table(&cluster, &server, SUMS, "room,total\na,1\nb,2\na,3\n");

    let workspace = Workspace::new(&job);
    workspace.write("secrets.toml", server.secrets());
    let rows =
        String::from_iter((20..200).map(|second| format!("{},run,1\n", 1_600_000_000 + second)));
    workspace.write("t.csv", format!("ts,room,n\n{rows}1600000021,run,40\n"));
    workspace.printed("t=t.csv", &[&FLAGS[..], &["--order", "file"]].concat());
    feed(&mut cluster, "edge-2", READINGS[1]);
    let both = "room,total\na,11\nb,22\nrun,100\na,3\nrun,60\nrun,60\n";
    wait_for_table(&cluster, &server, SUMS, both);

    cluster.command("cancel sums");
    cluster.command("submit job.sql");
    feed(&mut cluster, "edge-3", "ts,room,n\n1600000300,c,5\n");
    wait_for_table(&cluster, &server, SUMS, &format!("{both}c,5\n"));
    assert_eq!(
        server.query("SELECT count(DISTINCT _writer) FROM sums"),
        "count\n3\n"
    );
    assert_eq!(cluster.read("out/_sums.dead.csv"), "");
}

#[test]
fn appended_corrections_are_further_rows() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let mut cluster = start(
        &server,
        &sums_job(&format!("{}, corrections = 'append'", options(&server))),
    );
    feed(&mut cluster, "edge-1", READINGS[0]);
    cluster.wait_for_success("edge-1");
    feed(&mut cluster, "edge-2", READINGS[1]);
    let sql =
        "SELECT total, _window::time, _revision, _change FROM sums WHERE room = 'b' ORDER BY 1";
    let expected = "total,_window,_revision,_change\n2,12:28:00,0,insert\n22,12:28:00,1,update\n";
    wait_for_table(&cluster, &server, sql, expected);
}

/// An old copy of the data directory sends what a thawed leader would.
#[test]
fn changes_that_are_sent_again_do_nothing_and_a_restored_cloud_still_adds_rows() {
    let Some(mut server) = Postgres::start() else {
        return;
    };
    server.kill();
    let mut cluster = start(&server, &sums_job(&options(&server)));
    feed(&mut cluster, "edge-1", READINGS[0]);
    cluster.wait_for_success("edge-1");
    cluster.kill("cloud");
    let copied = Command::new("cp")
        .arg("-a")
        .args(["cloud", "backup"].map(|name| cluster.path(name)))
        .status();
    assert!(copied.unwrap().success());
    server.resume();
    cluster.restart("cloud");
    feed(&mut cluster, "edge-2", READINGS[1]);
    let corrected = "room,total\na,11\nb,22\na,3\n";
    wait_for_table(&cluster, &server, SUMS, corrected);

    cluster.kill("cloud");
    fs::remove_dir_all(cluster.path("cloud")).unwrap();
    fs::rename(cluster.path("backup"), cluster.path("cloud")).unwrap();
    cluster.restart("cloud");
    feed(&mut cluster, "edge-3", "ts,room,n\n1600000300,c,5\n");
    let last = cluster.wait_for("the new row is in", || {
        Some(server.query(SUMS)).filter(|table| table.contains("c,5"))
    });
    assert_eq!(last, format!("{corrected}c,5\n"));
}

#[test]
fn rows_wait_for_their_checkpoint_and_a_cancelled_query_still_writes_its_last() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let job = format!(
        "CREATE TABLE t (n INT); CREATE TABLE kept (n INT) WITH ({});
         CREATE TABLE shown (n INT) WITH (connector = 'prometheus');
         INSERT INTO kept SELECT * FROM t; INSERT INTO shown SELECT * FROM t;",
        options(&server)
    );
    let (cluster, input) = (Cluster::new(), endpoint(free_port()));
    cluster.write("secrets.toml", &server.secrets());
    let mut cluster = cloud(
        cluster,
        &job,
        "--secrets secrets.toml --checkpoint-interval 1h",
    );
    cluster.edge("edge-1", &["fog-1"], &[format!("t={input}")], "");
    cluster.wait_for_log("edge-1", "takes JSON at", 1);
    let sensor = Push::connect(&input, &Security::default()).unwrap();
    sensor.send(r#"{"n":7}"#.into()).unwrap();
    cluster.wait_for("the cloud has the row", || {
        cluster
            .get("cloud", "/metrics/results")
            .filter(|page| page.contains("shown_n 7"))
    });
    wait_for_table(&cluster, &server, "SELECT n FROM kept", "n\n");
    cluster.command("cancel kept");
    wait_for_table(&cluster, &server, "SELECT n FROM kept", "n\n7\n");
    cluster.wait_for_status("its queue has gone", |status| status.sinks.len() == 1);
    assert_eq!(cluster.read("out/_kept.dead.csv"), "");
}

#[test]
fn a_live_table_replaces_its_rows() {
    let Some(server) = Postgres::start() else {
        return;
    };
    let job = format!(
        "CREATE TABLE t (ts TIMESTAMP, room VARCHAR, n INT);
         CREATE TABLE best (room VARCHAR, total BIGINT) WITH ({});
         INSERT INTO best SELECT room, sum(n) AS total FROM t GROUP BY room ORDER BY total DESC LIMIT 1;",
        options(&server)
    );
    let mut cluster = start(&server, &job);
    for (edge, best) in [(0, "a,4"), (1, "b,22")] {
        feed(&mut cluster, &format!("edge-{edge}"), READINGS[edge]);
        let expected = format!("room,total,_window\n{best},infinity\n");
        wait_for_table(
            &cluster,
            &server,
            "SELECT room, total, _window FROM best",
            &expected,
        );
    }
}
