//! Queries with `at = 'edge'`, on sites that are one process each.

use std::os::unix::fs::symlink;

use fogline_protocol::status::{CloudStatus, FogStatus, QuerySummary};
use fogline_transport::{Push, Security};
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::{assert_refused, assert_succeeds};
use crate::support::duckdb::DuckDb;
use crate::support::mosquitto::Mosquitto;
use crate::support::readings::{HOUR, QUERIES, Readings, now};

const TABLE: &str =
    "CREATE TABLE readings (ts TIMESTAMP, sensor INT, value INT) WITH (event_time = 'ts');";

fn row(time: i64, sensor: i64, value: i64) -> String {
    format!(r#"{{"ts": {time}, "sensor": {sensor}, "value": {value}}}"#)
}

fn query<'a>(status: &'a CloudStatus, name: &str) -> Option<&'a QuerySummary> {
    status.queries.iter().find(|query| query.name == name)
}

fn wait_for_queries(cluster: &Cluster, names: &[&str]) {
    cluster.wait_for(&format!("the site runs {names:?}"), || {
        let status: FogStatus =
            serde_json::from_str(&cluster.get("site", "/api/v1/status")?).ok()?;
        let queries = status.edge?.queries;
        (queries.iter().map(|query| &query.name))
            .eq(names)
            .then_some(())
    });
}

/// A site that reads a socket.
fn pushed_site(cluster: &mut Cluster, flags: &str) -> Push {
    let input = endpoint(free_port());
    cluster.site("site", &format!("--input readings={input} {flags}"));
    Push::connect(&input, &Security::default()).unwrap()
}

#[test]
fn an_alarm_waits_for_no_cloud_and_no_sync_even_after_a_restart() {
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let (mut cluster, url) = (Cluster::new(), format!("mqtt://127.0.0.1:{}", broker.port));
    let job = format!(
        "{TABLE} CREATE TABLE limits (sensor INT, most INT) WITH (kind = 'lookup');
         CREATE TABLE alarms (value INT, most INT) WITH (at = 'edge', connector = 'mqtt', url = '{url}/alarms');
         INSERT INTO alarms SELECT value, most FROM readings JOIN limits USING (sensor) WHERE value > most;
         INSERT INTO copy SELECT value FROM readings;"
    );
    cluster.write("limits.csv", "sensor,most\n1,8\n2,20\n");
    cluster.cloud(&cluster.write("job.sql", &job), "--input limits=limits.csv");
    cluster.site(
        "site",
        &format!("--input readings={url}/in --sync-interval 1h"),
    );
    cluster.wait_for_log("site", "subscribed", 1);
    wait_for_queries(&cluster, &["alarms"]);
    let [mut sensor, mut siren] = [broker.client(), broker.client()];
    siren.subscribe("alarms");
    let mut sound = |value: i64| {
        sensor.publish("in", &row(now(), 2, value));
        sensor.publish("in", &row(now(), 1, value));
        // A crash may repeat earlier ones.
        while siren.receive() != format!(r#"{{"value":{value},"most":8}}"#) {}
    };
    sound(9);
    let is_counted =
        |status: &CloudStatus| query(status, "alarms").is_some_and(|own| own.rows == 1);
    cluster.wait_for_status("the cloud has heard of it", is_counted);
    assert!(cluster.command("status").contains("alarms (at edge)"));

    cluster.kill("cloud");
    sound(10);
    cluster.signal("site", Signal::TERM);
    cluster.wait_for_success("site");
    cluster.restart("site");
    sound(11);
    cluster.kill("site");
    cluster.restart("site");
    sound(12);

    cluster.signal("site", Signal::TERM);
    cluster.wait_for_success("site");
    cluster.restart("site");
    cluster.restart("cloud");
    cluster.wait_for_text("out/copy.csv", "value\n9\n9\n10\n10\n11\n11\n12\n12\n");
}

#[test]
fn every_operator_gives_duckdbs_answer_through_kills_and_late_rows_with_no_cloud() {
    let (Some(broker), Some(duckdb)) = (Mosquitto::start(), DuckDb::find()) else {
        return;
    };
    let (readings, mut cluster) = (Readings::new(&duckdb, 60, ""), Cluster::new());
    let columns = [
        "window_start TIMESTAMP, sensor INT, n BIGINT, total BIGINT",
        "window_end TIMESTAMP, n BIGINT, spread BIGINT",
        "sensor INT, noticed TIMESTAMP, n BIGINT",
        "ts TIMESTAMP, sensor INT, total BIGINT",
    ];
    let targets = QUERIES.iter().zip(columns);
    let targets =
        targets.map(|(name, own)| format!("CREATE TABLE {name} ({own}) WITH (at = 'edge');"));
    cluster.write("job.sql", &(String::from_iter(targets) + &readings.job));
    let input = format!("readings=mqtt://127.0.0.1:{}/in", broker.port);
    cluster.site("site", &format!("--job job.sql --input {input} --out out"));
    cluster.wait_for_log("site", "subscribed", 1);

    let (mut sensor, mut rng, start) = (
        broker.client(),
        fastrand::Rng::with_seed(1),
        now() - 9 * HOUR,
    );
    for round in 0..40 {
        let time = start
            + 100
                * if round % 5 == 4 {
                    rng.i64(0..round)
                } else {
                    round
                };
        sensor.publish(
            "in",
            &readings.rows(round % 3, (0..20).map(|step| time + 3 * step)),
        );
        if round % 8 == 7 {
            let lines = cluster.read("out/running.csv").len();
            cluster.wait_for("a checkpoint", || {
                (cluster.read("out/running.csv").len() > lines).then_some(())
            });
            sensor.publish("in", &readings.rows(1, [time + 70]));
            cluster.kill("site");
            cluster.restart("site");
        }
    }
    sensor.publish("in", &readings.heartbeats(start + 3 * HOUR));
    readings.wait_for_answer(&cluster);
}

#[test]
fn it_is_submitted_reset_moved_and_cancelled_like_any_other() {
    let mut cluster = Cluster::new();
    cluster.cloud(&cluster.write("job.sql", TABLE), "");
    let push = pushed_site(&mut cluster, "");
    cluster.wait_for_log("site", "attached", 1);
    let high = |at: &str, limit: i64| {
        let target = format!("CREATE TABLE high (over_{limit} INT) WITH (at = '{at}');");
        let sql =
            format!("{target} INSERT INTO high SELECT value FROM readings WHERE value > {limit}");
        cluster.write("high.sql", &sql);
    };
    let send = |values: &[i64]| {
        let rows = values.iter().map(|&value| row(now(), 1, value) + "\n");
        push.send(String::from_iter(rows).into()).unwrap();
    };
    high("edge", 5);
    assert!(
        cluster
            .command("submit high.sql")
            .contains("now running high")
    );
    wait_for_queries(&cluster, &["high"]);
    send(&[4, 6]);
    cluster.wait_for_text("site/out/high.csv", "over_5\n6\n");

    high("edge", 7);
    let refusal = String::from_utf8(cluster.try_command("submit high.sql").stderr).unwrap();
    assert!(refusal.contains("--reset high"), "{refusal}");
    cluster.command("submit high.sql --reset high");
    cluster.wait_for_text("site/out/high.csv.1", "over_5\n6\n");
    send(&[6, 8]);
    cluster.wait_for_text("site/out/high.csv", "over_7\n8\n");

    high("cloud", 7);
    assert!(!cluster.try_command("submit high.sql").status.success());
    cluster.command("submit high.sql --reset high");
    wait_for_queries(&cluster, &[]);
    send(&[9]);
    let has_moved = || {
        cluster
            .read("out/high.csv")
            .ends_with("\n9\n")
            .then_some(())
    };
    cluster.wait_for("the cloud writes it", has_moved);

    high("edge", 7);
    cluster.command("submit high.sql --reset high");
    wait_for_queries(&cluster, &["high"]);
    cluster.command("cancel high");
    wait_for_queries(&cluster, &[]);
    assert!(cluster.status().unwrap().queries.is_empty());
}

#[test]
fn a_query_past_the_state_limit_is_stopped_alone_and_catches_up_with_a_higher_one() {
    let mut cluster = Cluster::new();
    let job = format!(
        "{TABLE} CREATE TABLE wide (sensors BIGINT) WITH (at = 'edge');
         CREATE TABLE high (value INT) WITH (at = 'edge');
         INSERT INTO wide SELECT count(DISTINCT sensor) FROM TUMBLE(readings, ts, INTERVAL 1 HOUR)
         WHERE value = 0 GROUP BY window_start;
         INSERT INTO high SELECT value FROM readings WHERE value > 5;"
    );
    cluster.cloud(&cluster.write("job.sql", &job), "");
    let (push, start) = (
        pushed_site(&mut cluster, "--state-limit 20KB"),
        now() - 9 * HOUR,
    );
    let rows = (0..20_000).map(|sensor| row(start, sensor, 0) + "\n");
    push.send(String::from_iter(rows).into()).unwrap();
    let stopped = |status: &CloudStatus| query(status, "wide").and_then(|own| own.stopped.clone());
    let status = cluster.wait_for_status("the cloud hears why", |status| stopped(status).is_some());
    assert!(stopped(&status).unwrap().starts_with("on site, "));
    push.send(row(start, 1, 6).into()).unwrap();
    cluster.wait_for_text("site/out/high.csv", "value\n6\n");

    cluster.signal("site", Signal::TERM);
    cluster.wait_for_success("site");
    let push = pushed_site(&mut cluster, "");
    push.send((row(start + 2 * HOUR, 1, 1) + "\n").repeat(20).into())
        .unwrap();
    cluster.wait_for_text("site/out/wide.csv", "sensors\n20000\n");
}

#[test]
fn a_full_spool_sheds_only_what_is_bound_for_the_cloud() {
    let mut cluster = Cluster::new();
    let job = format!(
        "{TABLE} CREATE TABLE high (sensor INT) WITH (at = 'edge');
         INSERT INTO high SELECT sensor FROM readings WHERE value > 5;
         INSERT INTO copy SELECT * FROM readings;"
    );
    cluster.write("job.sql", &job);
    let push = pushed_site(
        &mut cluster,
        "--job job.sql --spool-limit 4KB --when-full shed",
    );
    let shed = r#"fogline_rows_total{outcome="shed""#;
    cluster.wait_for("rows are shed", || {
        push.send(row(now(), fastrand::i64(0..1000), 0).into())
            .unwrap();
        cluster.metric("site", shed).filter(|&rows| rows > 0.0)
    });
    assert!(cluster.log("site").contains("the spool is over half full"));
    push.send(row(now(), 7, 6).into()).unwrap();
    cluster.wait_for_text("site/out/high.csv", "sensor\n7\n");
}

#[test]
fn a_full_spool_neither_withholds_results_nor_repeats_them_after_a_stop() {
    let rows = (0..3_000).map(|n| format!("{},{n},0\n", 1_700_000_000 + n));
    let rows = "ts,sensor,value\n".to_owned() + &String::from_iter(rows);
    let all = String::from_iter((0..3_000).map(|n| format!("{n}\n")));
    let own = "CREATE TABLE own (sensor INT) WITH (at = 'edge'); INSERT INTO own SELECT sensor FROM readings;";
    let copy = "INSERT INTO copy SELECT * FROM readings;";
    for (when_full, others) in [("shed", copy), ("block", copy), ("block", "")] {
        let mut cluster = Cluster::new();
        cluster.write("in.csv", &rows);
        let job = cluster.write("job.sql", &format!("{TABLE} {own} {others}"));
        let flags = format!(
            "--job job.sql --input readings=in.csv --speed 1000 --spool-limit 2KB --when-full {when_full}"
        );
        cluster.site("site", &flags);
        cluster.wait_for("the first results", || {
            (cluster.read("site/out/own.csv").len() > 100).then_some(())
        });
        cluster.signal("site", Signal::TERM);
        cluster.wait_for_success("site");
        cluster.restart("site");
        if (when_full, others) == ("block", copy) {
            cluster.wait_for_log("site", "the spool is over half full", 2);
            cluster.cloud(&job, "");
        }
        cluster.wait_for_text("site/out/own.csv", &format!("sensor\n{all}"));
    }
}

#[test]
fn a_change_of_lookup_table_outlives_a_crash_that_comes_before_the_next_sync() {
    let mut cluster = Cluster::new();
    let job = format!(
        "{TABLE} CREATE TABLE limits (most INT) WITH (kind = 'lookup');
         CREATE TABLE seen (most INT) WITH (at = 'edge');
         INSERT INTO seen SELECT most FROM readings CROSS JOIN limits;"
    );
    cluster.write("limits.csv", "most\n10\n");
    cluster.cloud(&cluster.write("job.sql", &job), "--input limits=limits.csv");
    let push = pushed_site(&mut cluster, "--sync-interval 1h");
    push.send(row(now(), 1, 1).into()).unwrap();
    cluster.wait_for_status("it has a result", |status| {
        query(status, "seen").is_some_and(|own| own.rows == 1)
    });
    cluster.write("limits.csv", "most\n99\n");
    cluster.command("submit job.sql --input limits=limits.csv");
    cluster.wait_for_text("site/out/seen.csv", "most\n10\n");
    cluster.kill("cloud");
    cluster.kill("site");
    let push = pushed_site(&mut cluster, "");
    push.send(row(now(), 1, 1).into()).unwrap();
    cluster.wait_for_text("site/out/seen.csv", "most\n10\n99\n");
}

#[test]
fn with_no_cloud_its_own_clock_tells_a_current_row_from_a_stray_one() {
    let mut cluster = Cluster::new();
    let job = format!(
        "{TABLE} CREATE TABLE sums (total BIGINT) WITH (at = 'edge', corrections = 'append');
         INSERT INTO sums SELECT sum(value) FROM TUMBLE(readings, ts, INTERVAL 1 MINUTE) GROUP BY window_start;"
    );
    cluster.write("job.sql", &job);
    let push = pushed_site(&mut cluster, "--job job.sql");
    for (time, value) in [(2_400 * HOUR, 1), (-HOUR, 2), (0, 4)] {
        push.send(row(now() + time, 1, value).into()).unwrap();
    }
    let first = cluster.wait_for("a window closes", || {
        Some(cluster.read("site/out/sums.csv").lines().nth(1)?.to_owned())
    });
    assert!(
        first.starts_with("2,") && first.ends_with("insert"),
        "{first}"
    );
}

#[test]
fn a_site_from_init_replays_a_file_through_a_small_spool_as_run_does() {
    let mut cluster = Cluster::new();
    let rows =
        (0..60_000_i64).map(|n| format!("{},{},{}\n", 1_700_000_000 + n, n % 7, n * n % 1009));
    cluster.write(
        "in.csv",
        &("ts,sensor,value\n".to_owned() + &String::from_iter(rows)),
    );
    let sums = "SELECT window_start, sum(value) AS total FROM TUMBLE(readings, ts, INTERVAL 1 HOUR) GROUP BY ALL";
    let job = format!(
        "{TABLE} CREATE TABLE own (window_start TIMESTAMP, total BIGINT) WITH (at = 'edge');
         INSERT INTO own {sums}; INSERT INTO fleet {sums};"
    );
    let (job, dir) = (cluster.write("job.sql", &job), cluster.path("."));
    assert_succeeds(&dir, "run job.sql --input readings=in.csv --out expected");
    assert_succeeds(&dir, "init fleet --site site --input readings=in.csv");
    symlink(dir.join("in.csv"), dir.join("fleet/site/in.csv")).unwrap();
    assert!(!dir.join("fleet/fog-1").exists());
    assert_succeeds(
        &dir,
        "fog --config fleet/site/fog.toml --check --against job.sql",
    );
    assert_refused(
        &dir,
        "fog --name a --cloud tcp://127.0.0.1:1 --check",
        "--listen",
    );

    cluster.cloud(&job, "--config fleet/cloud/cloud.toml --exit-when-done");
    cluster.site("site", "--config fleet/site/fog.toml --spool-limit 10KB");
    cluster.wait_for_success("site");
    cluster.wait_for_success("cloud");
    let expected = cluster.read("expected/own.csv");
    assert_eq!(expected.lines().count(), 18);
    assert_eq!(cluster.read("site/out/own.csv"), expected);
    assert_eq!(cluster.read("out/fleet.csv"), expected);
}
