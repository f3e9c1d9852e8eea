//! Flink finishes jobs from their lanes.

use std::fs;
use std::path::Path;

use super::java::{Flink, Java};
use crate::support::answers;
use crate::support::case::{Case, EDGES, FOGS};
use crate::support::cluster::Cluster;
use crate::support::command::{assert_succeeds, fogline};

fn script(cluster: &Cluster, job: &Path) -> String {
    let mut explain = fogline(
        &cluster.path("."),
        "explain --format flink --lanes lanes --out flink",
    );
    let output = explain.arg(job).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

/// Every row that Flink has committed for `query`.
fn committed(cluster: &Cluster, query: &str) -> String {
    let files = fs::read_dir(cluster.path("flink").join(query))
        .into_iter()
        .flatten()
        .flatten();
    let parts = files.filter(|file| file.file_name().to_str().unwrap().starts_with("part-"));
    parts
        .map(|file| fs::read_to_string(file.path()).unwrap())
        .collect()
}

/// Flink's job has no end, so this waits for as many rows as `expected` has.
fn assert_answer(cluster: &Cluster, flink: &mut Java, query: &str, expected: &Path) {
    let rows = answers::read(expected);
    let text = cluster.wait_for(&format!("Flink has written {query}"), || {
        flink.assert_running();
        Some(committed(cluster, query)).filter(|text| text.lines().count() + 1 >= rows.len())
    });
    let actual = cluster.write("joined.csv", &format!("{}\n{text}", rows[0].join(",")));
    answers::assert_same(&actual, expected);
}

/// Moves every fog to and fro, each time with new rows in the lanes.
fn move_about(cluster: &Cluster) {
    for pin in ["fog", "cloud", "fog"] {
        let before = cluster.wait_for_status("the fogs have joined", |status| {
            status.fogs.len() == FOGS.len()
        });
        for fog in FOGS {
            cluster.command(&format!("pin {fog} {pin}"));
        }
        let after = cluster.wait_for_status("the move has been saved", |status| {
            let has_moved = status
                .fogs
                .iter()
                .all(|fog| fog.cut.is_empty() == (pin == "cloud"));
            let has_risen = status.queries[0].watermark > before.queries[0].watermark;
            has_moved && has_risen && status.counters.checkpoints > before.counters.checkpoints + 5
        });
        assert!(!after.done, "the moves must fall in mid-stream");
    }
}

fn finish(cluster: &mut Cluster) {
    EDGES.iter().for_each(|edge| cluster.hurry(edge));
    cluster.wait_for_status("the lanes are written", |status| status.done);
}

/// Gives `t.csv` to `run`, for the answers, and then to a cloud whose lanes Flink reads.
fn hand_off(cluster: &mut Cluster, flink: &Flink, job: &str) -> Java {
    let job = cluster.write("job.sql", job);
    assert_succeeds(&cluster.path("."), "run job.sql --input t=t.csv --out run");
    cluster.cloud(&job, "--lanes lanes --exit-when-done");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], "");
    cluster.wait_for_success("cloud");
    flink.run(cluster, &script(cluster, &job))
}

#[test]
#[ignore = "needs Flink"]
fn flink_follows_the_real_day_live_through_moves_and_a_crash() {
    let (Some(case), Some(flink)) = (Case::named("cell_revenue"), Flink::find()) else {
        return;
    };
    let mut cluster = Cluster::new();
    case.start(&mut cluster, "--lanes lanes", "", "--speed 400");
    cluster.wait_for("the cloud is up", || cluster.status());
    let mut flink = flink.run(&cluster, &script(&cluster, &case.job));
    cluster.wait_for("Flink closes a window before the input ends", || {
        flink.assert_running();
        committed(&cluster, "revenue").lines().next().map(drop)
    });
    move_about(&cluster);
    cluster.kill("cloud");
    cluster.restart("cloud");
    finish(&mut cluster);
    for query in ["revenue", "expensive"] {
        assert_answer(&cluster, &mut flink, query, &case.expected(query));
    }
}

/// Flink meets all the files at once, and takes them in an order of its own.
#[test]
#[ignore = "needs Flink"]
fn flink_catches_up_with_a_month_that_was_written_before_it_started() {
    let (Some(case), Some(flink)) = (Case::named("zone_revenue"), Flink::find()) else {
        return;
    };
    let mut cluster = Cluster::new();
    case.start(
        &mut cluster,
        "--lanes lanes --checkpoint-interval 100ms",
        "",
        "--speed 40000",
    );
    move_about(&cluster);
    finish(&mut cluster);
    let mut flink = flink.run(&cluster, &script(&cluster, &case.job));
    assert_answer(&cluster, &mut flink, "revenue", &case.expected("revenue"));
}

#[test]
#[ignore = "needs Flink"]
fn every_operator_that_is_handed_off_agrees_with_run() {
    const JOB: &str = "
        CREATE TABLE t (ts TIMESTAMP, name VARCHAR, n INT, x DOUBLE, price DECIMAL(8, 2), day DATE,
                        y DOUBLE)
        WITH (event_time = 'ts');
        INSERT INTO hops
        SELECT window_end, name, day, min(name) AS least, max(ts) AS latest, sum(price) * 2 - 1 AS dear,
               round(avg(x), 1) AS mean, -abs(sum(n)) AS negated, floor(sum(x) / 3) AS thirds,
               CASE WHEN count(x) IN (1, 2) THEN 'it''s few' ELSE coalesce(name, 'none') END AS size,
               bool_or(n > 5) AS any_large
        FROM HOP(t, ts, INTERVAL '1500' MILLISECOND, INTERVAL '3' SECOND) GROUP BY ALL
        HAVING NOT count(*) BETWEEN 7 AND 8 OR name IS NULL;
        INSERT INTO rounded
        SELECT window_start, round(max(y)) AS whole, round(max(y), 1) AS tenths
        FROM TUMBLE(t, ts, INTERVAL '100' MILLISECOND) GROUP BY ALL;
        INSERT INTO mixed
        SELECT window_start AS ts, count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY ALL
        UNION ALL SELECT ts, n FROM t WHERE n = 3;";
    let Some(flink) = Flink::find() else { return };
    let (mut cluster, mut rng) = (Cluster::new(), fastrand::Rng::with_seed(1));
    let row = |index: u32| {
        let mut pick = |values: &[&str]| values[rng.usize(..values.len())].to_owned();
        let (name, x) = (
            pick(&["", "a", "b c", "ü"]),
            pick(&["", "0.25", "-7.15", "1e9"]),
        );
        let (n, price) = (pick(&["", "3", "9"]), pick(&["", "0.10", "999999.99"]));
        let y = pick(&[
            "",
            "32.15",
            "-0.35",
            "0.25",
            "2.5",
            "0.49999999999999994",
            "1e307",
        ]);
        format!(
            "2025-01-01 00:{:02}:{:02}.{}00001,{name},{n},{x},{price},2025-01-02,{y}\n",
            index / 600,
            index / 10 % 60,
            index % 10
        )
    };
    cluster.write(
        "t.csv",
        &("ts,name,n,x,price,day,y\n".to_owned() + &(0..1500).map(row).collect::<String>()),
    );
    let mut flink = hand_off(&mut cluster, &flink, JOB);
    for query in ["hops", "rounded", "mixed"] {
        assert_answer(
            &cluster,
            &mut flink,
            query,
            &cluster.path(&format!("run/{query}.csv")),
        );
    }
}

/// Their state is over the 5 MB that Flink can checkpoint without a directory.
#[test]
#[ignore = "needs Flink"]
fn flink_checkpoints_a_quarter_of_a_million_open_groups() {
    const JOB: &str = "
        CREATE TABLE t (ts TIMESTAMP, id BIGINT, x DOUBLE) WITH (event_time = 'ts');
        INSERT INTO groups SELECT window_start, id, count(*) AS n, sum(x) AS total, max(x) AS most
        FROM TUMBLE(t, ts, INTERVAL '1' HOUR) GROUP BY ALL;";
    let Some(flink) = Flink::find() else { return };
    let mut cluster = Cluster::new();
    let rows: String = (0..250_000)
        .map(|id| format!("2025-01-01 00:00:00,{id},{}.5\n", id % 100))
        .collect();
    cluster.write("t.csv", &format!("ts,id,x\n{rows}"));
    let mut flink = hand_off(&mut cluster, &flink, JOB);
    let expected = cluster.path("run/groups.csv");
    assert_answer(&cluster, &mut flink, "groups", &expected);
}
