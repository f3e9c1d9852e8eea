//! One pass over the data in this process: the answer to expect, and the shape of the traffic.

use std::sync::Arc;

use anyhow::ensure;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use fogline_operators::Batch;

use crate::cli::stop::Stop;
use fogline_connectors::{InputSpec, Intake, IntakeOptions, Next, WallClock, csv, read_lookups};
use fogline_plan::engine::Local;
use fogline_plan::graph::Job;

#[derive(Default)]
pub struct Survey {
    /// Each query's rows as CSV.
    pub answers: Vec<Vec<u8>>,
    pub rows: u64,
    pub rejected: u64,
    /// Of every row that has one, in order, in microseconds.
    pub times: Vec<i64>,
    /// The largest batch, to weigh rows with.
    pub sample: Option<Batch>,
}

impl Survey {
    pub fn take(job: &Arc<Job>, inputs: &[InputSpec], stop: &Stop) -> anyhow::Result<Self> {
        let options = IntakeOptions {
            inputs: inputs.to_vec(),
            ..IntakeOptions::default()
        };
        let mut intake = Intake::open(job, &options, None, WallClock::local())?;
        let mut engine = Local::new(job.clone(), &read_lookups(job, inputs)?)?;
        let mut survey = Self::default();
        for query in job.queries() {
            let mut header = Vec::new();
            csv::write_header(&query.schema, &mut header);
            survey.answers.push(header);
        }
        loop {
            ensure!(!stop.is_requested(), "stopped");
            match intake.next()? {
                Next::Rows(rows) => {
                    engine.push(rows.table, &rows.batch, rows.watermark())?;
                    survey.rejected += rows.rejected;
                    let table = job.tables().iter().find(|table| table.key == rows.table);
                    survey.count(rows.batch, table.and_then(|table| table.event_time));
                }
                Next::Idle => {}
                Next::Done => break,
            }
        }
        engine.finish()?;
        for (query, batch) in engine.take_results() {
            csv::write_rows(
                &job.queries()[query].schema,
                &batch,
                &mut survey.answers[query],
            );
        }
        survey.times.sort_unstable();
        Ok(survey)
    }

    fn count(&mut self, batch: Batch, event_time: Option<usize>) {
        self.rows += batch.rows() as u64;
        let column = event_time.map(|index| &batch.columns()[index]);
        if let Some(times) = column.and_then(|c| c.as_primitive_opt::<TimestampMicrosecondType>()) {
            self.times.extend(times.iter().flatten());
        }
        if batch.rows() > self.sample.as_ref().map_or(0, Batch::rows) {
            self.sample = Some(batch);
        }
    }

    /// The seconds that the rows cover, without the strays that published files date years away.
    pub fn span(&self) -> f64 {
        let strays = self.times.len() / 1_000;
        match self.times[strays..self.times.len() - strays] {
            [first, .., last] => last.abs_diff(first) as f64 / 1e6,
            _ => 0.0,
        }
    }

    /// The most rows in any stretch of this many seconds.
    pub fn peak_rows(&self, seconds: f64) -> usize {
        let width = (seconds * 1e6) as u64;
        let mut start = 0;
        let counts = self.times.iter().enumerate().map(|(end, time)| {
            while time.abs_diff(self.times[start]) > width {
                start += 1;
            }
            end + 1 - start
        });
        counts.max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_date_changes_neither_the_span_nor_the_peak() {
        let seconds = [-400_000_000].into_iter().chain(0..1_000).chain([999; 50]);
        let survey = Survey {
            times: seconds.map(|second| second * 1_000_000).collect(),
            ..Survey::default()
        };
        assert_eq!(survey.span(), 999.0);
        assert_eq!(survey.peak_rows(9.5), 60);
        assert_eq!(Survey::default().span(), 0.0);
    }
}
