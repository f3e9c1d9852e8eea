//! Result files with `partition_by`, as DuckDB reads them.

use std::fs;
use std::path::Path;

use fogline_transport::{Push, Security};

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::assert_refused;
use crate::support::duckdb::{DuckDb, sorted};
use crate::support::fleet::Fleet;
use crate::support::numbers::Numbers;
use crate::support::readings::{HOUR, MINUTE, Readings, START};
use crate::support::workspace::Workspace;

const FORMATS: [&str; 3] = ["csv", "jsonl", "parquet"];

/// Its rows come and go with late readings. DuckDB reads the partition columns last, by name.
const QUIET: [&str; 2] = [
    "(n BIGINT, note VARCHAR, hour TIMESTAMP, sensor INT)",
    "SELECT count(*) AS n, 'a \"b\"\n' || (count(*) % 2) AS note,
         date_trunc('hour', window_start) AS hour, sensor
     FROM TUMBLE(measured, ts, INTERVAL '1' MINUTE) GROUP BY window_start, sensor HAVING count(*) < 3",
];

/// A live table whose rows move from one partition to the next.
const TOTALS: [&str; 2] = [
    "(sensor INT, n BIGINT)",
    "SELECT sensor, count(*) AS n FROM measured GROUP BY sensor",
];

/// The plain queries `quiet` and `totals`, and the declarations of a partitioned twin of each in each format.
fn twins(duckdb: &DuckDb) -> (Readings, String) {
    let (mut tables, mut queries) = (String::new(), String::new());
    for (name, [columns, select], options) in [
        ("quiet", QUIET, "partition_by = 'hour, sensor'"),
        ("totals", TOTALS, "partition_by = 'n', refresh = '100 ms'"),
    ] {
        queries += &format!("INSERT INTO {name} {select};");
        for format in FORMATS {
            let name = format!("{name}_{format}");
            tables +=
                &format!("CREATE TABLE {name} {columns} WITH (format = '{format}', {options});");
            queries += &format!("INSERT INTO {name} {select};");
        }
    }
    let readings = Readings::with_queries(duckdb, "", &queries, &["quiet", "totals"]);
    (readings, tables)
}

fn assert_twins(readings: &Readings, out: &Path) {
    let answer = readings.answer();
    for (query, format) in FORMATS
        .iter()
        .flat_map(|format| [("quiet", format), ("totals", format)])
    {
        let files = format!("{query}_{format}/**/*.{format}");
        assert!(
            readings.duckdb.read(out, &files) == answer.lines(query),
            "{files}"
        );
    }
}

/// The files and folders that match, in order.
fn list(dir: &Path, pattern: &str) -> Vec<String> {
    let found = glob::glob(dir.join(pattern).to_str().unwrap()).unwrap();
    Vec::from_iter(found.map(|path| {
        path.unwrap()
            .strip_prefix(dir)
            .unwrap()
            .display()
            .to_string()
    }))
}

#[test]
fn run_files_more_partitions_than_it_may_open_and_clears_only_its_own_files() {
    let Some(duckdb) = DuckDb::find() else { return };
    let mut cluster = Cluster::new();
    let write_bids = |cluster: &Cluster, minutes: i64| {
        let bid = |n| format!("{n},1,{},c,u,{},x\n", n % 7, START - HOUR + n * 20);
        let rows = String::from_iter((0..minutes * 3).map(bid));
        cluster.write(
            "bid.csv",
            &format!("auction,bidder,price,channel,url,ts,extra\n{rows}"),
        );
    };
    let job = include_str!("../../benches/nexmark/q10.sql");
    cluster.write("job.sql", job);
    cluster.ulimit = Some("-n 40");
    let (line, out) = ("run job.sql --input bid=bid.csv", cluster.path("out"));
    write_bids(&cluster, 200);
    for (name, flags) in [("printing", ""), ("filing", "--out out")] {
        cluster.background(name, &format!("{line} {flags}"));
        cluster.wait_for_success(name);
    }
    let printed = sorted(&cluster.read("printing.out"));
    assert_eq!(printed.len(), 601);
    assert_eq!(duckdb.read(&out, "q10/**/*.csv"), printed);

    let kept = "q10/day=2024-12-31/minute=23%3A55/notes.txt";
    cluster.write(&format!("out/{kept}"), "mine");
    write_bids(&cluster, 1);
    cluster.background("again", &format!("{line} --out out"));
    cluster.wait_for_success("again");
    let only = "q10/day=2024-12-31/minute=23%3A00/q10.csv";
    assert_eq!(list(&out, "*/*/*/*"), [only, kept]);
    assert_eq!(list(&out, "*/*"), ["q10/day=2024-12-31"]);
    assert_eq!(cluster.read(&format!("out/{only}")).lines().count(), 4);

    let own_results = format!("run job.sql --input bid=out/{only} --out out");
    cluster.write(
        "job.sql",
        &job.replace("channel VARCHAR, url VARCHAR,", "")
            .replace("EXCLUDE (channel, url)", ""),
    );
    assert_refused(&cluster.path(""), &own_results, "is an input");
}

#[test]
fn awkward_values_get_folders_of_their_own_and_read_back_as_text() {
    let Some(duckdb) = DuckDb::find() else { return };
    let long = ["a", "b"].map(|end| "é".repeat(200) + end);
    let texts = [
        "../../x",
        "..",
        "",
        "a\0b",
        "a=b%2F +",
        "NULL",
        "__HIVE_DEFAULT_PARTITION__",
    ];
    let values = texts
        .into_iter()
        .chain(long.iter().map(String::as_str))
        .map(Some);
    let row = |(n, k)| format!("{}\n", serde_json::json!({"n": n, "k": k}));
    let workspace = Workspace::new(
        "CREATE TABLE t (n INT, k VARCHAR); CREATE TABLE q (n INT, k VARCHAR) WITH (partition_by = 'K');
         INSERT INTO q SELECT n, k FROM t;",
    );
    let dir = workspace.0.path();
    workspace.write(
        "t.jsonl",
        String::from_iter([None].into_iter().chain(values).enumerate().map(row)),
    );
    workspace.printed("t=t.jsonl", &["--out", "out"]);
    assert_eq!(list(dir, "**/*.csv").len(), 10);

    let job = "INSERT INTO ours SELECT n, k FROM 'out/q/*/*.csv' WHERE n < 8;
               INSERT INTO theirs SELECT n, k FROM 't.jsonl' WHERE n < 8;
               INSERT INTO cut SELECT n, k[:3] FROM 'out/q/*/*.csv' WHERE n >= 8";
    let copy = "COPY theirs TO 'theirs' (PARTITION_BY k)";
    let answer = duckdb.answer(dir, job, copy, &["ours", "theirs", "cut"]);
    assert_eq!(answer.lines("ours"), answer.lines("theirs"));
    assert_eq!(answer.lines("cut")[1..], ["8,ééé", "9,ééé"]);
    let (cut, whole): (Vec<_>, Vec<_>) =
        (list(&dir.join("out/q"), "*").into_iter()).partition(|name| name.contains('@'));
    assert_eq!(whole, list(&dir.join("theirs"), "*"));
    let value = |name| fs::read_to_string(dir.join(format!("out/q/{name}/_value"))).unwrap();
    let mut values = Vec::from_iter(cut.iter().map(value));
    values.sort();
    assert_eq!(values, long);
}

#[test]
fn run_gives_the_batch_answer_in_either_order() {
    let Some(duckdb) = DuckDb::find() else { return };
    let (readings, tables) = twins(&duckdb);
    let mut random = fastrand::Rng::with_seed(1);
    let row = |_| readings.rows(random.i64(0..20), [START + random.i64(0..10 * HOUR)]);
    let workspace = Workspace::new(&format!("{tables}{}", readings.job));
    workspace.write("rows.jsonl", String::from_iter((0..30_000).map(row)));
    for order in ["file", "event-time"] {
        workspace.printed("readings=rows.jsonl", &["--order", order, "--out", "out"]);
        assert_twins(&readings, &workspace.0.path().join("out"));
    }
}

#[test]
fn a_cloud_that_is_killed_corrects_each_format_and_empties_partitions() {
    let Some(duckdb) = DuckDb::find() else { return };
    let (mut readings, mut tables) = twins(&duckdb);
    let [columns, select] = QUIET;
    let options = "partition_by = 'sensor', corrections = 'append', deletes = 'true'";
    tables += &format!("CREATE TABLE added {columns} WITH ({options});");
    readings.job += &format!("INSERT INTO added {select};");
    let mut fleet = Fleet::with_targets(readings, &tables, 1, "--checkpoint-interval 100ms");
    let out = fleet.path("out");
    let wait_for_totals = |fleet: &Fleet, expected: &[&str]| {
        fleet.wait_for_answer();
        let is_current = |format| list(&out.join(format!("totals_{format}")), "*") == expected;
        fleet.wait_for("the live tables are current", || {
            FORMATS.into_iter().all(is_current).then_some(())
        });
    };
    for sensor in 1..=2 {
        fleet.send(0, sensor, [START, START + MINUTE, START + HOUR]);
    }
    fleet.pass(START + 2 * HOUR);
    wait_for_totals(&fleet, &["n=3"]);

    fleet.kill("cloud");
    // One result changes, one goes with its whole partition, and one is new.
    fleet.send(0, 1, [START]);
    fleet.send(0, 2, [START + HOUR; 2]);
    fleet.send(0, 3, [START]);
    fleet.restart("cloud");
    wait_for_totals(&fleet, &["n=1", "n=4", "n=5"]);
    fleet.kill("cloud");
    fleet.restart("cloud");
    fleet.wait_for_answer();
    assert_twins(&fleet.readings, &out);

    let job =
        "INSERT INTO changes SELECT sensor, n, _change FROM 'added/*/*.csv' WHERE _revision > 0";
    let changes = duckdb.answer(&out, job, "", &["changes"]).lines("changes");
    assert_eq!(changes[1..], ["1,2,update", "2,1,delete", "3,1,update"]);
}

#[test]
fn users_may_take_folders_away_and_a_reset_moves_the_rest_aside() {
    let job = |key| {
        format!(
            "CREATE TABLE q (n INT, {key} INT) WITH (partition_by = '{key}');
             INSERT INTO q SELECT n, n % 2 FROM t;"
        )
    };
    let fleet = Numbers::start(&job("odd"), "");
    let send = |n: u32, file: &str, rows: &str| {
        fleet.send(n..n + 1);
        fleet.wait_for_text(&format!("out/q/{file}/q.csv"), rows);
        fleet.wait_for_checkpoint();
    };
    send(0, "odd=0", "n\n0\n");
    fs::remove_dir_all(fleet.path("out")).unwrap();
    send(2, "odd=0", "n\n2\n");
    fleet.write("out/q/odd=0/q.csv", "n\n2\nnote");
    send(4, "odd=0", "n\n2\nnote\n4\n");

    fleet.write("again.sql", &job("rest"));
    fleet.command("submit again.sql --reset q");
    send(5, "rest=1", "n\n5\n");
    let files = list(&fleet.path("out"), "*/*/*");
    assert_eq!(files, ["q/rest=1/q.csv", "q.1/odd=0/q.csv"]);
}

#[test]
fn an_edge_files_its_own_results() {
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    let job = "CREATE TABLE t (n INT);
        CREATE TABLE q (n INT, odd INT) WITH (at = 'edge', partition_by = 'odd');
        INSERT INTO q SELECT n, n % 2 FROM t;";
    cluster.cloud(&cluster.write("job.sql", job), "");
    cluster.site("site", &format!("--input t={input} --out local"));
    cluster.wait_for_log("site", "attached to the cloud", 1);
    let push = Push::connect(&input, &Security::default()).unwrap();
    push.send("{\"n\":1}\n{\"n\":2}\n{\"n\":3}".into()).unwrap();
    cluster.wait_for_text("local/q/odd=1/q.csv", "n\n1\n3\n");
    cluster.wait_for_text("local/q/odd=0/q.csv", "n\n2\n");
}

#[test]
fn a_live_run_finds_an_old_row_behind_long_ones_and_refreshes_open_windows() {
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    cluster.write(
        "job.sql",
        "CREATE TABLE t (ts TIMESTAMP, note VARCHAR) WITH (event_time = 'ts');
         CREATE TABLE q (n BIGINT, note VARCHAR, site INT) WITH (partition_by = 'site', refresh = '100 ms');
         INSERT INTO q SELECT count(*), max(note), 7 FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start;",
    );
    cluster.background("run", &format!("run job.sql --input t={input} --out out"));
    cluster.wait_for_log("run", "takes JSON at", 1);
    let push = Push::connect(&input, &Security::default()).unwrap();
    let send = |minute: i64, note: &str, expected: String| {
        let row = serde_json::json!({"ts": START + minute * MINUTE, "note": note});
        push.send(row.to_string().into()).unwrap();
        let is_there = || cluster.read("out/q/site=7/q.csv") == format!("n,note\n{expected}");
        cluster.wait_for("the file has the rows", || is_there().then_some(()));
    };
    // Each of its lines looks like the first row.
    let long = "\n1,a".repeat(50_000) + "\n";
    send(0, "a", "1,a\n".into());
    send(1, &long, format!("1,a\n1,\"{long}\"\n"));
    send(2, "b", format!("1,a\n1,\"{long}\"\n1,b\n"));
    send(0, "a", format!("1,\"{long}\"\n1,b\n2,a\n"));
    send(2, "c", format!("1,\"{long}\"\n2,a\n2,c\n"));
}
