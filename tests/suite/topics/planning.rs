//! `topics profile`, `train` and `place`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::command::{assert_refused, fogline};

const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/configs/topics");

/// The exit status, and what it printed to stdout and then stderr.
fn run(dir: &Path, words: &str) -> (i32, String) {
    let output = fogline(dir, words).output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[test]
fn a_profile_resumes_where_it_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let table = || fs::read_to_string(dir.path().join("profile.csv")).unwrap();
    assert_eq!(
        run(
            dir.path(),
            "topics profile --runs 0 --length 20ms --max-steal 100"
        )
        .0,
        0
    );
    let first = table();
    assert_eq!(
        run(
            dir.path(),
            "topics profile --runs 1 --length 20ms --max-steal 100"
        )
        .0,
        0
    );
    let added = table().strip_prefix(&first).unwrap().lines().count();
    assert_eq!(added, 2 * (1..=6).sum::<usize>());
    assert_refused(dir.path(), "topics train", "too few");
    assert_refused(dir.path(), "topics profile --scale 5", "another --scale");
}

#[test]
fn an_experiment_writes_its_table_and_plots_and_measures_no_set_twice() {
    let dir = tempfile::tempdir().unwrap();
    let words = "topics experiment --out x --sizes 4 --instances 1 --length 20ms --max-steal 100";
    let read = |name| fs::read_to_string(dir.path().join("x").join(name)).unwrap();
    assert_eq!(run(dir.path(), words).0, 0);
    let runs = read("runs.csv");
    assert!(runs.lines().count() > 4, "{runs}");
    assert_eq!(read("table.txt").matches(" of 4 ").count(), 4);
    assert!(read("brokers.svg").contains("lower bound"));
    assert_eq!(run(dir.path(), words).0, 0);
    assert_eq!(read("runs.csv"), runs);
    assert_refused(dir.path(), &words.replace("20ms", "1m"), "took 20ms");
}

#[test]
fn the_shipped_table_trains_to_the_shipped_model() {
    let dir = tempfile::tempdir().unwrap();
    for file in ["profile.csv", "taxi.toml"] {
        fs::copy(Path::new(SHIPPED).join(file), dir.path().join(file)).unwrap();
    }
    fs::copy(
        Path::new(SHIPPED).join("model.json"),
        dir.path().join("shipped.json"),
    )
    .unwrap();
    let (status, report) = run(dir.path(), "topics train");
    let rows = report.lines().skip(1).take(6);
    let scores = Vec::from_iter(rows.map(|row| row.split_whitespace().nth(3).unwrap()));
    assert!(status == 0 && scores.len() == 6, "{report}");
    assert!(scores.iter().all(|r2| r2.parse::<f64>().unwrap() >= 0.97));
    let [trained, shipped] = ["model.json", "shipped.json"].map(|model| {
        let plan: Value = serde_json::from_str(
            &run(
                dir.path(),
                &format!("topics place taxi.toml --json --model {model}"),
            )
            .1,
        )
        .unwrap();
        assert_eq!(plan["brokers"], 2);
        plan["topics"]
            .as_array()
            .unwrap()
            .iter()
            .map(|topic| topic["predicted_seconds"].as_f64().unwrap())
            .sum::<f64>()
    });
    assert!((trained / shipped - 1.0).abs() < 0.01);
}

#[test]
fn place_names_what_cannot_be_met_and_takes_a_thousand_topics() {
    let dir = tempfile::tempdir().unwrap();
    let topic = |name: &str, rate, p90| {
        format!("[[topic]]\nname = '{name}'\nrate = {rate}\np90 = '{p90}'\nwork = '2ms'\n")
    };
    let easy = (0..1_000).map(|number| topic(&format!("t{number}"), number % 300, "100ms"));
    let text: String = easy
        .chain([topic("flood", 600, "1s"), topic("urgent", 1, "1ms")])
        .collect();
    fs::write(dir.path().join("topics.toml"), text).unwrap();
    let (status, report) = run(dir.path(), "topics place topics.toml");
    assert_eq!(status, 0);
    for expected in [
        "placed 1000 of 1002",
        "`flood`: even alone its messages come faster",
        "`urgent`: even alone its p90",
    ] {
        assert!(report.contains(expected), "{expected}");
    }
    assert_refused(
        dir.path(),
        "topics place topics.toml --heuristic lfs",
        "--prune",
    );
    fs::write(dir.path().join("topics.toml"), "").unwrap();
    assert_refused(dir.path(), "topics place topics.toml", "lists no");
}

#[test]
fn a_topics_sql_is_checked_before_anything_runs() {
    let dir = tempfile::tempdir().unwrap();
    let text = "[[topic]]\nname = 'a'\np90 = '1s'\nsql = 'CREATE TABLE m (fare INT); INSERT INTO o SELECT fair FROM m'";
    fs::write(dir.path().join("topics.toml"), text).unwrap();
    let (status, message) = run(
        dir.path(),
        "cloud --topics topics.toml --data-dir data --listen tcp://127.0.0.1:0",
    );
    assert!(
        status == 2 && message.contains("topic `a`") && message.contains("`fare`"),
        "{message}"
    );
}
