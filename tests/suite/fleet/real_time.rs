//! Scenarios that wait on the clock, and so run side by side.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fogline_transport::{Push, Security};
use rustix::process::Signal;

use super::outages::an_hour_into_an_outage;
use crate::support::cluster::{Cluster, endpoint, free_port};
use crate::support::duckdb::DuckDb;
use crate::support::fleet::Fleet;
use crate::support::mosquitto::Mosquitto;
use crate::support::readings::{HOUR, MINUTE, Readings, START, now, pause_until};
use crate::support::relay::Relay;

#[test]
fn outages_and_silences_cost_no_row_and_hold_up_no_window() {
    let Some(duckdb) = DuckDb::find() else { return };
    let scenarios: [(_, fn(&DuckDb)); _] = [
        ("offline site", one_site_is_offline),
        ("sparse site", a_site_sends_a_row_every_thirty_seconds),
        ("silent site", all_of_a_sites_sensors_fall_silent),
        ("broker link", the_link_to_the_broker_drops_for_ten_seconds),
        ("idle run", run_has_its_first_row_after_the_idle_timeout),
    ];
    thread::scope(|scope| {
        for (name, scenario) in scenarios {
            let (thread, duckdb) = (thread::Builder::new().name(name.into()), &duckdb);
            thread
                .spawn_scoped(scope, move || scenario(duckdb))
                .unwrap();
        }
    });
}

fn one_site_is_offline(duckdb: &DuckDb) {
    let mut fleet = an_hour_into_an_outage(duckdb);
    let query = &fleet.wait_for_watermark(START + HOUR).queries[0];
    assert_eq!(query.owed, ["edge-1"]);
    assert!(query.complete_through < Some((START + 2 * MINUTE) * 1_000_000));
    fleet.wait_for("the other site's last window is written", || {
        let sums = fleet.read("out/sums.csv");
        sums.contains("2025-01-01 00:59:00,0,3,").then_some(())
    });

    fleet.restart("fog-1");
    fleet.wait_for_answer();
    fleet.wait_for_status("nothing is owed", |status| {
        status.queries.iter().all(|query| {
            query.owed.is_empty() && query.complete_through >= Some((START + HOUR) * 1_000_000)
        })
    });
}

fn a_site_sends_a_row_every_thirty_seconds(duckdb: &DuckDb) {
    let fleet = Fleet::start(Readings::new(duckdb, 2, ""), 2, "");
    let (started, first) = (Instant::now(), now());
    for second in 0..=30 {
        pause_until(started + Duration::from_secs(second));
        if second % 30 == 0 {
            fleet.send(1, 2, [now()]);
        }
        fleet.send(0, 1, [now(); 5]);
    }
    // It is the sparse site's own time that has moved on: the cloud has not gone on without it.
    fleet.wait_for_status("the results are complete", |status| {
        status.queries[0].complete_through >= Some((first + 30) * 1_000_000)
    });
    fleet.wait_for_answer();
}

fn all_of_a_sites_sensors_fall_silent(duckdb: &DuckDb) {
    let fleet = Fleet::start(Readings::new(duckdb, 5, ""), 1, "");
    let last = now();
    for time in last - 20..=last {
        (1..=3).for_each(|sensor| fleet.send(0, sensor, [time]));
    }
    fleet.wait_for_answer();
    assert_eq!(fleet.read("out/silences.csv").lines().count(), 1 + 3);
}

fn the_link_to_the_broker_drops_for_ten_seconds(duckdb: &DuckDb) {
    static IS_UP: AtomicBool = AtomicBool::new(true);
    let Some(broker) = Mosquitto::start() else {
        return;
    };
    let link = Relay::screening(broker.port, |_| IS_UP.load(Ordering::Relaxed));
    let readings = Readings::new(duckdb, 2, ", idle_timeout = '2 seconds'");
    let mut cluster = Cluster::new();
    cluster.cloud(&cluster.write("job.sql", &readings.job), "");
    cluster.fog("fog", "");
    let input = format!("readings=mqtt://127.0.0.1:{}/plant/#", link.port);
    cluster.edge("edge", &["fog"], &[input], "");
    cluster.wait_for_log("edge", "subscribed to", 1);

    let (mut sensor, started) = (broker.client(), Instant::now());
    for row in 0..320 {
        pause_until(started + Duration::from_millis(50) * row);
        IS_UP.store(!(60..260).contains(&row), Ordering::Relaxed);
        if row == 60 {
            assert_eq!(link.cut(), 1);
        }
        sensor.publish("plant/oven", &readings.rows(1, [now()]));
    }
    cluster.wait_for_log("edge", "subscribed to", 2);
    readings.wait_for_answer(&cluster);
}

fn run_has_its_first_row_after_the_idle_timeout(duckdb: &DuckDb) {
    let readings = Readings::new(duckdb, 2, ", idle_timeout = '1 second'");
    let (mut cluster, input) = (Cluster::new(), endpoint(free_port()));
    cluster.write("job.sql", &readings.job);
    let words = format!("run job.sql --input readings={input} --out out");
    cluster.background("run", &words);
    cluster.wait_for_log("run", "takes JSON at", 1);
    let sensor = Push::connect(&input, &Security::default()).unwrap();

    pause_until(Instant::now() + Duration::from_secs(3));
    for time in START..START + 120 {
        sensor.send(readings.rows(1, [time]).into()).unwrap();
    }
    readings.wait_for_answer(&cluster);
    cluster.signal("run", Signal::TERM);
    cluster.wait_for_success("run");
    cluster.wait_for_log("run", "120 rows accepted, 0 late", 1);
}
