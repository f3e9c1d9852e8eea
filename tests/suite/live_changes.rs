//! `fogline submit` and `fogline cancel` on real nodes.

use fogline_transport::{Push, Security};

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

    /// Sends 20 rows, which is enough for their time to be trusted, and waits for the cloud.
    fn send(&self, hour: i64, value: i32) {
        let seconds = 1_600_002_000 + hour * 3600 + 60;
        let row = format!("{{\"time\":{seconds},\"value\":{value}}}\n");
        self.sensor.send(row.repeat(20).into()).unwrap();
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
    cluster.command("submit other.sql --reset sums");
    cluster.wait_for_text("out/sums.csv", "total\n");
    live.send(2, 3);
    live.send(3, 3);
    cluster.wait_for_text("out/sums.csv", "total\n20\n");
}
