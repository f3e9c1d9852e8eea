//! What the cloud measures of each query: its rows, their latency, and the wait for its watermark.

use std::time::Duration;

use fogline_operators::Batch;

use super::Cloud;
use crate::message::Moment;
use fogline_base::histogram::Histogram;
use fogline_plan::graph::Job;

#[derive(Clone)]
pub struct QueryMeter {
    pub rows: u64,
    pub latency: Histogram,
    pub watermark: i64,
    pub watermark_since: Duration,
}

impl QueryMeter {
    pub fn new(now: Duration) -> Self {
        QueryMeter {
            rows: 0,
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
    /// `results` are the rows that have become final since the last call.
    pub(super) fn meter_queries(&mut self, now: Duration, results: &[(usize, Batch)]) {
        let moment = self.wall_time(now).map(Moment::at);
        let ledger = &mut self.ledger;
        for (query, batch) in results {
            let meter = &mut self.queries[*query];
            meter.rows += batch.rows() as u64;
            let causes = lanes_of(&ledger.job, *query).filter_map(|lane| ledger.causes[lane]);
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
