//! The dashboard in headless Chromium, in front of real nodes. The steps are in `scenes.py`.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::cluster::Cluster;
use crate::support::{python, skip};

const JOB: &str = include_str!("job.sql");
const TOPICS: &str = "[[topic]]\nname = '<img src=x onerror=alert(1)>'\np90 = '250ms'\n";

/// `None` if the test must be skipped.
fn browser() -> Option<Command> {
    if Command::new("chromium").arg("--version").output().is_err() {
        skip("chromium is not installed");
        return None;
    }
    python::with("playwright")
}

/// The script prints `kill NODE` or `restart NODE` when it wants that done.
fn play(mut browser: Command, scene: &str, cluster: &mut Cluster) {
    cluster.wait_for("the cloud is up", || cluster.get("cloud", "/healthz"));
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/suite/dashboard/scenes.py"
    );
    browser.args([script, scene, &cluster.url("cloud")]);
    let mut child = browser.stdout(Stdio::piped()).spawn().unwrap();
    for cue in BufReader::new(child.stdout.take().unwrap()).lines() {
        match cue.unwrap().split_once(' ') {
            Some(("kill", node)) => cluster.kill(node),
            Some(("restart", node)) => cluster.restart(node),
            other => panic!("no such cue: {other:?}"),
        }
    }
    assert!(child.wait().unwrap().success(), "`{scene}` failed");
}

/// Two fogs, and an edge with ten minutes of readings at their own pace.
fn site() -> Cluster {
    let mut cluster = Cluster::new();
    let mut readings = "taken,id\n".to_owned();
    for id in 0..30_000_i64 {
        writeln!(readings, "{},{id}", 1_700_000_000_000 + id * 20).unwrap();
    }
    cluster.write("readings.csv", &readings);
    cluster.write("topics.toml", TOPICS);
    let flags = "--policy rcs --period 250ms --topics topics.toml";
    cluster.cloud(&cluster.write("job.sql", JOB), flags);
    cluster.fog("fog-1", "");
    cluster.fog("fog-2", "");
    let input = "readings=readings.csv".to_owned();
    cluster.edge("edge-1", &["fog-1"], &[input], "--speed 1");
    cluster
}

#[test]
fn an_operator_watches_and_steers_a_site() {
    let Some(browser) = browser() else { return };
    play(browser, "steer", &mut site());
}

#[test]
fn a_cloud_with_a_token_asks_for_it() {
    let Some(browser) = browser() else { return };
    let mut cluster = Cluster::new();
    cluster.write("token", "open-sesame");
    cluster.cloud(&cluster.write("job.sql", ""), "--token-file token");
    play(browser, "sign_in", &mut cluster);
}

#[test]
fn the_latest_results_follow_the_job() {
    let cluster = site();
    let get = |path: &str| {
        let text = cluster.get("cloud", &format!("/api/v1/{path}"))?;
        let answer: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(answer["version"], 1, "{path}");
        Some(answer)
    };
    let results = cluster.wait_for("the odd rows are out", || {
        get("queries/odd/results").filter(|results| results["rows"][3].is_array())
    });
    let first = json!([["9223372036854775807", null], ["9223372036854775806", ""]]);
    assert_eq!(json!(results["rows"].as_array().unwrap()[..2]), first);
    assert!(get("history/2m").unwrap()["points"][0].is_object());
    assert_eq!(get("history/ever"), None);

    let before = get("job/graph").unwrap();
    cluster.command("cancel odd");
    assert_eq!(get("queries/odd/results"), None);
    let after = get("job/graph").unwrap();
    assert_ne!(before["fingerprint"], after["fingerprint"]);
    assert_eq!(get("status").unwrap()["job"], after["fingerprint"]);

    cluster.write(
        "new.sql",
        "INSERT INTO odd SELECT id FROM readings WHERE id < 0;",
    );
    cluster.command("submit new.sql");
    assert_eq!(get("queries/odd/results").unwrap()["rows"], json!([]));
}
