//! Results that are shown before they are due, from live inputs that never end.

use fogline_store::Log;
use fogline_transport::{Push, Security};
use rustix::process::Signal;

use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::duckdb::DuckDb;
use crate::support::fleet::Fleet;
use crate::support::readings::{MINUTE, Readings, now};
use crate::support::workspace::Workspace;

const TABLE: &str =
    "CREATE TABLE t (ts TIMESTAMP DEFAULT now(), room VARCHAR, n INT) WITH (event_time = 'ts');";
const TOP: &str = "SELECT room, sum(n) AS total FROM t GROUP BY room ORDER BY total DESC LIMIT 2;";

fn send(push: &Push, room: &str, n: i64) {
    push.send(format!(r#"{{"room": "{room}", "n": {n}}}"#).into())
        .unwrap();
}

fn connect(input: &str) -> Push {
    Push::connect(input, &Security::default()).unwrap()
}

#[test]
fn tables_and_open_windows_follow_a_fleet_through_a_move_a_late_row_and_a_crash() {
    let Some(duckdb) = DuckDb::find() else { return };
    let queries = "
        INSERT INTO totals SELECT sensor, count(*) AS n, sum(value) AS total FROM measured GROUP BY sensor;
        INSERT INTO latest SELECT DISTINCT ON (sensor) sensor, ts, value FROM measured ORDER BY sensor, ts DESC;
        INSERT INTO busiest SELECT window_end, count(*) AS n FROM TUMBLE(measured, ts, INTERVAL '1' MINUTE)
        GROUP BY ALL ORDER BY n DESC, window_end LIMIT 2;
        INSERT INTO alike SELECT a.ts, b.ts AS also FROM measured a JOIN measured b ON a.value = b.sensor;
        INSERT INTO daily SELECT window_end, count(*) AS n FROM TUMBLE(measured, ts, INTERVAL '1' DAY) GROUP BY ALL;";
    let names = ["totals", "latest", "busiest", "alike", "daily"];
    // No window closes by itself.
    let readings = Readings::with_queries(&duckdb, ", max_delay = '1 day'", queries, &names);
    let early = "CREATE TABLE daily (window_end TIMESTAMP, n BIGINT) WITH (refresh = '2 seconds');";
    let (mut fleet, time) = (Fleet::with_targets(readings, early, 2, ""), now());
    fleet.send(0, 1, [time - 3, time - 2]);
    fleet.send(1, 2, [time - 1]);
    fleet.wait_for_answer();

    fleet.command("pin fog-0 fog");
    fleet.send(0, 2, (1..5).map(|step| time - 3_000 * MINUTE - step));
    fleet.send(1, 3, [time]);
    fleet.wait_for_answer();

    fleet.send(0, 1, [time + 1]);
    fleet.kill("cloud");
    std::fs::remove_file(fleet.path("out/totals.csv")).unwrap();
    fleet.restart("cloud");
    fleet.wait_for_answer();
}

#[test]
fn each_kind_of_target_gets_only_the_rows_that_stand() {
    let Some(duckdb) = DuckDb::find() else { return };
    let targets = [
        ("changes", "corrections = 'append', deletes = 'true'"),
        ("gauges", "connector = 'prometheus'"),
        ("columns", "format = 'parquet'"),
        ("nearby", "at = 'edge'"),
    ];
    let job = targets.map(|(name, options)| {
        format!("CREATE TABLE {name} (room VARCHAR, total BIGINT) WITH (refresh = '1 second', {options}); INSERT INTO {name} {TOP}")
    });
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    cluster.cloud(
        &cluster.write("job.sql", &(TABLE.to_owned() + &job.concat())),
        "",
    );
    cluster.site("site", &format!("--input t={input}"));
    let (push, mut log) = (
        connect(&input),
        "room,total,_window,_revision,_change\n".to_owned(),
    );
    let gauges = |cluster: &Cluster| {
        let text = cluster.get("cloud", "/metrics/results").unwrap_or_default();
        Vec::from_iter(
            text.lines()
                .filter(|line| line.starts_with("gauges_"))
                .map(str::to_owned),
        )
    };
    let steps = [
        ("a", 5, "a,5,,1,update\n", "a,5\n"),
        ("b", 3, "b,3,,2,update\n", "a,5\nb,3\n"),
        ("a", 1, "a,6,,3,update\n", "a,6\nb,3\n"),
        ("c", 9, "b,3,,4,delete\nc,9,,4,update\n", "c,9\na,6\n"),
    ];
    for (room, n, changes, table) in steps {
        send(&push, room, n);
        log += changes;
        cluster.wait_for_text("out/changes.csv", &log);
        cluster.wait_for_text("site/out/nearby.csv", &format!("room,total\n{table}"));
    }
    let expected = [
        r#"gauges_total{room="a"} 6.0"#,
        r#"gauges_total{room="c"} 9.0"#,
    ];
    for _ in 0..2 {
        cluster.wait_for("the gauges are right", || {
            (gauges(&cluster) == expected).then_some(())
        });
        cluster.wait_for("the Parquet file is right", || {
            (duckdb.read(&cluster.path("out"), "columns.*.parquet") == ["room,total", "a,6", "c,9"])
                .then_some(())
        });
        cluster.kill("cloud");
        cluster.restart("cloud");
    }
    send(&push, "c", 1);
    // Each start skips a revision.
    cluster.wait_for_text("out/changes.csv", &(log + "c,10,,7,update\n"));
}

#[test]
fn open_windows_outlast_the_retention_and_hold_up_no_trimming() {
    let Some(duckdb) = DuckDb::find() else { return };
    let targets = [
        ("text", "format = 'csv'", "text.csv"),
        ("parts", "format = 'parquet'", "parts.*.parquet"),
        ("folders", "partition_by = 'room'", "folders/*/*.csv"),
    ];
    let mut job = TABLE.to_owned();
    for (name, options, _) in targets {
        for unit in ["hour", "year"] {
            job += &format!(
                "CREATE TABLE {unit}_{name} (room VARCHAR, total BIGINT) WITH (refresh = '1 second', {options});
                 INSERT INTO {unit}_{name} SELECT room, sum(n) FROM t GROUP BY room, time_bucket(INTERVAL 1 {unit}, ts);"
            );
        }
    }
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    cluster.cloud(&cluster.write("job.sql", &job), "--retention 2s");
    cluster.site("site", &format!("--input t={input}"));
    let (push, mut total) = (connect(&input), 0);
    for hour in 1..=9 {
        let row = format!(r#"{{"ts": "2025-01-01 0{hour}:30:00", "room": "a", "n": {hour}}}"#);
        push.send(row.into()).unwrap();
        total += hour;
        cluster.wait_for_text("out/year_text.csv", &format!("room,total\na,{total}\n"));
    }
    for (_, _, files) in targets {
        for (unit, totals) in [("hour", 1..=9), ("year", 45..=45)] {
            let expected = Vec::from_iter(totals.map(|total| total.to_string()));
            cluster.wait_for("each window is there once", || {
                let lines = duckdb.read(&cluster.path("out"), &format!("{unit}_{files}"));
                let fields = lines.iter().flat_map(|line| line.split(','));
                let totals = fields.filter(|field| field.parse::<i64>().is_ok());
                totals.eq(&expected).then_some(())
            });
        }
    }
    let first = cluster.path("cloud/journal").join(Log::Results.file(0));
    cluster.wait_for("the first segment is gone", || {
        (!first.exists()).then_some(())
    });
}

#[test]
fn run_keeps_a_table_current_and_shows_its_last_rows_when_it_is_stopped() {
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    let job = format!("{TABLE} CREATE TABLE top (room VARCHAR, total BIGINT) WITH (refresh = '1 second');
        INSERT INTO top {TOP}
        CREATE TABLE slow (n BIGINT) WITH (refresh = '1 day'); INSERT INTO slow SELECT count(*) FROM t");
    cluster.write("job.sql", &job);
    cluster.background("run", &format!("run job.sql --input t={input} --out out"));
    cluster.wait_for_text("out/slow.csv", "n\n0\n");
    let push = connect(&input);
    send(&push, "a", 1);
    send(&push, "b", 2);
    cluster.wait_for_text("out/top.csv", "room,total\nb,2\na,1\n");
    assert_eq!(cluster.read("out/slow.csv"), "n\n0\n");
    cluster.signal("run", Signal::INT);
    cluster.wait_for_success("run");
    assert_eq!(cluster.read("out/slow.csv"), "n\n2\n");
}

#[test]
fn files_print_one_table_in_its_order_however_they_are_read() {
    let workspace = Workspace::new(
        "CREATE TABLE t (ts TIMESTAMP, room VARCHAR, n INT) WITH (event_time = 'ts');
         INSERT INTO top SELECT room, max(total) AS most FROM (
           SELECT room, sum(n) AS total FROM TUMBLE(t, ts, INTERVAL 1 MINUTE) GROUP BY window_end, room)
         GROUP BY room ORDER BY most DESC, room"
    );
    let rows = (0..20_000).map(|row| {
        format!(
            "{},{},1\n",
            1_700_000_040 + row % 10_000,
            ["a", "b", "b"][row % 3]
        )
    });
    workspace.write("t.csv", format!("ts,room,n\n{}", String::from_iter(rows)));
    for order in ["event-time", "file"] {
        assert_eq!(
            workspace.printed("t=t.csv", &["--order", order]),
            "room,most\nb,80\na,40\n"
        );
    }
}
