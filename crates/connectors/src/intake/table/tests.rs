use std::sync::Arc;

use arrow_array::TimestampMicrosecondArray;

use super::*;
use crate::format::rows::Origin;

const SECOND: i64 = 1_000_000;
/// A whole hour.
const START: i64 = 1_800_000_000;
const MINUTES: &str =
    "SELECT count(*) AS n FROM TUMBLE(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start";
const SESSIONS: &str =
    "SELECT count(*) AS n FROM SESSION(t, ts, INTERVAL '1' MINUTE) GROUP BY window_start";

/// A live table that is read once a second.
struct Live {
    intake: TableIntake,
    elapsed: u64,
}

impl Live {
    fn new(options: &str, query: &str) -> Self {
        let table = format!("CREATE TABLE t (ts TIMESTAMP) WITH (event_time = 'ts' {options})");
        let job = fogline_sql::compile(&format!("{table}; INSERT INTO q {query};")).unwrap();
        let mut intake = TableIntake::live(&job.tables()[0], Progress::default());
        intake.cadence = Cadence::of(&job, &job.tables()[0]);
        Live { intake, elapsed: 0 }
    }

    /// The rows' times are in seconds after `START`.
    fn read(&mut self, times: &[i64], is_connected: bool) -> Option<Accepted> {
        self.elapsed += 1;
        let now = Now {
            monotonic: Duration::from_secs(self.elapsed),
            wall: Some((START + self.elapsed as i64) * SECOND),
        };
        let column = times.iter().map(|time| (START + time) * SECOND);
        let column = Arc::new(TimestampMicrosecondArray::from_iter_values(column));
        let chunk = Chunk {
            rows: Rows::new(vec![column], vec![Origin::default(); times.len()]),
            rejected: Vec::new(),
        };
        if is_connected {
            self.intake.listen(now);
        }
        let rejected = &mut RejectedRows::open(None, None, false).unwrap();
        self.intake.admit(chunk, now, rejected).unwrap()
    }

    /// How many batches that much silence gives.
    fn wait(&mut self, seconds: u64, is_connected: bool) -> usize {
        let batches = (0..seconds).filter_map(|_| self.read(&[], is_connected));
        batches.count()
    }

    fn watermark(&self) -> i64 {
        self.intake.watermark() / SECOND - START
    }
}

#[test]
fn a_late_row_is_accepted_and_counted() {
    let accepted = Live::new("", MINUTES).read(&[1, 2, -500, 3], true).unwrap();
    assert_eq!((accepted.batch.rows(), accepted.late), (4, 1));
}

#[test]
fn silence_costs_a_batch_for_each_pane_and_none_if_nothing_waits() {
    for (options, query, batches) in [
        ("", MINUTES, 10),
        ("", SESSIONS, 60),
        (", idle_timeout = '5 seconds'", SESSIONS, 120),
        ("", "SELECT ts FROM t", 0),
    ] {
        let mut live = Live::new(options, query);
        live.read(&[0], true);
        assert_eq!(live.wait(605, true), batches, "{query}");
        assert_eq!(live.watermark(), 600);
    }
}

#[test]
fn time_stands_still_while_the_source_is_disconnected_or_not_read() {
    let mut live = Live::new("", MINUTES);
    live.read(&[0], true);
    assert_eq!(live.wait(600, false), 0);
    live.wait(21, true);
    assert_eq!(live.watermark(), 15);
    live.elapsed += 600;
    live.wait(11, true);
    assert_eq!(live.watermark(), 25);
}

#[test]
fn a_source_without_a_row_says_once_that_it_stands_aside() {
    let mut live = Live::new("", MINUTES);
    assert_eq!(live.wait(600, true), 2);
    assert_eq!(live.intake.watermark(), NEVER_HEARD);
    live.read(&[600], true);
    assert_eq!(live.watermark(), 600);
}

#[test]
fn the_time_within_a_pane_is_told_when_reading_stops() {
    let mut live = Live::new("", MINUTES);
    live.read(&[0], true);
    assert!(live.intake.untold_time().is_none());
    assert_eq!(live.wait(30, true), 0);
    assert!(live.intake.untold_time().is_some());
}

#[test]
fn the_present_is_that_of_the_tables_zone() {
    let mut live = Live::new(", timezone = 'Asia/Tokyo'", MINUTES);
    live.read(&[0, 0], true);
    live.read(&[9 * 3600, 0, 9 * 3600], true);
    assert_eq!(live.watermark(), 9 * 3600);
}
