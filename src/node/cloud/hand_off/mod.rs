//! Hands each lane to another engine as numbered segments, each exactly once.
//!
//! A segment goes into a checkpoint before it is published, so publishing it again after a crash is
//! harmless. Where segments go is the [`LaneLog`]'s affair.

mod files;
mod late;

use std::collections::BTreeMap;

use bytes::Bytes;
use chrono::DateTime;
use fogline_operators::Batch;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::files::LaneFiles;
use fogline_connectors::JsonEncoder;
use fogline_plan::graph::{Job, Units, lane_layout};
use fogline_store::StoreError;

/// The years 1 and 9999, between which every SQL engine can count.
const TIMES: std::ops::RangeInclusive<i64> = -62_135_596_800_000_000..=253_402_300_799_000_000;

pub trait LaneLog: Send {
    /// Whether the lane has ever had a segment.
    fn has_begun(&self, lane: &str) -> Result<bool, StoreError>;

    /// Makes sure that readers can open the lane.
    fn prepare(&mut self, lane: &str) -> Result<(), StoreError>;

    /// Durably, whole or not at all, and only if the lane has no segment with this number.
    fn publish(&mut self, lane: &str, number: u64, records: &[u8]) -> Result<(), StoreError>;
}

/// The lanes' part of a checkpoint, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LanesState(BTreeMap<String, Tail>);

/// A lane's last segment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Tail {
    /// Counts from 1, with no gaps.
    number: u64,
    watermark: i64,
    /// Until they are published: one JSON object to a line.
    records: Option<Bytes>,
}

/// What has come down the lanes since the last checkpoint.
#[derive(Default)]
pub struct LaneRows {
    /// Each with the index of its lane.
    pub batches: Vec<(usize, Batch)>,
    /// One for each lane.
    pub watermarks: Vec<i64>,
}

pub struct LaneWriter {
    log: Box<dyn LaneLog>,
    state: LanesState,
    units: Units,
}

#[derive(Debug, thiserror::Error)]
pub enum HandOffError {
    #[error(
        "lane `{0}` has segments that this data directory did not write; give --lanes an empty folder"
    )]
    Occupied(String),
    #[error(
        "lane `{0}` lacks the segments that this data directory wrote; give the same --lanes as before"
    )]
    Missing(String),
    #[error(
        "lane `{0}` is now one with a lane that carries the same, so Flink would get no more of it; \
         start the job with a new --data-dir and --lanes"
    )]
    Merged(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl LanesState {
    /// Whether `log` is the one that this state was written with. It changes nothing.
    pub fn check(&self, log: &dyn LaneLog, job: &Job) -> Result<(), HandOffError> {
        let lanes = job.lanes().iter();
        let names: Vec<_> = lanes.map(|lane| lane_layout::name(job, lane)).collect();
        if let Some(gone) = self.0.keys().find(|name| !names.contains(name)) {
            return Err(HandOffError::Merged(gone.clone()));
        }
        for name in names {
            match (self.0.get(&name), log.has_begun(&name)?) {
                (None, true) => return Err(HandOffError::Occupied(name)),
                (Some(tail), false) if tail.number > 1 || tail.records.is_none() => {
                    return Err(HandOffError::Missing(name));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl LaneWriter {
    /// Publishes whatever of `state` a crash cut short.
    pub fn open(
        mut log: Box<dyn LaneLog>,
        job: &Job,
        state: LanesState,
    ) -> Result<Self, HandOffError> {
        state.check(&*log, job)?;
        for lane in job.lanes() {
            log.prepare(&lane_layout::name(job, lane))?;
        }
        let mut writer = LaneWriter {
            log,
            state,
            units: Units::new(job),
        };
        writer.commit()?;
        Ok(writer)
    }

    /// Makes a segment for each lane that has news. The last ones must have been committed. Gives
    /// the lines that list the rows behind a watermark that has gone out, and their number by query.
    pub fn stage(&mut self, job: &Job, mut rows: LaneRows) -> (Vec<u8>, BTreeMap<String, u64>) {
        let (mut late, mut counts) = (Vec::new(), BTreeMap::new());
        for (lane, batch) in &mut rows.batches {
            let last = self
                .state
                .0
                .get(&lane_layout::name(job, &job.lanes()[*lane]));
            let promised = last.map_or(i64::MIN, |tail| tail.watermark);
            *batch = late::withhold(
                job,
                &self.units,
                *lane,
                batch,
                promised,
                (&mut late, &mut counts),
            );
        }
        for ((index, lane), &watermark) in job.lanes().iter().enumerate().zip(&rows.watermarks) {
            let encoder = JsonEncoder::for_java(lane_layout::columns(job, lane));
            let batches = rows.batches.iter().filter(|(own, _)| *own == index);
            let mut lines: Vec<_> = batches
                .flat_map(|(_, batch)| encoder.encode(batch))
                .collect();
            let name = lane_layout::name(job, lane);
            let last = self.state.0.get(&name);
            let (number, promised) =
                last.map_or((0, i64::MIN), |tail| (tail.number, tail.watermark));
            // Only windows wait for a watermark, and one that falls takes back no promise.
            if lines.is_empty() && (lane.pane.is_none() || watermark <= promised) {
                continue;
            }
            let (number, watermark) = (number + 1, watermark.max(promised));
            lines.push(seal(number, watermark));
            let records = Some(lines.join(&b'\n').into());
            self.state.0.insert(
                name,
                Tail {
                    number,
                    watermark,
                    records,
                },
            );
        }
        (late, counts)
    }

    /// What the next checkpoint must hold.
    pub fn state(&self) -> LanesState {
        self.state.clone()
    }

    /// Once that checkpoint is saved. After an error it may be called again.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        for (name, tail) in &mut self.state.0 {
            if let Some(records) = &tail.records {
                self.log.publish(name, tail.number, records)?;
            }
            tail.records = None;
        }
        Ok(())
    }
}

/// The record that ends a segment: no later row belongs in a window that ends by this time.
fn seal(number: u64, watermark: i64) -> Vec<u8> {
    let time = (watermark >= *TIMES.start()).then(|| watermark.min(*TIMES.end()));
    let time = time.and_then(DateTime::from_timestamp_micros);
    let time = time.map(|time| time.format("%Y-%m-%d %H:%M:%S%.3f").to_string());
    let record = json!({ lane_layout::SEGMENT: number, lane_layout::WATERMARK: time });
    format!("{record}\n").into_bytes()
}
