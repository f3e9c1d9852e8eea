//! Payloads as devices send them, from files and as messages.

use std::fs;

use fogline_transport::{Push, Security};

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::mosquitto::Mosquitto;
use crate::support::workspace::Workspace;

const INPUTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/inputs");

/// A file, its table's columns, what is selected, and the rows of that.
const SAMPLES: [[&str; 4]; 4] = [
    [
        "bare_nan.jsonl",
        r#""A.Temperature" DOUBLE, "B-1.Temperature" INT"#,
        "*",
        "4.5,11\nnan,12\nnan,13\n",
    ],
    [
        "state_words.jsonl",
        "chill DOUBLE, power BOOLEAN",
        "*",
        "3.5,true\n,false\n,true\n2.5,false\n",
    ],
    [
        "trailing_nul.json",
        "n INT, _edge VARCHAR",
        "*",
        "2,local\n",
    ],
    [
        "no_timestamp.jsonl",
        "ts TIMESTAMP DEFAULT now(), temperature DOUBLE",
        "year(ts) > 2024 AS is_set, temperature",
        "true,20.5\ntrue,21.5\n",
    ],
];

fn job(columns: &str, selected: &str) -> String {
    format!("CREATE TABLE t ({columns}); INSERT INTO q SELECT {selected} FROM t;")
}

fn rows(csv: &str) -> &str {
    csv.split_once('\n').unwrap_or_default().1
}

#[test]
fn samples_read_alike_from_files_and_as_messages() {
    for [file, columns, selected, expected] in SAMPLES {
        let (job, path) = (job(columns, selected), format!("{INPUTS}/{file}"));
        assert_eq!(
            rows(&Workspace::new(&job).printed(&format!("t={path}"), &[])),
            expected
        );

        let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
        cluster.write("job.sql", &job);
        cluster.background("run", &format!("run job.sql --input t={input}"));
        let (push, text) = (
            Push::connect(&input, &Security::default()).unwrap(),
            fs::read_to_string(path).unwrap(),
        );
        for message in text.lines().chain([&*text]) {
            push.send(message.to_owned().into()).unwrap();
        }
        cluster.wait_for(file, || {
            (rows(&cluster.read("run.out")) == expected.repeat(2)).then_some(())
        });
    }
}

#[test]
fn a_file_without_times_is_windowed_by_its_reading() {
    let job = "CREATE TABLE t (ts TIMESTAMP DEFAULT now(), temperature DOUBLE) WITH (event_time = 'ts');
               INSERT INTO q SELECT avg(temperature) AS mean FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start;";
    let input = format!("t={INPUTS}/no_timestamp.jsonl");
    assert_eq!(Workspace::new(job).printed(&input, &[]), "mean\n21.0\n");
}

#[test]
fn a_default_fills_a_column_that_a_file_lacks() {
    let input = format!("t={INPUTS}/new_column");
    let run = |default| {
        let columns = format!("airport_fee DOUBLE, cbd_congestion_fee DOUBLE {default}");
        Workspace::new(&job(&columns, "*"))
    };
    assert_eq!(
        rows(&run("DEFAULT NULL").printed(&input, &[])),
        "1.75,\n0.0,0.75\n"
    );
    let refusal = String::from_utf8(run("").run(&input, &[]).stderr).unwrap();
    assert!(refusal.contains("such as DEFAULT NULL"), "{refusal}");

    let input = format!("t={INPUTS}/brotli.parquet");
    let columns = "id INT DEFAULT 9, day DATE DEFAULT '2020-02-02', ts TIMESTAMP DEFAULT now()";
    let parquet = Workspace::new(&job(
        columns,
        "id, day, year(ts) BETWEEN 2025 AND 3000 AS is_set",
    ));
    assert_eq!(
        rows(&parquet.printed(&input, &[])),
        "1,2020-02-02,true\n2,2020-02-02,true\n3,2020-02-02,true\n"
    );
    let unrelated = Workspace::new(&job("other INT DEFAULT 1", "*")).run(&input, &[]);
    assert_eq!(unrelated.status.code(), Some(2));
}

#[test]
fn a_file_may_hold_bare_values_or_points_whose_strings_span_blocks() {
    let workspace = Workspace::new(&job("_payload DOUBLE", "*"));
    workspace.write("values", "21.5\r\n\r\n\"22\"\r\nunknown\r\n23");
    assert_eq!(
        rows(&workspace.printed("t=values", &[])),
        "21.5\n22.0\n\n23.0\n"
    );

    let points: String = (0..20_000)
        .map(|n| format!("m n={n}i,s=\"a\n\n\n\n\n\n\n\nb\"\n"))
        .collect();
    workspace.write("points", points);
    let plain = job("n INT, s VARCHAR", "n + length(s) AS n");
    workspace.write("job.sql", &plain);
    let refusal = String::from_utf8(workspace.run("t=points", &[]).stderr).unwrap();
    assert!(refusal.contains("format = 'influx'"), "{refusal}");
    workspace.write(
        "job.sql",
        plain.replacen(");", ") WITH (format = 'influx');", 1),
    );
    let expected: String = (10..20_010).map(|n| format!("{n}\n")).collect();
    assert!(rows(&workspace.printed("t=points", &[])) == expected);
}

#[test]
fn an_edge_reads_bare_values_and_line_protocol_from_mqtt() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let job = "CREATE TABLE doors (_edge VARCHAR, _topic VARCHAR, _payload BOOLEAN);
               CREATE TABLE points (_measurement VARCHAR, room VARCHAR, c DOUBLE, time TIMESTAMP) WITH (format = 'influx');
               INSERT INTO a SELECT * FROM doors; INSERT INTO b SELECT * FROM points;";
    let mut cluster = Cluster::new();
    cluster.cloud(
        &cluster.write("job.sql", job),
        "--checkpoint-interval 100ms",
    );
    cluster.fog("fog", "");
    let inputs = ["doors", "points"]
        .map(|table| format!("{table}=mqtt://127.0.0.1:{}/{table}/#", broker.port));
    cluster.edge("pi", &["fog"], &inputs, "");
    cluster.wait_for_log("pi", "subscribed to", 2);
    let mut sensor = broker.client();
    sensor.publish("doors/1", "ON");
    sensor.publish("points/1", "cold,room=a c=4.5 1700000000000000000");
    cluster.wait_for_text("out/a.csv", "_edge,_topic,_payload\npi,doors/1,true\n");
    cluster.wait_for_text(
        "out/b.csv",
        "_measurement,room,c,time\ncold,a,4.5,2023-11-14 22:13:20\n",
    );
}
