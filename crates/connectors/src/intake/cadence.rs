//! When a watermark is worth a batch of its own, which costs a disk sync and uplink bytes.

use std::collections::BTreeSet;
use std::time::Duration;

use fogline_plan::graph::{Job, Lane, Table};

/// Stands in for the pane of a lane that has none, such as a session's.
const DEFAULT_STEP: Duration = Duration::from_secs(10);
/// A short `idle_timeout` asks for promptness, and shortens that step as far as this.
const SHORTEST_STEP: Duration = Duration::from_secs(1);

/// The pane of each lane that waits for one table's watermark, in microseconds.
#[derive(Default, PartialEq)]
pub struct Cadence(BTreeSet<i64>);

impl Cadence {
    pub fn of(job: &Job, table: &Table) -> Self {
        let step = table.idle_timeout.unwrap_or(DEFAULT_STEP);
        let step = step.clamp(SHORTEST_STEP, DEFAULT_STEP).as_micros() as i64;
        let mut panes = BTreeSet::new();
        for part in job.parts() {
            let waits = |lane: &&Lane| lane.tables.contains(&table.key) && lane.is_timed;
            let lanes = part.lanes().iter().filter(waits);
            panes.extend(lanes.map(|lane| lane.pane.unwrap_or(step)));
        }
        Cadence(panes)
    }

    /// Whether `watermark` is in another pane than `told`, for any of the lanes.
    pub fn is_news(&self, told: i64, watermark: i64) -> bool {
        let differs = |&pane: &i64| told.div_euclid(pane) != watermark.div_euclid(pane);
        self.0.iter().any(differs)
    }
}
