//! The warning for a declared key that no JSON object has had.

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::assert_succeeds;
use crate::support::workspace::Workspace;

fn warnings(log: &str) -> Vec<&str> {
    let lines = log.lines().filter(|line| line.contains("no JSON object"));
    lines
        .map(|line| &line[line.find("table").unwrap()..])
        .collect()
}

fn warning(column: &str, nearest: &str) -> String {
    format!(
        "table `t`: no JSON object has had `{column}`, so that column is NULL; the nearest key is `{nearest}`"
    )
}

fn log_of(job: &str, files: &[&str]) -> String {
    let workspace = Workspace::new(job);
    for (number, text) in files.iter().enumerate() {
        workspace.write(&format!("{number}.json"), text);
    }
    let output = workspace.run("t=*.json", &[]);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_small_file_warns_of_keys_and_paths_but_not_of_nulls() {
    let job = r#"CREATE TABLE t (celcius INT, temp INT, lon INT, "gps.lat" INT, "probes[0].c" INT,
                                 note INT, "gps.alt" INT, "wind.speed" INT, _topic VARCHAR);
                 INSERT INTO q SELECT * FROM t;"#;
    let rows = r#"{"celsius": 1, "temperature": 1, "gps": null, "wind": null}
        {"gps": {"latt": 1, "lon": 1, "alt": null}, "probes": [{"cc": 1}], "wind": null}
        {"NOTE": null, "wind": null}"#;
    assert_eq!(
        warnings(&log_of(job, &[rows])),
        [
            warning("celcius", "celsius"),
            warning("temp", "temperature"),
            warning("lon", "gps.lon"),
            warning("gps.lat", "gps.latt"),
            warning("probes[0].c", "probes[0].cc"),
        ]
    );
}

#[test]
fn the_files_of_a_table_warn_once_and_only_of_what_none_of_them_has() {
    let job = "CREATE TABLE t (ts TIMESTAMP, rare INT, fair INT, unread INT, unused INT)
               WITH (event_time = 'ts');
               INSERT INTO q SELECT rare, fair FROM t;";
    let row = |day| format!("{{\"ts\": \"2025-01-0{day}\", \"fare\": 1, \"unread\": 1}}\n");
    // The disorder makes `run` start again before it has met the rare key.
    let files = [
        &row(2).repeat(5000),
        &row(1),
        r#"{"ts": "2025-01-03", "rare": 1}"#,
    ];
    assert_eq!(warnings(&log_of(job, &files)), [warning("fair", "fare")]);
}

#[test]
fn a_live_input_warns_even_if_one_message_is_all_that_comes() {
    let (mut cluster, address) = (Cluster::new(), endpoint(free_port()));
    let job = "CREATE TABLE t (id INT, fair INT); INSERT INTO q SELECT * FROM t;";
    cluster.cloud(&cluster.write("job.sql", job), "");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &[format!("t={address}")], "");
    cluster.write("one.json", r#"{"id": 1, "fare": 2}"#);
    assert_succeeds(
        &cluster.path("."),
        &format!("replay one.json --to {address}"),
    );
    let log = cluster.wait_for("the edge warns", || {
        Some(cluster.log("edge-1")).filter(|log| !warnings(log).is_empty())
    });
    assert_eq!(warnings(&log), [warning("fair", "fare")]);
}
