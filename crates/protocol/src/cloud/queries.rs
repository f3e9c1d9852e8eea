//! What the cloud measures of each query: its rows, their latency, and the wait for its watermark.

use std::collections::BTreeMap;
use std::time::Duration;

use fogline_plan::engine::Change;

use super::Cloud;
use crate::message::Moment;
use fogline_base::histogram::Histogram;
use fogline_plan::graph::Job;

#[derive(Clone)]
pub struct QueryMeter {
    pub rows: u64,
    pub latency: Histogram,
    pub corrections: u64,
    /// In a hand-off.
    pub set_aside_rows: u64,
    pub watermark: i64,
    pub watermark_since: Duration,
}

impl QueryMeter {
    pub fn new(now: Duration) -> Self {
        QueryMeter {
            rows: 0,
            corrections: 0,
            set_aside_rows: 0,
            latency: Histogram::default(),
            watermark: i64::MIN,
            watermark_since: now,
        }
    }
}

/// The indexes of the lanes that feed the `query`-th query.
pub(crate) fn lanes_of(job: &Job, query: usize) -> impl Iterator<Item = usize> {
    (0..job.lanes().len()).filter(move |&lane| job.lanes()[lane].queries.contains(&query))
}

impl Cloud {
    /// Counts what saving a checkpoint has found: the queries whose earlier results it changed, and
    /// by query the rows that a hand-off has set aside.
    pub fn count_corrections(&mut self, corrected: &[String], set_aside: &BTreeMap<String, u64>) {
        for (query, meter) in self.ledger.job.queries().iter().zip(&mut self.queries) {
            meter.corrections += u64::from(corrected.contains(&query.name));
            meter.set_aside_rows += set_aside.get(&query.name).unwrap_or(&0);
        }
    }

    /// `changes` are those since the last call.
    pub(super) fn meter_queries(&mut self, now: Duration, changes: &[(usize, Change)]) {
        let moment = self.wall_time(now).map(Moment::at);
        let ledger = &mut self.ledger;
        for (query, change) in changes {
            let meter = &mut self.queries[*query];
            meter.rows = change.count(&ledger.job.queries()[*query], meter.rows);
            let Change::Append(batch) = change else {
                continue;
            };
            let units = ledger.global.units();
            let lanes = units.all[units.of_query[*query]].lanes.iter();
            let causes = lanes.filter_map(|&lane| ledger.causes[lane]);
            if let Some(latency) = causes.filter_map(|read| Some(moment?.since(read))).max() {
                meter
                    .latency
                    .record(latency.as_micros() as u64, batch.rows() as u64);
            }
        }
        ledger.causes.fill(None);
        for (query, meter) in self.queries.iter_mut().enumerate() {
            let lanes = lanes_of(&ledger.job, query);
            let watermark = lanes
                .map(|lane| ledger.watermarks[lane])
                .min()
                .unwrap_or(i64::MAX);
            if std::mem::replace(&mut meter.watermark, watermark) != watermark {
                meter.watermark_since = now;
            }
        }
    }
}
