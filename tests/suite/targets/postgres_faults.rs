//! PostgreSQL's tables equal DuckDB's answer, whatever has crashed on the way.

use crate::support::duckdb::{DuckDb, sorted};
use crate::support::fleet::Fleet;
use crate::support::postgres::Postgres;
use crate::support::readings::{MINUTE, Readings, START};

/// A query of each kind that is corrected, and one that has no windows.
const TABLES: [(&str, &str); 5] = [
    (
        "sums",
        "window_start TIMESTAMP, sensor INT, n BIGINT, total BIGINT",
    ),
    ("pairs", "window_end TIMESTAMP, n BIGINT, spread BIGINT"),
    ("silences", "sensor INT, noticed TIMESTAMP, n BIGINT"),
    ("running", "ts TIMESTAMP, sensor INT, total BIGINT"),
    ("plain", "sensor INT, value INT"),
];

#[test]
fn through_kills_of_the_cloud_and_the_server_and_a_site_that_returns_late() {
    let (Some(duckdb), Some(mut server)) = (DuckDb::find(), Postgres::start()) else {
        return;
    };
    let mut readings = Readings::new(&duckdb, MINUTE, "");
    readings.job += "INSERT INTO plain SELECT sensor, value FROM measured;";
    readings.queries.push("plain");
    let url = server.url();
    let declare = |(name, columns)| {
        format!("CREATE TABLE {name} ({columns}) WITH (connector = 'postgres', url = '{url}');")
    };
    std::fs::write(server.path("secrets.toml"), server.secrets()).unwrap();
    let flags = format!(
        "--secrets {} --max-wait 1s --checkpoint-interval 100ms",
        server.path("secrets.toml").display()
    );
    let mut fleet = Fleet::with_targets(readings, &TABLES.map(declare).concat(), 2, &flags);
    let send = |fleet: &Fleet, round: i64| {
        let times = START + round * 5 * MINUTE..START + (round * 5 + 3) * MINUTE;
        (0..2).for_each(|site| fleet.send(site, site as i64, times.clone().step_by(3)));
        fleet.pass(START + (round + 1) * 5 * MINUTE);
    };
    let wait_for_rows = |fleet: &Fleet, server: &Postgres, rows: usize| {
        let enough = format!("SELECT count(*) >= {rows} AS ok FROM plain");
        fleet.wait_for("the rows are in", || {
            server
                .try_query(&enough)
                .ok()
                .filter(|said| said == "ok\nt\n")
        });
    };
    let crash_cloud = |fleet: &mut Fleet| {
        fleet.kill("cloud");
        fleet.restart("cloud");
    };
    send(&fleet, 0);
    wait_for_rows(&fleet, &server, 120);
    fleet.take_offline(1);

    // The cloud dies as soon as the table has rows, which its checkpoint still holds.
    send(&fleet, 1);
    wait_for_rows(&fleet, &server, 180);
    crash_cloud(&mut fleet);

    // Both die in a transaction that has written its rows, and not yet its position.
    server.query(
        "CREATE TABLE gate (); INSERT INTO gate DEFAULT VALUES; GRANT ALL ON gate TO fogline;
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS
         'BEGIN WHILE EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.05); END LOOP; RETURN NULL; END';
         CREATE TRIGGER hold AFTER INSERT ON plain EXECUTE FUNCTION hold()",
    );
    let wait_for_held = |fleet: &Fleet, server: &Postgres, other_than: &str| {
        let held = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
        fleet.wait_for("a transaction is held", || {
            Some(server.query(held)).filter(|pids| pids.lines().count() == 2 && pids != other_than)
        })
    };
    send(&fleet, 2);
    let orphan = wait_for_held(&fleet, &server, "");
    // The server does not notice that its client has gone, as with a frozen leader.
    crash_cloud(&mut fleet);
    wait_for_held(&fleet, &server, &orphan);
    server.kill();

    send(&fleet, 3);
    fleet.wait_for_status("rows wait on disk", |status| {
        status.sinks.iter().any(|sink| sink.queued_bytes > 0)
    });
    crash_cloud(&mut fleet);
    fleet.wait_for_status("windows close without the site", |status| {
        status.queries[0].watermark >= Some((START + 15 * MINUTE) * 1_000_000)
    });
    fleet.restart("fog-1");
    server.resume();
    server.query("DELETE FROM gate");
    fleet.wait_for_status("windows are corrected", |status| {
        status.queries.iter().any(|query| query.corrections > 0)
    });
    crash_cloud(&mut fleet);

    let answer = fleet.readings.answer();
    let is_right = |(name, _): &(&str, &str)| {
        let expected = answer.lines(name);
        let table = server.try_query(&format!("SELECT {} FROM {name}", expected[0]));
        table.is_ok_and(|table| sorted(&table) == expected)
    };
    fleet.wait_for("the tables are DuckDB's", || {
        TABLES.iter().all(is_right).then_some(())
    });
    // Nothing that was still on its way spoils them.
    fleet.signal("cloud", rustix::process::Signal::TERM);
    fleet.wait_for_success("cloud");
    assert!(TABLES.iter().all(is_right));
}
