//! The rows that an edge has read last, of which the cloud can ask for a few to preview a query.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use fogline_operators::Batch;
use fogline_plan::graph::{Job, TableKey};
use serde::{Deserialize, Serialize};

use crate::columns;
use crate::message::Record;

/// Of one table, on an edge and in the cloud alike.
pub const MAX_ROWS: usize = 1_000;
pub const MAX_BYTES: usize = 64_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SampleRequest {
    pub table: TableKey,
    pub rows: u32,
    /// One row may take more, up to [`MAX_BYTES`].
    pub bytes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub table: TableKey,
    /// In the `columns` format, or nothing if there are no rows.
    pub columns: Bytes,
}

/// Batches stay encoded, so keeping them costs next to nothing until somebody asks.
#[derive(Default)]
pub struct RecentRows(BTreeMap<TableKey, Recent>);

#[derive(Default)]
struct Recent {
    /// Oldest first, each after its count of rows.
    batches: VecDeque<(usize, Bytes)>,
    rows: usize,
    bytes: usize,
}

impl RecentRows {
    pub fn add(&mut self, record: &Record) {
        if record.rows == 0 {
            return;
        }
        let (own, rows) = (
            self.0.entry(record.table).or_default(),
            record.rows as usize,
        );
        own.batches.push_back((rows, record.columns.clone()));
        (own.rows, own.bytes) = (own.rows + rows, own.bytes + record.columns.len());
        while let Some((rows, bytes)) = own.batches.pop_front_if(|(rows, bytes)| {
            own.rows - *rows >= MAX_ROWS || own.bytes - bytes.len() >= MAX_BYTES
        }) {
            (own.rows, own.bytes) = (own.rows - rows, own.bytes - bytes.len());
        }
    }

    pub fn follow(&mut self, job: &Job) {
        (self.0).retain(|key, _| job.tables().iter().any(|table| table.key == *key));
    }

    pub fn sample(&self, request: SampleRequest) -> Sample {
        Sample {
            table: request.table,
            columns: self.latest(request).unwrap_or_default().into(),
        }
    }

    fn latest(&self, request: SampleRequest) -> Option<Vec<u8>> {
        let batches = self.0.get(&request.table)?.batches.iter();
        let batches = batches.filter_map(|(_, bytes)| columns::decode_any(bytes).ok());
        let all = Batch::concat(&Vec::from_iter(batches)).ok()??;
        let most_bytes = MAX_BYTES.min(request.bytes as usize);
        let mut rows = all.rows().min(MAX_ROWS).min(request.rows as usize);
        while rows > 0 {
            let encoded = columns::encode(&all.slice(all.rows() - rows, rows));
            if encoded.len() <= if rows == 1 { MAX_BYTES } else { most_bytes } {
                return Some(encoded);
            }
            rows = (rows * most_bytes / encoded.len())
                .max(1)
                .min(rows * 9 / 10);
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use fogline_operators::Type;

    use super::*;

    #[test]
    fn a_sample_is_the_last_rows_that_fit_however_they_were_batched() {
        let (mut recent, mut all, mut random) = (
            RecentRows::default(),
            Vec::new(),
            fastrand::Rng::with_seed(1),
        );
        for _ in 0..200 {
            let count = random.choice([0, 1, 1, 1, 30, 3_000]).unwrap();
            let values = Vec::from_iter((0..count).map(|_| random.i64(..)));
            all.extend(&values);
            recent.add(&Record {
                table: 1,
                rows: count,
                columns: columns::encode(&Batch::of_integers(Type::BIGINT, values)).into(),
                watermarks: Vec::new(),
                stamp: Default::default(),
            });
            assert!(
                recent
                    .0
                    .get(&1)
                    .is_none_or(|own| own.rows < MAX_ROWS + 3_000)
            );
            let (rows, bytes) = (random.u32(1..2_000), random.u32(100..20_000));
            let sample = recent
                .sample(SampleRequest {
                    table: 1,
                    rows,
                    bytes,
                })
                .columns;
            assert!(sample.len() <= bytes as usize && sample.is_empty() == all.is_empty());
            if let Ok(last) = columns::decode_any(&sample) {
                let room = all
                    .len()
                    .min(MAX_ROWS)
                    .min(rows as usize)
                    .min(bytes as usize / 8);
                assert!(
                    all.ends_with(last.integers(0)) && (room / 2..=room).contains(&last.rows())
                );
            }
        }
    }
}
