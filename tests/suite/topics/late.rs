//! A topic's SQL, when its publishers do not keep in step.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::Value;

use super::site::Site;
use crate::support::cluster::Cluster;
use crate::support::duckdb::{DuckDb, sorted};
use crate::support::readings::{HOUR, Readings, START};

const SUMS: &str = "INSERT INTO sums SELECT window_start, count(*) AS n, sum(value) AS total
    FROM TUMBLE(measured, ts, INTERVAL '10' SECOND) GROUP BY window_start;";

/// The last message for each window, as CSV.
fn table(messages: &str) -> Vec<String> {
    let mut rows = BTreeMap::new();
    for row in messages.lines().flat_map(serde_json::from_str::<Value>) {
        if let Some(start) = row["window_start"].as_str() {
            let line = format!(
                "{},{},{}\n",
                start.replace('T', " "),
                row["n"],
                row["total"]
            );
            rows.insert(start.to_owned(), line);
        }
    }
    sorted(&format!(
        "window_start,n,total\n{}",
        String::from_iter(rows.into_values())
    ))
}

#[test]
fn three_publishers_that_start_one_after_another_lose_no_message() {
    let Some(duckdb) = DuckDb::find() else { return };
    let readings = Readings::with_queries(&duckdb, "", SUMS, &["sums"]);
    let topics = format!(
        "[[topic]]\nname = 'plant/sums'\np90 = '10s'\nsql = '''{}'''",
        readings.job
    );
    let mut site = Site::with_topics(Cluster::new(), &topics, "", "", [""; 4]);
    site.move_to("plant/sums", "fog-3");
    site.subscribe("plant/", "plant/door knock", "");

    let words = format!("pub plant/sums --rate 100 --to {}", site.publish);
    for sensor in 0..3 {
        let mut input = site.client("pub", &words).stdin.take().unwrap();
        let mut rows = readings.rows(sensor, START..START + 200);
        if sensor == 2 {
            rows += &readings.heartbeats(START + HOUR);
        }
        input.write_all(rows.as_bytes()).unwrap();
        // The next starts when this one is a second into its rows.
        site.cluster.wait_for("it is half way", || {
            let row = format!("2025-01-01 00:01:30,{},", 10 * (sensor + 1));
            let rows = table(&site.output());
            rows.iter().any(|line| line.starts_with(&row)).then_some(())
        });
    }
    let answer = readings.answer().lines("sums");
    site.cluster
        .wait_for("the last messages are DuckDB's answer", || {
            (table(&site.output()) == answer).then_some(())
        });
    assert!(site.output().contains(r#""_change":"update""#));
}
