//! Result files in every format, and the examples of the connector reference.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::cluster::Cluster;
use crate::support::command::assert_refused;
use crate::support::examples;
use crate::support::workspace::Workspace;

#[test]
fn the_examples_in_the_reference_print_what_it_shows() {
    let workspace = Workspace::new("");
    let mut commands_run = 0;
    for (command, shown) in examples::commands() {
        if let Some(name) = command.strip_prefix("cat ") {
            workspace.write(name, shown);
            continue;
        }
        let script = command.replacen("fogline", r#""$0""#, 1);
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_fogline")]);
        let output = shell.current_dir(&workspace.0).output().unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            shown,
            "{command}"
        );
        commands_run += 1;
    }
    assert!(commands_run >= 6);
}

const COLUMNS: &str = "(time TIMESTAMP, day DATE, id BIGINT, x DOUBLE, price DECIMAL(9, 2), ok BOOLEAN, note VARCHAR)";

#[test]
fn json_and_parquet_hold_each_row_once_through_crashes() {
    let job = format!(
        "CREATE TABLE t {COLUMNS} WITH (event_time = 'time');
         CREATE TABLE lines {COLUMNS} WITH (format = 'json');
         CREATE TABLE parts {COLUMNS} WITH (format = 'parquet');
         INSERT INTO lines SELECT * FROM t; INSERT INTO parts SELECT * FROM t;"
    );
    let row = |n: i64| {
        let time = format!("2020-01-01 00:{:02}:{:02}", n / 60, n % 60);
        match n % 2 {
            0 => format!(
                "{time},1969-12-31,{},1.5,-0.10,true,\"a,\"\"\n\"\n",
                i64::MAX - n
            ),
            _ => format!("{time},,,,,,\"\"\n"),
        }
    };
    let rows: String = (0..400).map(row).collect();
    let expected = format!("time,day,id,x,price,ok,note\n{rows}");

    let mut cluster = Cluster::new();
    cluster.write("in.csv", &expected);
    fs::create_dir(cluster.path("out")).unwrap();
    cluster.write("out/parts.00009999.parquet", "left by an earlier cloud");
    let flags = "--exit-when-done --checkpoint-interval 100ms";
    cluster.cloud(&cluster.write("job.sql", &job), flags);
    cluster.fog("fog-1", "");
    cluster.edge("edge-1", &["fog-1"], &["t=in.csv".into()], "--speed 100");
    cluster.wait_for("a part is written", || {
        cluster
            .path("out/parts.00000001.parquet")
            .exists()
            .then_some(())
    });
    cluster.kill("cloud");
    cluster.restart("cloud");
    cluster.wait_for_success("cloud");

    let reader = Workspace::new(&format!(
        "CREATE TABLE t {COLUMNS}; INSERT INTO copy SELECT * FROM t;"
    ));
    for files in ["out/lines.jsonl", "out/parts.*.parquet"] {
        let input = format!("t={}", cluster.path(files).display());
        assert_eq!(reader.printed(&input, &[]), expected, "{files}");
    }
}

#[test]
fn results_never_replace_an_input_that_a_pattern_matches() {
    let workspace = Workspace::new("CREATE TABLE t (a INT); INSERT INTO copy SELECT * FROM t;");
    workspace.write("copy.csv", "a\n1\n");
    for (input, expected) in [("t=*.csv", "is an input"), ("t=*.tsv", "matches no file")] {
        let line = format!("run job.sql --input {input} --out .");
        assert_refused(workspace.0.path(), &line, expected);
    }
    assert_eq!(workspace.rows("copy.csv"), [["1"]]);
}

#[test]
fn run_reports_a_full_disk_without_waiting_for_a_quiet_pipe() {
    let cluster = Cluster::new();
    cluster.write(
        "job.sql",
        "CREATE TABLE t (n INT); INSERT INTO q SELECT n FROM t;",
    );
    // Room for the header, but not for the rows.
    let line = "trap '' XFSZ; ulimit -f 1; exec $0 run job.sql --input t=/dev/stdin --out out";
    let mut command = Command::new("sh");
    command.args(["-c", line, env!("CARGO_BIN_EXE_fogline")]);
    command.current_dir(cluster.path("."));
    let mut run = command
        .stdin(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // Enough for one chunk, after which the reader waits for more.
    let rows = format!("n\n{}", "123456789\n".repeat(45_000));
    // It may have ended already.
    run.stdin.as_mut().unwrap().write_all(rows.as_bytes()).ok();
    cluster.wait_for("it ends", || run.try_wait().unwrap());
    let log = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    assert!(log.contains("cannot write"), "{log}");
}
