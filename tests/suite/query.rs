//! `fogline query`, over files and over a running cloud's results.

use std::fs::File;
use std::io::Write;
use std::process::{Output, Stdio};

use fogline_transport::{Push, Security};
use serde_json::json;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::duckdb::{DuckDb, sorted};
use crate::support::fleet::Fleet;
use crate::support::readings::{HOUR, MINUTE, Readings, START};
use crate::support::workspace::Workspace;

const READINGS: &str = "sent,seen,room,celsius
2025-03-09 09:10:00,2025-03-09 09:15:00,dairy,5
2025-03-09 08:00:00,,dairy,4
2025-03-09 08:30:00,2025-03-09 09:05:00,meat,-1.5
2025-03-09 08:40:00,2025-03-09 08:45:00,yard,9
";
const ROOMS: &str = r#"{"room": "meat", "floor": 1}
{"room": "dairy", "floor": 2}
{"room": "attic", "floor": 2}"#;

const ANSWERS: &[[&str; 2]] = &[
    ["SELECT count(*), sum(celsius) FROM t", "count(*),sum(celsius)\n4,16.5\n"],
    ["SELECT count(*) AS n FROM t WHERE celsius > 99", "n\n0\n"],
    ["SELECT celsius FROM t LIMIT 2 OFFSET 1", "celsius\n4.0\n-1.5\n"],
    ["-- None\nSELECT celsius FROM t LIMIT 0", "celsius\n"],
    ["SELECT room FROM t ORDER BY celsius DESC;", "room\nyard\ndairy\ndairy\nmeat\n"],
    ["SELECT DISTINCT room FROM t ORDER BY 1 LIMIT 2", "room\ndairy\nmeat\n"],
    [
        "SELECT floor, count(*) AS n FROM t JOIN r USING (room) GROUP BY floor ORDER BY floor",
        "floor,n\n1,1\n2,2\n",
    ],
    [
        "SELECT t.room, r.room FROM t FULL JOIN r ON t.room = r.room WHERE floor IS NULL OR sent IS NULL ORDER BY 1",
        "room,room\nyard,\n,attic\n",
    ],
    [
        "SELECT hour(window_end) AS h, count(*) AS n FROM TUMBLE(t, seen, INTERVAL '1' HOUR) GROUP BY window_start ORDER BY h",
        "h,n\n9,1\n10,2\n,1\n",
    ],
    [
        "SELECT hour(window_start) AS h, count(*) AS n FROM HOP(t, sent, INTERVAL '1' HOUR, INTERVAL '2' HOUR)
         GROUP BY window_start ORDER BY n DESC",
        "h,n\n8,4\n7,3\n9,1\n",
    ],
    [
        "CREATE TABLE t (celsius VARCHAR); CREATE MACRO unit(x) AS x || 'C';
         CREATE VIEW v AS SELECT unit(celsius) AS c FROM t; SELECT min(c) AS c FROM v",
        "c\n-1.5C\n",
    ],
    ["SELECT '=1+' || room AS f FROM t LIMIT 1", "f\n'=1+dairy\n"],
];

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn assert_fails(output: Output, status: i32, reason: &str) {
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(log.contains(reason), "{log}");
    assert_eq!(
        (output.status.code(), output.stdout.len()),
        (Some(status), 0),
        "{log}"
    );
}

fn on_files(workspace: &Workspace, sql: &str, flags: &str) -> Output {
    let mut command = workspace.fogline(&["query", sql]);
    command.args(flags.split_whitespace()).output().unwrap()
}

fn on_cloud(cluster: &Cluster, sql: &str) -> Output {
    on_files(
        &Workspace::new(""),
        sql,
        &format!("--api {}", cluster.url("cloud")),
    )
}

#[test]
fn files_are_queried_without_a_table() {
    let workspace = Workspace::new("");
    workspace.write("t.csv", READINGS);
    workspace.write("r.jsonl", ROOMS);
    for [sql, answer] in ANSWERS {
        let output = on_files(&workspace, sql, "--input t=t.csv --input r=r.jsonl");
        assert_eq!(printed(output), *answer, "{sql}");
    }
}

#[test]
fn mistakes_point_into_the_text_as_it_was_typed() {
    let workspace = Workspace::new("");
    workspace.write("t.csv", READINGS);
    for (sql, reason) in [
        (
            "SELECT celcius FROM t",
            "query:1:8\n  | SELECT celcius FROM t\n  |        ^\nhelp: did you mean `celsius`?",
        ),
        ("SELECT * FROM t WHERE", "the query ends"),
        ("SELECT 1 FROM t; SELECT 2 FROM t", "only one `SELECT`"),
        ("INSERT INTO q SELECT * FROM t", "belongs in a job"),
        (
            "SELECT * FROM TUMBLE(t, room, INTERVAL '1' HOUR)",
            "`room` is VARCHAR",
        ),
        ("CREATE TABLE u (n INT); SELECT * FROM u", "--input u=FILE"),
    ] {
        assert_fails(on_files(&workspace, sql, "--input t=t.csv"), 2, reason);
    }
    let live = format!("--input t={}", endpoint(free_port()));
    assert_fails(
        on_files(&workspace, "SELECT * FROM t", &live),
        2,
        "has no end",
    );
}

#[test]
fn the_last_row_widens_a_type_or_fails_the_query() {
    let workspace = Workspace::new("");
    let rows = format!("n,zip,day\n{}", "1,7,2025-03-09\n".repeat(60_000));
    workspace.write("t.csv", format!("{rows}0.5,007,2025-03-09 08:00:00\n"));
    let sql = "SELECT sum(n) AS n, min(zip) AS zip, max(day) AS day FROM t";
    let answer = printed(on_files(&workspace, sql, "--input t=t.csv"));
    assert_eq!(answer, "n,zip,day\n60000.5,007,2025-03-09 08:00:00\n");

    workspace.write("t.jsonl", "{\"n\": 1}\n".repeat(60_000) + "{\"late\": 2}");
    let answer = printed(on_files(
        &workspace,
        "SELECT sum(late) AS n FROM t",
        "--input t=t.jsonl",
    ));
    assert_eq!(answer, "n\n2\n");

    workspace.write("t.csv", format!("{rows}1,7\n"));
    let output = on_files(&workspace, "SELECT n FROM t", "--input t=t.csv");
    assert_fails(output, 1, "t.csv, line 60002: expected 3 fields");
    let output = on_files(&workspace, sql, "--input t=t.csv --skip-bad-rows");
    assert!(String::from_utf8_lossy(&output.stderr).contains("1 rows could not be read"));
    assert_eq!(printed(output), "n,zip,day\n60000,7,2025-03-09\n");
}

#[test]
fn a_bad_row_of_a_small_table_fails_only_the_queries_that_read_it() {
    let workspace = Workspace::new("");
    workspace.write("t.csv", READINGS);
    for rooms in ["room,floor\nmeat,1\ndairy\n", "{\"floor\": 1}\n7\n"] {
        workspace.write("r", rooms);
        let ask = |sql| on_files(&workspace, sql, "--input t=t.csv --input r=r");
        assert_eq!(printed(ask("SELECT count(*) AS n FROM t")), "n\n4\n");
        assert_fails(ask("SELECT floor FROM t, r"), 1, "--skip-bad-rows");
    }
}

#[test]
fn the_folders_of_partitions_are_columns() {
    let long = "é".repeat(200);
    let rows = format!("n,día,k\n1,2025-03-09,a/b=c\n2,2025-03-10,{long}\n3,,007\n4,2025-03-09,\n");
    for format in ["csv", "json", "parquet"] {
        let workspace = Workspace::new(&format!(
            "CREATE TABLE t (n INT, día DATE, k VARCHAR);
             CREATE TABLE q (n INT, día DATE, k VARCHAR) WITH (partition_by = 'día, k', format = '{format}');
             INSERT INTO q SELECT * FROM t;"
        ));
        workspace.write("t.csv", &rows);
        printed(workspace.run("t=t.csv", &["--out", "out"]));
        for input in ["--input q=out/q", "--input q=out/q/**/q.*"] {
            let ask = |sql| printed(on_files(&workspace, sql, input));
            assert_eq!(ask("SELECT * FROM q ORDER BY n"), rows, "{format}");
            assert_eq!(ask("SELECT max(day(día)) AS d FROM q"), "d\n10\n");
        }
    }
}

#[test]
fn files_that_disagree_on_the_decimal_mark_are_refused() {
    let workspace = Workspace::new("");
    workspace.write("de.csv", "x;n\n1,5;1\n");
    workspace.write("us.csv", "x,n\n\"1,000.5\",1\n\"2,500\",1\n");
    for inputs in ["--input t=de.csv t=us.csv", "--input t=us.csv t=de.csv"] {
        let output = on_files(&workspace, "SELECT sum(x) FROM t", inputs);
        assert_fails(output, 2, "only some have decimal commas");
    }
}

#[test]
fn a_failed_cast_is_reported_though_a_limit_ends_the_reading() {
    let workspace = Workspace::new("");
    workspace.write("t.csv", READINGS);
    let output = on_files(
        &workspace,
        "SELECT room::INT FROM t LIMIT 1",
        "--input t=t.csv",
    );
    assert!(String::from_utf8_lossy(&output.stderr).contains("expressions failed"));
}

#[test]
fn a_pipe_is_a_file() {
    let workspace = Workspace::new("");
    let mut command =
        workspace.fogline(&["query", "SELECT max(celsius) AS c FROM t", "--input", "t=-"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    (child.stdin.take().unwrap().write_all(READINGS.as_bytes())).unwrap();
    assert_eq!(printed(child.wait_with_output().unwrap()), "c\n9.0\n");
}

const KINDS: [&str; 6] = [
    "format = 'csv'",
    "format = 'json'",
    "format = 'parquet'",
    "partition_by = 'k'",
    "partition_by = 'k', format = 'parquet'",
    "spreadsheet_safe = 'true', corrections = 'append'",
];

/// A cloud that has read `rows` as the table `t` of `job`.
fn cloud_with(job: &str, rows: &str) -> Cluster {
    let mut cluster = Cluster::new();
    let job = cluster.write("job.sql", job);
    cluster.write("t.jsonl", rows);
    cluster.cloud(&job, "--checkpoint-interval 100ms");
    cluster.fog("fog", "");
    cluster.edge("edge", &["fog"], &["t=t.jsonl".into()], "");
    cluster.wait_for_status("the input is read", |status| status.done);
    cluster
}

#[test]
fn every_kind_of_result_file_reads_back_with_its_values_and_types() {
    const COLUMNS: &str = "(k VARCHAR, note VARCHAR, price DECIMAL(9, 2), day DATE, j JSON)";
    let mut job = format!("CREATE TABLE t {COLUMNS};");
    for (index, options) in KINDS.iter().enumerate() {
        job += &format!("CREATE TABLE \"é{index}\" {COLUMNS} WITH ({options});");
        job += &format!("INSERT INTO \"é{index}\" SELECT * FROM t;");
    }
    let rows = [
        json!({}),
        json!({"k": "../a=b", "note": "=1+1", "price": 1.5, "day": "2025-03-09", "j": -1}),
        json!({"k": "é".repeat(200), "note": "'quoted", "j": {"a": [1]}}),
        json!({"k": "", "note": "007"}),
        json!({"k": " ", "note": " "}),
        json!({"k": "'=1", "note": "a,\"b\"\r\nc"}),
    ];
    let cluster = cloud_with(&job, &String::from_iter(rows.map(|row| format!("{row}\n"))));
    let select = |table: &str| {
        format!(
            "SELECT replace(k, '''', '') AS k, '>' || note, price * 2, year(day), j->>'$.a[0]', j FROM {table} ORDER BY 2"
        )
    };
    let own = format!("CREATE TABLE t {COLUMNS}; {}", select("t"));
    let input = format!("--input t={}", cluster.path("t.jsonl").display());
    let expected = printed(on_files(&Workspace::new(""), &own, &input));
    assert!(expected.contains(",>=1+1,3.00,2025,,-1\n") && expected.ends_with("\n,,,,,\n"));
    for (index, kind) in KINDS.iter().enumerate() {
        let answer = printed(on_cloud(&cluster, &select(&format!("\"é{index}\""))));
        assert_eq!(answer, expected, "{kind}");
    }
}

#[test]
fn results_that_are_elsewhere_are_named_and_no_other_file_is_served() {
    let job = format!(
        "CREATE TABLE t (n INT, k INT);
         CREATE TABLE sent (n INT) WITH (connector = 'zeromq_pub', url = '{}');
         CREATE TABLE kept (n INT) WITH (at = 'edge');
         CREATE TABLE q (n INT, k INT) WITH (partition_by = 'k');
         INSERT INTO kept SELECT n FROM t; INSERT INTO sent SELECT n FROM t; INSERT INTO q SELECT * FROM t;",
        endpoint(free_port())
    );
    let cluster = cloud_with(&job, "{\"n\": 1, \"k\": 2}");
    for (table, reason) in [
        ("sent", "go only to zeromq_pub at 127.0.0.1:"),
        ("kept", "stay on each edge"),
        ("t", "`t` is an input of the job"),
        ("kapt", "did you mean `kept`?"),
    ] {
        assert_fails(
            on_cloud(&cluster, &format!("SELECT * FROM {table}")),
            2,
            reason,
        );
    }
    let read = |name: &str, bytes: u64| {
        let url = format!("{}/api/v1/queries/q/files/read", cluster.url("cloud"));
        let body = json!({"ranges": [{"name": name, "offset": 0, "bytes": bytes}]});
        match ureq::post(url)
            .content_type("application/json")
            .send(body.to_string())
        {
            Err(ureq::Error::StatusCode(status)) => status,
            answer => answer.unwrap().status().as_u16(),
        }
    };
    assert_eq!(read("q/k=2/q.csv", 9), 200);
    assert_eq!(read("q/k=2/q.csv", u64::MAX), 422);
    let outside = cluster.write("q.csv", "n\n7\n");
    for name in [
        "../q.csv",
        "q/../../q.csv",
        "q/k=2/../../../q.csv",
        outside.to_str().unwrap(),
    ] {
        assert_eq!(read(name, 9), 404, "{name}");
    }
    std::os::unix::fs::symlink(cluster.path(""), cluster.path("out/q/k=3")).unwrap();
    assert_eq!(read("q/k=3/q.csv", 9), 409);
    assert_fails(
        on_cloud(&cluster, "SELECT * FROM q"),
        2,
        "leads out of the folder",
    );
}

#[test]
fn corrections_are_applied_whatever_the_target_does_with_them() {
    let Some(duckdb) = DuckDb::find() else { return };
    const FROM: &str = "FROM TUMBLE(measured, ts, INTERVAL '1' MINUTE) GROUP BY window_start, sensor HAVING count(*) < 3";
    let keyed = format!("SELECT window_start, sensor, count(*) AS n {FROM}");
    let keyless = format!("SELECT window_start, 0 AS sensor, count(*) AS n {FROM}");
    let totals =
        "SELECT min(ts) AS window_start, sensor, count(*) AS n FROM measured GROUP BY sensor";
    let twins = [
        ("format = 'parquet'", &*keyed),
        (
            "corrections = 'append', deletes = 'true', partition_by = 'n'",
            &keyed,
        ),
        (
            "corrections = 'append', deletes = 'true', format = 'json'",
            &keyless,
        ),
        ("refresh = '100 ms'", totals),
        ("refresh = '100 ms', corrections = 'append'", totals),
        ("corrections = 'append'", &keyless),
    ];
    let (mut targets, mut queries) = (String::new(), String::new());
    for (index, (options, select)) in twins.iter().enumerate() {
        let columns = "(window_start TIMESTAMP, sensor INT, n BIGINT)";
        targets += &format!("CREATE TABLE q{index} {columns} WITH ({options});");
        queries += &format!("INSERT INTO q{index} {select};");
    }
    let names = ["q0", "q1", "q2", "q3", "q4"];
    let readings = Readings::with_queries(&duckdb, "", &queries, &names);
    let fleet = Fleet::with_targets(readings, &targets, 1, "--checkpoint-interval 100ms");
    let wait_for_answers = || {
        let answer = fleet.readings.answer();
        for name in names {
            fleet.wait_for(&format!("{name} is DuckDB's"), || {
                let rows = printed(on_cloud(&fleet, &format!("SELECT * FROM {name}")));
                (sorted(&rows) == answer.lines(name)).then_some(())
            });
        }
    };
    for sensor in 1..=2 {
        fleet.send(0, sensor, [START, START + MINUTE]);
    }
    fleet.pass(START + HOUR);
    wait_for_answers();
    // One result changes, one goes, and one is new.
    fleet.send(0, 1, [START]);
    fleet.send(0, 2, [START + MINUTE; 2]);
    fleet.send(0, 3, [START]);
    wait_for_answers();
    assert_fails(
        on_cloud(&fleet, "SELECT * FROM q5"),
        1,
        "does not tell which rows",
    );
}

#[test]
fn a_file_of_many_blocks_is_read_whole_while_it_is_rewritten() {
    const WINDOWS: i64 = 3000;
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    let job = cluster.write(
        "job.sql",
        "CREATE TABLE t (ts TIMESTAMP, v INT) WITH (event_time = 'ts');
         INSERT INTO q SELECT window_start, sum(v) AS v, repeat('x', 900 + count(*) % 7) AS padding
         FROM TUMBLE(t, ts, INTERVAL '1' SECOND) GROUP BY window_start;",
    );
    cluster.cloud(&job, "--checkpoint-interval 100ms");
    cluster.site("site", &format!("--input t={input}"));
    let sensor = Push::connect(&input, &Security::default()).unwrap();
    let row = |second: i64, v: i64| format!("{{\"ts\": {}, \"v\": {v}}}\n", START + second);
    let rows = (0..WINDOWS)
        .chain([WINDOWS; 20])
        .map(|second| row(second, 0));
    sensor.send(String::from_iter(rows).into()).unwrap();
    cluster.wait_for("the windows are written", || {
        (cluster.read("out/q.csv").lines().count() as i64 > WINDOWS).then_some(())
    });
    assert!(
        File::open(cluster.path("out/q.csv"))
            .unwrap()
            .metadata()
            .unwrap()
            .len()
            > 2 << 20
    );

    // Each message keeps the total at zero, and moves all that follows its first window.
    let (mut seen, sql) = (
        Vec::new(),
        "SELECT count(DISTINCT window_start), count(*), sum(v), max(v) FROM q",
    );
    while seen.len() < 3 {
        sensor
            .send((row(1, 1) + &row(WINDOWS - 1, -1)).into())
            .unwrap();
        let answer = printed(on_cloud(&cluster, sql));
        let (fixed, corrections) = answer.lines().nth(1).unwrap().rsplit_once(',').unwrap();
        assert_eq!(fixed, format!("{WINDOWS},{WINDOWS},0"));
        seen.push(corrections.to_owned());
        seen.dedup();
    }
}
