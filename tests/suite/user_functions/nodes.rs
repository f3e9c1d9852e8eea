//! Modules on their way through real nodes.

use std::fs;

use fogline_protocol::status::FogStatus;
use fogline_transport::{Push, Security};
use rustix::process::Signal;

use super::{SPIN, UNARY, module, unary};
use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::command::{assert_refused, assert_succeeds};

/// Writes a job, and beside it a module whose `f` has this `body`. Nodes run in another folder.
fn write_job(cluster: &Cluster, queries: &str, body: &str) {
    fs::create_dir_all(cluster.path("job")).unwrap();
    fs::write(cluster.path("job/f.wasm"), module(&unary(body))).unwrap();
    let job = format!(
        "CREATE TABLE t (ts TIMESTAMP, n BIGINT) WITH (event_time = 'ts');
         CREATE FUNCTION {UNARY} LANGUAGE wasm AS 'f.wasm';
         CREATE MACRO twice(x) AS f(f(x));
         {queries}"
    );
    cluster.write("job/job.sql", &job);
}

fn times(factor: i64) -> String {
    format!("(i64.mul (local.get $n) (i64.const {factor}))")
}

fn hourly(query: &str, value: &str) -> String {
    format!(
        "INSERT INTO {query} SELECT sum({value}) AS total
         FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_start;"
    )
}

#[test]
fn a_loop_on_every_row_stops_its_query_and_neither_another_nor_a_link() {
    for policy in ["cloud", "fog"] {
        let mut cluster = Cluster::new();
        let queries = hourly("stuck", "f(n)") + &hourly("plain", "n");
        write_job(&cluster, &queries, &format!("{SPIN} unreachable"));
        let rows = "2025-01-01 00:00:00,1\n".repeat(100_000);
        cluster.write("t.csv", &format!("ts,n\n{rows}"));
        cluster.cloud(&cluster.path("job/job.sql"), &format!("--policy {policy}"));
        cluster.fog("fog-1", "");
        cluster.wait_for_status("the fog has its cut", |status| {
            (status.fogs.iter()).any(|fog| fog.cut.is_empty() == (policy == "cloud"))
        });
        cluster.edge("edge-1", &["fog-1"], &["t=t.csv".into()], "");
        cluster.wait_for_text("out/plain.csv", "total\n100000\n");
        let status = cluster.status().unwrap();
        let reason = status.queries[0].stopped.as_ref().unwrap();
        assert!(reason.contains("`f` keeps running out of fuel"), "{reason}");
        let fog = cluster.get("fog-1", "/api/v1/status").unwrap();
        let fog: FogStatus = serde_json::from_str(&fog).unwrap();
        assert_eq!(fog.counters.link_resets, 0, "{policy}");
    }
}

#[test]
fn a_submitted_module_is_stored_and_only_other_bytes_reset_its_queries() {
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    let queries = hourly("sums", "twice(n)") + &hourly("plain", "n");
    write_job(&cluster, &queries, &times(2));
    cluster.cloud(&cluster.write("empty.sql", ""), "--policy fog");
    cluster.wait_for_status("the cloud is up", |_| true);
    cluster.command("submit job/job.sql");
    assert!(
        cluster
            .command("submit job/job.sql")
            .contains("nothing changed")
    );

    write_job(&cluster, &queries, &times(3));
    let refusal = cluster.try_command("submit job/job.sql").stderr;
    let refusal = String::from_utf8(refusal).unwrap();
    assert!(
        refusal.trim_end().ends_with("add --reset sums"),
        "{refusal}"
    );
    cluster.command("submit job/job.sql --reset sums");

    fs::remove_dir_all(cluster.path("job")).unwrap();
    cluster.write("more.sql", &hourly("more", "f(twice(n))"));
    cluster.command("submit more.sql");
    cluster.command("cancel plain");
    cluster.kill("cloud");
    cluster.restart("cloud");
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &[format!("t={input}")], "");
    let sensor = Push::connect(&input, &Security::default()).unwrap();
    for time in [1_600_002_000, 1_600_005_660] {
        let row = format!("{{\"ts\":{time},\"n\":1}}\n");
        sensor.send(row.repeat(20).into()).unwrap();
    }
    cluster.wait_for_text("out/sums.csv", "total\n180\n");
    cluster.wait_for_text("out/more.csv", "total\n540\n");
}

#[test]
fn a_cloud_reads_no_file_that_a_request_names() {
    let mut cluster = Cluster::new();
    write_job(&cluster, "", &times(2));
    cluster.cloud(&cluster.write("empty.sql", ""), "");
    cluster.wait_for_status("the cloud is up", |_| true);
    let path = cluster.path("job/f.wasm");
    let sql = format!(
        "CREATE FUNCTION {UNARY} LANGUAGE wasm AS '{}'",
        path.display()
    );
    let config = ureq::Agent::config_builder().proxy(None);
    let agent: ureq::Agent = config.http_status_as_error(false).build().into();
    let request = agent.post(cluster.url("cloud") + "/api/v1/job/submit");
    let body = serde_json::json!({ "sql": sql }).to_string();
    let mut answer = request.content_type("application/json").send(body).unwrap();
    let said = answer.body_mut().read_to_string().unwrap();
    assert!(said.contains("has not come with the job"), "{said}");
}

#[test]
fn an_edge_gets_a_module_from_the_cloud_and_keeps_it_through_a_restart_without_one() {
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    let queries =
        "CREATE TABLE near (n BIGINT) WITH (at = 'edge'); INSERT INTO near SELECT twice(n) FROM t";
    write_job(&cluster, queries, &times(2));
    cluster.cloud(&cluster.path("job/job.sql"), "");
    cluster.site("site", &format!("--input t={input} --sync-interval 0s"));
    let send = |n: i64| {
        let sensor = Push::connect(&input, &Security::default()).unwrap();
        let row = format!("{{\"ts\":1600002000,\"n\":{n}}}");
        sensor.send(row.into()).unwrap();
        sensor
    };
    let _first = send(1);
    cluster.wait_for_text("site/out/near.csv", "n\n4\n");
    cluster.kill("cloud");
    cluster.signal("site", Signal::TERM);
    cluster.wait_for_success("site");
    cluster.restart("site");
    let _second = send(2);
    cluster.wait_for_text("site/out/near.csv", "n\n4\n8\n");
}

#[test]
fn each_command_that_reads_a_job_reads_its_modules() {
    let cluster = Cluster::new();
    write_job(&cluster, &hourly("sums", "f(n)"), &times(2));
    let dir = cluster.path("");
    let commands = [
        "explain job/job.sql",
        "cloud --job job/job.sql --data-dir data --check",
        "edge --name e --fog tcp://127.0.0.1:1 --job job/job.sql --data-dir data --check",
    ];
    commands.iter().for_each(|line| assert_succeeds(&dir, line));
    cluster.write("job/f.wasm", "(module)");
    (commands.iter())
        .for_each(|line| assert_refused(&dir, line, "not WebAssembly in the binary format"));
    fs::remove_file(cluster.path("job/f.wasm")).unwrap();
    (commands.iter())
        .for_each(|line| assert_refused(&dir, line, "cannot read the module `f.wasm`"));
}
