//! The dashboard in headless Chromium, in front of real nodes. The scenes are in the Python files here.

use std::fmt::Write as _;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::{python, skip};

const JOB: &str = include_str!("job.sql");
const TOPICS: &str = "[[topic]]\nname = '<img src=x onerror=alert(1)>'\np90 = '250ms'\n";

/// `None` if the test must be skipped.
pub fn browser() -> Option<Command> {
    if Command::new("chromium").arg("--version").output().is_err() {
        skip("chromium is not installed");
        return None;
    }
    python::with("playwright")
}

/// The script prints `kill NODE` or `restart NODE` when it wants that done. Its page is the `cloud`'s.
pub fn play(mut browser: Command, scene: &str, cluster: &mut Cluster, cloud: &str) {
    cluster.wait_for("the cloud is up", || cluster.get(cloud, "/healthz"));
    let script = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/suite/dashboard/scenes.py"
    );
    browser.args([script, scene, &cluster.url(cloud)]);
    browser.current_dir(cluster.path(""));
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

/// Ten minutes of them.
fn write_readings(cluster: &Cluster) {
    let mut readings = "taken,id\n".to_owned();
    for id in 0..30_000_i64 {
        writeln!(readings, "{},{id}", 1_700_000_000_000 + id * 20).unwrap();
    }
    cluster.write("readings.csv", &readings);
}

/// Two fogs, each with an edge to which the scene sends readings, and a topic that cannot meet its target.
/// Gives the flags that a second cloud needs.
pub fn start_fleet(cluster: &mut Cluster, cloud_flags: &str, fog_flags: &str) -> String {
    let topics = "[[topic]]\nname = 'hot'\np90 = '1ms'\nwork = '2ms'\n[[topic]]\nname = 'idle'\np90 = '1s'\nrate = 500";
    cluster.write("topics.toml", topics);
    let flags = format!("--max-wait 2s --sink-queue 1MB --topics topics.toml {cloud_flags}");
    cluster.cloud(&cluster.write("job.sql", include_str!("fleet.sql")), &flags);
    let [publish, subscribe, inputs @ ..] = [(); 4].map(|()| endpoint(free_port()));
    cluster.fog("fog-1", fog_flags);
    let clients = format!("--publish-listen {publish} --subscribe-listen {subscribe}");
    cluster.fog("fog-2", &format!("{fog_flags} {clients}"));
    for ((edge, fog), input) in [("edge-1", "fog-1"), ("edge-2", "fog-2")]
        .into_iter()
        .zip(&inputs)
    {
        cluster.edge(edge, &[fog], &[format!("readings={input}")], "");
    }
    cluster.write(
        "endpoints.json",
        &json!({ "inputs": inputs, "publish": publish, "subscribe": subscribe }).to_string(),
    );
    flags
}

/// Two fogs, and an edge that replays readings at their own pace.
fn site() -> Cluster {
    let mut cluster = Cluster::new();
    write_readings(&cluster);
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
    play(browser, "steer", &mut site(), "cloud");
}

#[test]
fn a_query_is_written_previewed_and_watched_through_a_restart() {
    let Some(browser) = browser() else { return };
    let mut cluster = Cluster::new();
    start_fleet(&mut cluster, "", "");
    play(browser, "write", &mut cluster, "cloud");
}

#[test]
fn each_trouble_is_traced_and_stays_until_it_is_mended() {
    let Some(browser) = browser() else { return };
    let mut cluster = Cluster::new();
    start_fleet(&mut cluster, "", "");
    play(browser, "trouble", &mut cluster, "cloud");
}

#[test]
fn a_cloud_with_a_token_asks_for_it() {
    let Some(browser) = browser() else { return };
    let mut cluster = Cluster::new();
    cluster.write("token", "open-sesame");
    cluster.cloud(&cluster.write("job.sql", ""), "--token-file token");
    play(browser, "sign_in", &mut cluster, "cloud");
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

#[test]
fn a_preview_reads_raw_rows_through_any_cut_within_the_budget_and_changes_nothing() {
    let cluster = site();
    cluster.wait_for_status("the cloud is up", |_| true);
    cluster.command("budget 2KB/s");
    cluster.command("policy fog");
    let before = cluster.wait_for_status("rows have come through a cut", |status| {
        !status.fogs[0].cut.is_empty() && status.queries[0].rows > 1
    });
    let preview = |select: &str| -> Value {
        let request = ureq::post(format!("{}/api/v1/job/preview", cluster.url("cloud")));
        let request = request
            .config()
            .proxy(None)
            .build()
            .content_type("application/json");
        let answer =
            request.send(json!({ "sql": format!("INSERT INTO counts {select}") }).to_string());
        serde_json::from_str(&answer.unwrap().body_mut().read_to_string().unwrap()).unwrap()
    };
    let first = preview("SELECT count(*) AS n, max(id) - min(id) + 1 AS span FROM readings");
    let sample = &first["samples"][0];
    let rows = sample["rows"].as_u64().unwrap();
    assert!(
        rows > 100 && sample["bytes"].as_u64().unwrap() <= 2_000,
        "{first}"
    );
    assert_eq!(
        first["queries"][0]["rows"],
        json!([[rows.to_string(), rows.to_string()]])
    );

    let huge =
        preview("SELECT a.id FROM readings a, readings b, readings c, readings d, readings e");
    assert!(
        huge["problem"]["message"]
            .as_str()
            .is_some_and(|message| message.contains("given up")),
        "{huge}"
    );
    let greedy = preview("SELECT string_agg('', repeat('x', 900000)) FROM readings a, readings b");
    assert_eq!(
        greedy["problem"]["message"],
        "the preview has been given up: it held over 64MB"
    );
    let kilobytes = cluster.memory("cloud", "VmHWM");
    assert!(kilobytes < 500_000, "{kilobytes}");
    assert!(!cluster.log("cloud").contains("stopped"));
    let after = cluster.status().unwrap();
    assert_eq!(
        (
            after.job,
            after.job_changes.len(),
            after.counters.link_resets
        ),
        (before.job, 0, 0)
    );
}
