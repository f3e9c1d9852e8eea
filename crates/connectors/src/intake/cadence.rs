//! When a watermark or a row is worth a batch of its own, which costs a disk sync and uplink bytes.

use std::collections::BTreeSet;
use std::time::Duration;

use fogline_plan::graph::{Job, Lane, Table};

/// Stands in for the pane of a lane that has none, such as a session's.
const DEFAULT_STEP: Duration = Duration::from_secs(10);
/// A short `idle_timeout` asks for promptness, and shortens that step as far as this.
const SHORTEST_STEP: Duration = Duration::from_secs(1);

/// A window this long is hardly delayed by rows that wait a moment for others. In microseconds.
const LONG_PANE: i64 = 1_000_000;

#[derive(Default, PartialEq)]
pub struct Cadence {
    /// Of each lane that waits for one table's watermark, in microseconds.
    panes: BTreeSet<i64>,
    /// Whether the table's rows only go into aggregates, and so may wait to share a batch.
    pub may_batch: bool,
}

impl Cadence {
    pub fn of(job: &Job, table: &Table) -> Self {
        let step = table.idle_timeout.unwrap_or(DEFAULT_STEP);
        let step = step.clamp(SHORTEST_STEP, DEFAULT_STEP).as_micros() as i64;
        let lanes = || {
            job.parts()
                .flat_map(Job::lanes)
                .filter(|lane| lane.tables.contains(&table.key))
        };
        let is_unhurried = |lane: &Lane| {
            lane.pane
                .is_some_and(|pane| pane >= LONG_PANE || !lane.is_timed)
        };
        let timed = lanes().filter(|lane| lane.is_timed);
        Cadence {
            panes: timed.map(|lane| lane.pane.unwrap_or(step)).collect(),
            may_batch: lanes().all(is_unhurried),
        }
    }

    /// Whether `watermark` is in another pane than `told`, for any of the lanes.
    pub fn is_news(&self, told: i64, watermark: i64) -> bool {
        let differs = |&pane: &i64| told.div_euclid(pane) != watermark.div_euclid(pane);
        self.panes.iter().any(differs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_may_wait_only_if_no_query_would_pass_them_on_at_once() {
        let count = |length| {
            format!("SELECT count(*) FROM TUMBLE(t, ts, INTERVAL {length}) GROUP BY window_start")
        };
        let cases = [
            (count("1 MINUTE"), true),
            ("SELECT n, count(*) FROM t GROUP BY n".into(), true),
            (count("100 MILLISECOND"), false),
            (
                count("1 MINUTE") + "; INSERT INTO alarm SELECT * FROM t WHERE n > 9",
                false,
            ),
            ("SELECT lag(n) OVER (ORDER BY ts) FROM t".into(), false),
        ];
        for (query, may_batch) in cases {
            let table = "CREATE TABLE t (ts TIMESTAMP, n INT) WITH (event_time = 'ts')";
            let job = fogline_sql::compile(&format!("{table}; INSERT INTO q {query}")).unwrap();
            assert_eq!(
                Cadence::of(&job, &job.tables()[0]).may_batch,
                may_batch,
                "{query}"
            );
        }
    }
}
