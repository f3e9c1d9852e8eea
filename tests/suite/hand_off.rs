//! The cloud's side of a hand-off, which needs no Flink.

use std::fs;

use serde_json::Value;

use crate::support::cluster::Cluster;
use crate::support::command::{assert_refused, fogline};

const TABLE: &str = "CREATE TABLE t (ts TIMESTAMP, n INT, x DOUBLE) WITH (event_time = 'ts');";
const MINUTES: &str = "FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start";
const ROWS: i64 = 20_000;

/// The records of each segment of the only lane.
fn segments(cluster: &Cluster) -> Vec<Vec<Value>> {
    let files = glob::glob(cluster.path("lanes/*/[0-9]*.jsonl").to_str().unwrap()).unwrap();
    let read = |text: String| {
        text.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    };
    files
        .map(|file| read(fs::read_to_string(file.unwrap()).unwrap()))
        .collect()
}

fn start(cluster: &mut Cluster, edge_flags: &str) {
    let rows: String = (0..ROWS)
        .map(|n| format!("{},{n},inf\n", 1_700_000_000 + n))
        .collect();
    cluster.write("t.csv", &format!("ts,n,x\n{rows}"));
    let job = format!(
        "{TABLE} INSERT INTO sums SELECT window_start, sum(n) AS n, max(x) AS x {MINUTES};"
    );
    cluster.cloud(
        &cluster.write("job.sql", &job),
        "--lanes lanes --checkpoint-interval 50ms --link-timeout 1s",
    );
    cluster.fog("fog-1", "--link-timeout 1s");
    cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], edge_flags);
}

#[test]
fn a_lane_has_each_row_once_and_keeps_its_watermarks_through_moves_and_crashes() {
    let mut cluster = Cluster::new();
    start(&mut cluster, "--speed 600");
    for pin in ["fog", "cloud", "fog"] {
        let before = segments(&cluster).len();
        cluster.wait_for_status("the fog has joined", |status| !status.fogs.is_empty());
        cluster.command(&format!("pin fog-1 {pin}"));
        cluster.wait_for("segments come", || {
            (segments(&cluster).len() > before + 2).then_some(())
        });
        cluster.kill("cloud");
        cluster.restart("cloud");
    }
    cluster.hurry("edge-1");
    cluster.wait_for_status("the lane is written", |status| status.done);

    let (mut count, mut sum, mut promised) = (0, 0, String::new());
    for (number, mut records) in (1..).zip(segments(&cluster)) {
        let seal = records.pop().unwrap();
        assert_eq!(seal["_segment"], number);
        for state in records {
            // A pane is a minute, so its window is still open while the watermark is in that minute.
            assert!(state["pane"].as_str().unwrap()[..16] >= promised[..promised.len().min(16)]);
            assert_eq!(state["max_x"], "Infinity");
            count += state["count"].as_i64().unwrap();
            sum += state["sum_n"].as_i64().unwrap();
        }
        promised = seal["_watermark"].as_str().unwrap_or_default().to_owned();
    }
    assert_eq!((count, sum), (ROWS, ROWS * (ROWS - 1) / 2));
    assert!(promised.starts_with("9999-") && !cluster.path("out/sums.csv").exists());
}

#[test]
fn a_hand_off_keeps_to_its_job_its_mode_and_its_own_segments() {
    let mut cluster = Cluster::new();
    start(&mut cluster, "--speed 600");
    cluster.wait_for("segments come", || {
        (segments(&cluster).len() > 1).then_some(())
    });
    let refusal = cluster.try_command("cancel sums").stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("--lanes"));
    cluster.kill("cloud");

    let dir = cluster.path(".");
    let cloud = "cloud --listen tcp://127.0.0.1:0 --http 127.0.0.1:0 --job job.sql";
    assert_refused(&dir, &format!("{cloud} --data-dir cloud"), "needs --lanes");
    assert_refused(
        &dir,
        &format!("{cloud} --data-dir new --lanes lanes"),
        "an empty folder",
    );
    for (flags, why) in [
        ("--data-dir new --lanes lanes --check", "an empty folder"),
        ("--data-dir cloud --lanes other", "the same --lanes"),
    ] {
        assert_refused(&dir, &format!("{cloud} {flags}"), why);
    }
    cluster.write(
        "job.sql",
        &format!("{TABLE} INSERT INTO more SELECT n FROM t;"),
    );
    assert_refused(
        &dir,
        &format!("{cloud} --data-dir cloud --lanes lanes"),
        "cannot change",
    );
}

#[test]
fn what_flink_cannot_finish_is_refused_by_name() {
    let cluster = Cluster::new();
    for (query, culprit) in [
        (
            format!("SELECT median(x) AS m {MINUTES}"),
            "quantile_cont[0.5](x)`, whose state Flink cannot merge",
        ),
        (
            "SELECT count(DISTINCT x) AS m FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) WHERE n > 0 GROUP BY window_start".into(),
            "count_distinct(x)`, whose state",
        ),
        (
            format!("SELECT CAST(sum(x) AS INT) AS m {MINUTES}"),
            "AS INT)`, which Flink would compute differently",
        ),
        (
            "SELECT count(*) AS m FROM SESSION(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start"
                .into(),
            "sessions",
        ),
    ] {
        cluster.write("job.sql", &format!("{TABLE} INSERT INTO q {query};"));
        for words in [
            "explain job.sql --format flink",
            "cloud --job job.sql --data-dir d --lanes l --listen tcp://127.0.0.1:0",
        ] {
            assert_refused(&cluster.path("."), words, culprit);
        }
    }
}

#[test]
fn the_script_keeps_flinks_checkpoints_in_files_beside_the_results() {
    let cluster = Cluster::new();
    let job = format!("{TABLE} INSERT INTO q SELECT sum(n) AS n {MINUTES};");
    cluster.write("job.sql", &job);
    let words = "explain job.sql --format flink --out /srv/o'hare";
    let output = fogline(&cluster.path("."), words).output().unwrap();
    let script = String::from_utf8(output.stdout).unwrap();
    let setting = "SET 'execution.checkpointing.dir' = 'file:///srv/o''hare/.checkpoints';\n";
    assert!(script.contains(setting), "{script}");
}

#[test]
fn every_example_job_is_handed_off_or_refused() {
    let jobs = glob::glob(concat!(env!("CARGO_MANIFEST_DIR"), "/configs/jobs/*.sql")).unwrap();
    let is_taken = |path| {
        let job = fogline_sql::compile(&fs::read_to_string(path).unwrap()).unwrap();
        fogline_plan::graph::flink::check(&job).is_ok()
    };
    let outcomes: Vec<bool> = jobs.map(Result::unwrap).map(is_taken).collect();
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}
