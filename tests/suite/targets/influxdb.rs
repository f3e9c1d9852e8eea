//! Line protocol to a real InfluxDB.

use serde_json::json;

use super::{AWKWARD, READINGS, cloud, feed, sums_job};
use crate::support::cluster::Cluster;
use crate::support::influxdb::InfluxDb;
use crate::support::workspace::Workspace;

#[test]
fn a_point_keeps_its_instant_through_a_local_table_with_other_names() {
    let Some(influx) = InfluxDb::start() else {
        return;
    };
    let workspace = Workspace::new(&format!(
        "CREATE TABLE t (ts TIMESTAMP DEFAULT now(), n INT)
         WITH (format = 'influx', event_time = 'ts', timezone = 'Europe/Berlin');
         CREATE TABLE points (day DATE, ts TIMESTAMP, n INT) WITH (connector = 'http', format = 'influx', url = '{}');
         INSERT INTO points SELECT date(ts), ts, n FROM t;",
        influx.url()
    ));
    workspace.write("t.txt", "m n=1i 1600000001000000000\n");
    assert!(workspace.run("t=t.txt", &[]).status.success());
    assert_eq!(
        influx.query("SELECT n FROM points")["values"],
        json!([[1_600_000_001, 1]])
    );
}

#[test]
fn text_stays_one_tag_over_tls_and_a_refused_point_is_the_only_dead_letter() {
    let Some(mut influx) = InfluxDb::start() else {
        return;
    };
    influx.query("CREATE USER edge WITH PASSWORD 'sesame' WITH ALL PRIVILEGES");
    influx.serve(true);
    let columns = r#"(ts TIMESTAMP, "the room" VARCHAR, n INT, x DOUBLE, ok BOOLEAN)"#;
    let workspace = Workspace::new(&format!(
        "CREATE TABLE t {columns};
         CREATE TABLE points {columns} WITH (connector = 'http', format = 'influx', url = '{}');
         INSERT INTO points SELECT * FROM t;",
        influx.url().replace("http:", "https:")
    ));
    let rows = [
        json!({"ts": 1_600_000_001, "the room": AWKWARD, "n": 1, "x": 1.5e300, "ok": true}),
        json!({"ts": 1_600_000_002, "the room": "x".repeat(70_000), "n": 2}),
        json!({"ts": 1_600_000_003, "the room": "", "n": 3, "x": "nan"}),
        json!({"ts": 1_600_000_004, "the room": "no field"}),
    ];
    workspace.write("t.jsonl", rows.map(|row| format!("{row}\n")).concat());
    let (port, authority) = (influx.port, influx.path("ca.pem"));
    let secrets = format!(
        "[\"https://127.0.0.1:{port}\"]\nuser = 'edge'\npassword = 'sesame'\nca-file = {authority:?}"
    );
    workspace.write("secrets.toml", secrets);
    let output = workspace.run("t=t.jsonl", &["--out", ".", "--secrets", "secrets.toml"]);
    let dead = workspace.rows("_points.dead.csv");
    assert_eq!(dead.len(), 2, "{output:?}");
    assert!(dead[0][2].contains("400") && dead[1][2].contains("needs a field"));

    influx.serve(false);
    let tag = "a b,c=d\"');--%5C%0A%5C.%0A%09x y=1 2%5C";
    let points = influx.query("SELECT * FROM /.*/");
    assert_eq!(
        points["columns"],
        json!(["time", "n", "ok", "the room", "x"])
    );
    assert_eq!(
        points["values"],
        json!([
            [1_600_000_001, 1, true, tag, 1.5e300],
            [1_600_000_003, 3, null, null, null]
        ])
    );
}

#[test]
fn a_correction_overwrites_its_point() {
    let Some(influx) = InfluxDb::start() else {
        return;
    };
    let job = sums_job(&format!(
        "connector = 'http', format = 'influx', url = '{}'",
        influx.url()
    ));
    let mut cluster = cloud(Cluster::new(), &job, "");
    for (edge, csv, [a, b]) in [
        ("edge-1", READINGS[0], [1, 2]),
        ("edge-2", READINGS[1], [11, 22]),
    ] {
        feed(&mut cluster, edge, csv);
        let expected = json!([
            [1_600_000_020, "a", a],
            [1_600_000_020, "b", b],
            [1_600_000_080, "a", 3]
        ]);
        cluster.wait_for("InfluxDB has the sums", || {
            let mut points = influx.query("SELECT * FROM sums")["values"].take();
            points
                .as_array_mut()?
                .sort_by_key(|point| point.to_string());
            (points == expected).then_some(())
        });
    }
}
