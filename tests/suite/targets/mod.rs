//! The sinks for HTTP, InfluxDB, Prometheus and PostgreSQL, against the real systems.

pub mod http;
mod influxdb;
mod postgres;
mod postgres_faults;
mod prometheus;

use crate::support::cluster::Cluster;
use crate::support::command::assert_succeeds;
use crate::support::examples;
use crate::support::workspace::Workspace;

/// Text that would end a value, a line or a statement in one system or another.
const AWKWARD: &str = "a b,c=d\"');--\\\n\\.\n\tx y=1 2\\";

/// A cloud and a fog for `job`, whose first table is `t`.
fn cloud(mut cluster: Cluster, job: &str, flags: &str) -> Cluster {
    cluster.cloud(&cluster.write("job.sql", job), flags);
    cluster.fog("fog-1", "");
    cluster
}

/// Has a new edge read `csv` to its end.
fn feed(cluster: &mut Cluster, edge: &str, csv: &str) {
    let file = cluster.write(&format!("{edge}.csv"), csv);
    cluster.edge(edge, &["fog-1"], &[format!("t={}", file.display())], "");
}

/// Sums by minute and room, into a target with these options.
fn sums_job(options: &str) -> String {
    format!(
        "CREATE TABLE t (ts TIMESTAMP, room VARCHAR, n INT) WITH (event_time = 'ts');
         CREATE TABLE sums (minute TIMESTAMP, room VARCHAR, total BIGINT) WITH ({options});
         INSERT INTO sums SELECT window_start, room, sum(n) FROM TUMBLE(t, ts, INTERVAL '1' MINUTE)
         GROUP BY window_start, room;"
    )
}

/// For [`sums_job`], in two minutes of 2020. The second is late for the first of them.
const READINGS: [&str; 2] = [
    "ts,room,n\n1600000020,a,1\n1600000021,b,2\n1600000080,a,3\n",
    "ts,room,n\n1600000022,a,10\n1600000023,b,20\n",
];

#[test]
fn the_jobs_in_the_reference_pass_the_clouds_check() {
    for job in [
        "rooms.sql",
        "chat.sql",
        "history.sql",
        "gauges.sql",
        "hourly.sql",
    ] {
        let workspace = Workspace::new(&examples::file(job));
        workspace.write("secrets.toml", examples::file("secrets.toml"));
        assert_succeeds(
            workspace.0.path(),
            "cloud --check --job job.sql --data-dir cloud --secrets secrets.toml",
        );
    }
}
