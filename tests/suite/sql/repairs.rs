//! What a repair reads, what it cannot make again, and what the journal writes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fogline_base::units::ByteSize;
use fogline_operators::{Batch, Type};
use fogline_plan::engine::{Local, Lookups, Newcomers, Retention};
use fogline_plan::graph::Job;
use fogline_store::Disk;

use super::shuffled::Correcting;
use super::{compile, rows};

const SECOND: i64 = 1_000_000;
const HOURLY: &str = "SELECT count(*) FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_end";
const BY_DEVICE: &str =
    "SELECT device, count(*) FROM TUMBLE(t, ts, INTERVAL 1 HOUR) GROUP BY window_end, device";
const RUNNING: &str =
    "SELECT count(*) OVER (ORDER BY ts) FROM t QUALIFY count(*) OVER (ORDER BY ts) % 1000 = 0";

fn job(query: &str) -> Arc<Job> {
    let table = "CREATE TABLE t (ts TIMESTAMP, device BIGINT) WITH (event_time = 'ts');";
    compile(&format!("{table} INSERT INTO q {query}"))
}

/// One row for each of `seconds`, each from another device.
fn readings(seconds: Range<i64>) -> Batch {
    let times = seconds.clone().map(|second| second * SECOND);
    let devices = Batch::of_integers(Type::BIGINT, seconds.collect());
    Batch::of_integers(Type::Timestamp, times.collect()).beside(&devices)
}

/// A row a second for these hours, with a checkpoint every ten minutes of the cloud's clock too.
fn feed(correcting: &mut Correcting, hours: Range<i64>) {
    for start in (hours.start * 3600..hours.end * 3600).step_by(600) {
        correcting.wall = (start + 600) * SECOND;
        correcting.push(0, &readings(start..start + 600), correcting.wall);
        correcting.local.flush().unwrap();
        correcting.repair();
    }
}

fn send_late(correcting: &mut Correcting, second: i64) {
    correcting.push(0, &readings(second..second + 1), i64::MIN);
    correcting.repair();
}

#[test]
fn correcting_the_last_hour_reads_as_much_after_a_month_as_after_a_day() {
    for query in [HOURLY, RUNNING] {
        let [day, month] = [1, 30].map(|days| {
            let mut correcting = Correcting::new(&job(query), Lookups::new());
            correcting.retention.snapshot_bytes = 10_000;
            let end = days * 86_400;
            for start in (0..end).step_by(3600) {
                correcting.push(0, &readings(start..start + 500), (start + 3600) * SECOND);
                correcting.repair();
            }
            // Neither a row from long ago nor one from the far future makes it read the rest.
            correcting.push(0, &readings(9 << 30..(9 << 30) + 1), i64::MIN);
            let before = correcting.disk.bytes_read();
            send_late(&mut correcting, end - 3500);
            assert_eq!(correcting.local.global().progress(0).late_rows, 1);
            correcting.disk.bytes_read() - before
        });
        assert!(
            0 < month && month < day + 15_000,
            "{query}: {day} and {month}"
        );
    }
}

#[test]
fn a_row_for_a_window_that_is_partly_trimmed_changes_no_result() {
    let mut correcting = Correcting::new(&job(HOURLY), Lookups::new());
    correcting.retention = Retention::new(Duration::from_secs(5_400), ByteSize(u64::MAX));
    feed(&mut correcting, 10..13);
    send_late(&mut correcting, 11 * 3600 + 3599);
    assert_eq!(correcting.answers(), [["3600"; 3]]);
    let set_aside = correcting.local.global().take_set_aside();
    assert_eq!(set_aside[0].rows.integers(0), [11 * 3600 * SECOND]);

    // One window is whole, and the other has never had a row to lose.
    for hour in [12, 3] {
        send_late(&mut correcting, hour * 3600);
    }
    correcting.restart();
    assert_eq!(correcting.finish(), [["1", "3600", "3600", "3601"]]);
    let progress = correcting.local.global().progress(0);
    assert_eq!((progress.late_rows, progress.set_aside_rows), (3, 1));
}

#[test]
fn a_query_that_remembers_is_corrected_as_far_back_as_the_retention() {
    let mut correcting = Correcting::new(&job(RUNNING), Lookups::new());
    correcting.retention = Retention::new(Duration::from_secs(7_200), ByteSize(u64::MAX));
    feed(&mut correcting, 0..5);
    for (second, set_aside) in [(3 * 3600 + 700, 0), (2 * 3600, 1)] {
        send_late(&mut correcting, second);
        assert_eq!(
            correcting.local.global().progress(0).set_aside_rows,
            set_aside
        );
    }
    correcting.restart();
    feed(&mut correcting, 5..6);
    let counted = [0..6 * 3600, 3 * 3600 + 700..3 * 3600 + 701].map(readings);
    let all = Batch::concat(&counted).unwrap().unwrap();
    assert_eq!(
        correcting.finish(),
        rows::sorted(rows::run(&job(RUNNING), &[all]).0)
    );
}

#[test]
fn a_live_table_outlives_its_journal() {
    let mut correcting = Correcting::new(
        &job("SELECT device % 2, count(*) FROM t GROUP BY 1"),
        Lookups::new(),
    );
    correcting.retention = Retention::new(Duration::from_secs(7_200), ByteSize(4_000));
    for hour in 0..50 {
        feed(&mut correcting, hour..hour + 1);
        correcting.refresh();
        let rows = (hour + 1) * 1_800;
        assert_eq!(
            correcting.answers(),
            [[format!("0|{rows}"), format!("1|{rows}")]]
        );
        assert!(correcting.disk.used() < 6_000, "{}", correcting.disk.used());
    }
    correcting.restart();
    send_late(&mut correcting, 1);
    assert_eq!(correcting.finish(), [["0|90000", "1|90001"]]);
    assert_eq!(correcting.local.global().progress(0).late_rows, 0);
}

#[test]
fn the_journal_stays_near_its_size_and_the_open_window_stays_whole() {
    let query = "SELECT count(DISTINCT device % 7), count(*) FROM TUMBLE(t, ts, INTERVAL 9 DAY) GROUP BY window_end";
    let mut correcting = Correcting::new(&job(query), Lookups::new());
    correcting.retention = Retention::new(Duration::MAX, ByteSize(4_000));
    for hour in 0..100 {
        feed(&mut correcting, hour..hour + 1);
        assert!(correcting.disk.used() < 6_000, "{}", correcting.disk.used());
    }
    correcting.restart();
    assert_eq!(correcting.finish(), [["7|360000"]]);
}

#[test]
fn a_window_too_large_for_the_state_limit_is_repaired_key_by_key() {
    let mut correcting = Correcting::new(&job(BY_DEVICE), Lookups::new());
    correcting.local.global().limit_state(ByteSize(40_000));
    correcting.push(0, &readings(3600..3601), 3600 * SECOND);
    for start in (0..3600).step_by(100) {
        correcting.push(0, &readings(start..start + 100), i64::MIN);
        correcting.local.flush().unwrap();
    }
    let all = rows::run(&job(BY_DEVICE), &[readings(0..3601)]).0;
    assert_eq!(correcting.finish(), rows::sorted(all));
}

#[test]
fn checkpoints_cost_what_came_in_and_not_what_is_held() {
    let query = "SELECT count(*) FROM SESSION(t, ts, INTERVAL 9 DAY) GROUP BY window_end, device";
    let mut correcting = Correcting::new(&job(query), Lookups::new());
    correcting.retention.snapshot_bytes = 1;
    correcting.push(0, &readings(0..20_000), 0);
    correcting.repair();
    let files = correcting.disk.list().unwrap();
    let before = correcting.disk.used();
    for second in 20_000..20_100 {
        correcting.push(0, &readings(second..second + 1), second * SECOND);
        correcting.repair();
    }
    let snapshots = |names: &[String]| {
        names
            .iter()
            .filter(|name| name.starts_with("snapshot"))
            .count()
    };
    assert_eq!(
        snapshots(&correcting.disk.list().unwrap()),
        snapshots(&files)
    );
    assert!(correcting.disk.used() - before < 100 * 200);
}

#[test]
fn what_the_end_of_input_has_shown_is_corrected_though_the_watermark_stays() {
    const SESSIONS: &str =
        "SELECT count(*) FROM SESSION(t, ts, INTERVAL 1 HOUR) GROUP BY window_end";
    const STEPS: &str = "SELECT count(*) OVER (ORDER BY ts) FROM t";
    for query in [HOURLY, SESSIONS, STEPS] {
        let mut correcting = Correcting::new(&job(query), Lookups::new());
        correcting.push(0, &readings(3590..3620), 3610 * SECOND);
        correcting.finish();
        let mut all = vec![readings(3590..3620)];
        for second in [3595, 3615] {
            send_late(&mut correcting, second);
            all.push(readings(second..second + 1));
            let expected = rows::run(&job(query), &[Batch::concat(&all).unwrap().unwrap()]);
            assert_eq!(correcting.answers(), rows::sorted(expected.0), "{query}");
        }
    }
}

#[test]
fn neither_a_stray_date_nor_a_long_pause_spoils_later_corrections() {
    const SESSIONS: &str =
        "SELECT count(*) FROM SESSION(t, ts, INTERVAL 1 MINUTE) GROUP BY window_end";
    for query in [HOURLY, SESSIONS] {
        let mut correcting = Correcting::new(&job(query), Lookups::new());
        correcting.retention = Retention::new(Duration::from_secs(10_800), ByteSize(u64::MAX));
        let first = [readings(9 << 30..(9 << 30) + 1), readings(35_900..36_000)];
        correcting.push(0, &Batch::concat(&first).unwrap().unwrap(), 35_999 * SECOND);
        correcting.finish();
        // All of that expires, while its last window is open.
        correcting.wall = 35_000 * SECOND;
        correcting.repair();
        correcting.push(0, &readings(35_999..36_000), 35_999 * SECOND);
        feed(&mut correcting, 10..13);
        send_late(&mut correcting, 12 * 3600);
        let later = [35_999..36_000, 36_000..46_800, 43_200..43_201].map(readings);
        let all = Batch::concat(&[&first[..], &later].concat())
            .unwrap()
            .unwrap();
        let expected = rows::sorted(rows::run(&job(query), &[all]).0);
        assert_eq!(correcting.finish(), expected, "{query}");
        assert!(
            correcting.local.global().take_set_aside().is_empty(),
            "{query}"
        );
    }
}

#[test]
fn a_stopped_query_keeps_the_windows_that_were_shown_and_then_closed() {
    let (job, lookups) = (job(BY_DEVICE), Lookups::new());
    let mut correcting = Correcting::new(&job, lookups.clone());
    correcting.push(0, &readings(0..10), 0);
    correcting.finish();
    correcting.push(0, &readings(10..20), 0);
    correcting.local.flush().unwrap();
    let global = correcting.local.global();
    global.limit_state(ByteSize(1));
    assert!(global.check_state_limit());
    global.advance(&[7200 * SECOND]).unwrap();

    let newcomers = Newcomers {
        fresh: &[],
        renamed: &[],
        seen: &|_| i64::MIN,
    };
    let next = global.successor(job.clone(), &lookups, newcomers);
    correcting.local = Local::around(next.unwrap(), &lookups).unwrap();
    correcting.repair();
    feed(&mut correcting, 2..3);
    let all = Batch::concat(&[0..20, 7200..10_800].map(readings)).unwrap();
    let expected = rows::run(&job, &[all.unwrap()]).0;
    assert_eq!(correcting.finish(), rows::sorted(expected));
}
