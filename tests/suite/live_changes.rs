//! `fogline submit` and `fogline cancel` on real nodes.

use fogline_transport::{Push, Security};
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port};

const JOB: &str = "
CREATE TABLE readings (time TIMESTAMP, value INT) WITH (event_time = 'time');
INSERT INTO sums SELECT sum(value) AS total
FROM TUMBLE(readings, time, INTERVAL '1' HOUR) GROUP BY window_start;";

const PEAKS: &str = "INSERT INTO peaks SELECT max(value) AS peak
FROM TUMBLE(readings, time, INTERVAL '1' HOUR) GROUP BY window_start;";

struct Live {
    cluster: Cluster,
    sensor: Push,
}

impl Live {
    fn start() -> Live {
        let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
        cluster.cloud(
            &cluster.write("job.sql", JOB),
            "--checkpoint-interval 100ms",
        );
        cluster.write("peaks.sql", PEAKS);
        cluster.fog("fog-1", "");
        cluster.edge("edge-1", &["fog-1"], &[format!("readings={input}")], "");
        let sensor = Push::connect(&input, &Security::default()).unwrap();
        Live { cluster, sensor }
    }

    /// Sends 20 rows, which is enough for their time to be trusted, and gives that time.
    fn publish(&self, hour: i64, value: i32) -> i64 {
        let seconds = 1_600_002_000 + hour * 3600 + 60;
        let row = format!("{{\"time\":{seconds},\"value\":{value}}}\n");
        self.sensor.send(row.repeat(20).into()).unwrap();
        seconds
    }

    /// Also waits for the cloud.
    fn send(&self, hour: i64, value: i32) {
        let seconds = self.publish(hour, value);
        self.cluster.wait_for_status("the rows arrive", |status| {
            status.queries[0].watermark >= Some((seconds - 60) * 1_000_000)
        });
    }

    fn refusal(&self, words: &str) -> String {
        let output = self.cluster.try_command(words);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    fn queries(&self) -> Vec<String> {
        let status = self.cluster.wait_for_status("the cloud is up", |_| true);
        status.queries.into_iter().map(|query| query.name).collect()
    }
}

#[test]
fn queries_come_and_go_while_the_others_keep_their_state() {
    let mut live = Live::start();
    live.send(0, 1);
    let said = live.cluster.command("submit peaks.sql");
    assert_eq!(said, "submitted peaks.sql: now running sums, peaks\n");
    // It has been acknowledged, so it must be on disk.
    live.cluster.kill("cloud");
    live.cluster.restart("cloud");
    assert_eq!(live.queries(), ["sums", "peaks"]);
    live.send(1, 2);
    live.send(2, 30);
    let said = live.cluster.command("cancel PEAKS");
    assert!(said.starts_with("cancelled PEAKS"), "{said}");
    live.cluster.wait_for_text("out/peaks.csv", "peak\n2\n");
    assert_eq!(live.queries(), ["sums"]);

    live.cluster.command("submit peaks.sql");
    live.cluster.wait_for_text("out/peaks.csv", "peak\n");
    live.send(3, 4);
    live.send(4, 5);
    live.cluster.wait_for_text("out/peaks.csv", "peak\n4\n");
    let sums = "total\n20\n40\n600\n80\n";
    live.cluster.wait_for_text("out/sums.csv", sums);

    // With no query left the inputs stay, and the edge goes on.
    live.cluster.command("cancel sums");
    live.cluster.command("cancel peaks");
    live.cluster.command("submit peaks.sql");
    live.send(5, 6);
    live.send(6, 7);
    live.cluster.wait_for_text("out/peaks.csv", "peak\n6\n");
    live.cluster.wait_for_text("out/sums.csv", sums);
}

#[test]
fn a_bad_or_destructive_job_changes_nothing() {
    let live = Live::start();
    let cluster = &live.cluster;
    live.send(0, 1);
    let before = cluster.get("cloud", "/api/v1/job").unwrap();
    cluster.write("typo.sql", &PEAKS.replace("(value)", "(valeu)"));
    cluster.write("other.sql", &JOB.replace("sum(value)", "count(*)"));
    cluster.write(
        "zones.sql",
        "CREATE TABLE zones (id INT) WITH (kind = 'lookup')",
    );
    cluster.write("blank.sql", "-- To do.\n");
    for (words, expected) in [
        ("submit blank.sql", "blank.sql has no statements"),
        ("submit job.sql --reset sumz", "no query named `sumz`"),
        ("submit typo.sql", "typo.sql:1:30"),
        ("submit other.sql", "--reset sums"),
        ("submit zones.sql", "--input zones=FILE"),
        ("submit job.sql --input readings=job.sql", "is a stream"),
        ("cancel sumz", "`sums`"),
    ] {
        let refusal = live.refusal(words);
        assert!(refusal.contains(expected), "{words}: {refusal}");
    }
    let said = cluster.command("submit job.sql");
    assert!(said.contains("nothing changed"), "{said}");
    assert_eq!(cluster.get("cloud", "/api/v1/job").unwrap(), before);
    live.send(1, 2);
    cluster.wait_for_text("out/sums.csv", "total\n20\n");

    // Larger than any other request may be.
    let ids: String = (0..50_000_u64)
        .map(|n| format!("{}\n", n * n % 999_983))
        .collect();
    cluster.write("zones.csv", &format!("id\n{ids}"));
    cluster.command("submit zones.sql --input zones=zones.csv");
    let said = cluster.command("submit other.sql --reset sums");
    assert_eq!(said, "submitted other.sql: now running sums; reset sums\n");
    assert_eq!(cluster.read("out/sums.csv.1"), "total\n20\n");
    cluster.wait_for_text("out/sums.csv", "total\n");
    live.send(2, 3);
    live.send(3, 3);
    cluster.wait_for_text("out/sums.csv", "total\n20\n");
}

#[test]
fn a_site_that_is_offline_while_its_table_changes_loses_nothing() {
    let mut live = Live::start();
    live.send(0, 1);
    live.cluster.kill("fog-1");
    live.cluster.wait_for_log("edge-1", "no link to a fog", 1);
    for (hour, value) in [(0, 2), (1, 3), (2, 4)] {
        live.publish(hour, value);
    }
    live.cluster.wait_for("the rows are spooled", || {
        let accepted = r#"fogline_rows_total{outcome="accepted""#;
        (live.cluster.metric("edge-1", accepted) == Some(80.0)).then_some(())
    });
    for columns in ["(unit VARCHAR, time", "(site INT, unit VARCHAR, time"] {
        live.cluster
            .write("wider.sql", &JOB.replace("(time", columns));
        let said = live.cluster.command("submit wider.sql");
        assert_eq!(said, "submitted wider.sql: now running sums\n");
    }
    live.cluster.signal("edge-1", Signal::TERM);
    live.cluster.wait_for_success("edge-1");
    live.cluster.restart("edge-1");
    live.cluster.restart("fog-1");
    live.cluster
        .wait_for_text("out/sums.csv", "total\n60\n60\n");

    live.send(2, 5);
    live.send(3, 6);
    live.cluster
        .wait_for_text("out/sums.csv", "total\n60\n60\n180\n");
    let status = live.cluster.status().unwrap();
    assert_eq!(status.counters.unusable_batches, 0);
    assert!(!live.cluster.path("out/sums.csv.1").exists());
}

#[test]
fn a_file_is_read_once_while_its_table_changes_under_a_join() {
    const ROWS: u64 = 6000;
    let job = |columns: &str| {
        format!(
            "CREATE TABLE t ({columns}) WITH (event_time = 'time');
             CREATE VIEW w AS SELECT * FROM TUMBLE(t, time, INTERVAL 1 DAY);
             INSERT INTO pairs SELECT count(*) AS pairs, sum(b.n) AS total
             FROM w a JOIN w b USING (window_end, n) GROUP BY window_end;
             INSERT INTO copy SELECT n FROM t;"
        )
    };
    let mut cluster = Cluster::new();
    let lines = (0..ROWS).map(|n| format!("{},{n},a,1\n", 1_600_000_000 + n));
    cluster.write(
        "t.csv",
        &format!("time,n,a,b\n{}", String::from_iter(lines)),
    );
    let first = cluster.write("job.sql", &job("time TIMESTAMP, a VARCHAR, n INT"));
    cluster.cloud(&first, "--checkpoint-interval 100ms --exit-when-done");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], "--speed 20");
    for columns in ["b INT, n INT, time TIMESTAMP", "n INT, time TIMESTAMP"] {
        let copied = cluster.read("out/copy.csv").lines().count();
        cluster.wait_for("more rows are copied", || {
            (cluster.read("out/copy.csv").lines().count() > copied + 10).then_some(())
        });
        cluster.write("next.sql", &job(columns));
        cluster.command("submit next.sql");
    }
    cluster.hurry("edge-1");
    cluster.wait_for_success("cloud");
    let pairs = format!("pairs,total\n{ROWS},{}\n", (0..ROWS).sum::<u64>());
    assert_eq!(cluster.read("out/pairs.csv"), pairs);
    let copy = cluster.read("out/copy.csv");
    assert!(copy.lines().skip(1).eq((0..ROWS).map(|n| n.to_string())));
}

#[test]
fn another_alias_keeps_the_open_window_and_moves_the_file_aside() {
    let live = Live::start();
    live.send(0, 1);
    live.send(1, 2);
    live.cluster.wait_for_text("out/sums.csv", "total\n20\n");
    live.cluster
        .write("alias.sql", &JOB.replace("total", "amount"));
    let said = live.cluster.command("submit alias.sql");
    assert!(said.ends_with("; renamed the columns of sums\n"), "{said}");
    live.send(2, 3);
    live.cluster.wait_for_text("out/sums.csv", "amount\n40\n");
    assert_eq!(live.cluster.read("out/sums.csv.1"), "total\n20\n");
}
