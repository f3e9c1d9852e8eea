//! Keeps the dashboard's latest results with each checkpoint, so that they outlast a restart.
//!
//! They are a chain of blobs in the journal's folder. The first holds all rows, and each other the changes of one
//! checkpoint. A new chain is begun before the changes outweigh the rows.

use std::ops::Range;

use fogline_base::encoding;
use fogline_plan::graph::Job;
use fogline_store::{Disk, Journal, JournalState, StoreError, peek_blob};
use tracing::warn;

use crate::node::results::{Changes, Results};
use crate::observe::{LatestResults, Update};

const PREFIX: &str = "latest-";
/// The checkpoint names each.
const MAX_BLOBS: u64 = 16;
/// A file takes as much on disk anyway.
const LEAST_BYTES: usize = 4_096;

pub struct LatestLog {
    shown: LatestResults,
    chain: Range<u64>,
    /// How many more bytes of changes the chain may take.
    room: usize,
}

fn name(number: u64) -> String {
    format!("{PREFIX}{number}")
}

impl LatestLog {
    /// The rows are only for show, so damage to them stops nothing.
    pub fn open(disk: &mut impl Disk, state: &JournalState) -> Self {
        let (numbers, mut shown) = (state.numbered_blobs(PREFIX), LatestResults::default());
        let mut read = |number| -> anyhow::Result<Vec<Update>> {
            let packed = peek_blob(disk, &name(number))?;
            Ok(encoding::decode(&zstd::decode_all(&packed[..])?)?)
        };
        for &number in &numbers {
            match read(number) {
                Ok(updates) => updates.into_iter().for_each(|update| shown.apply(update)),
                Err(error) => {
                    warn!("the dashboard starts without earlier results: {error}");
                    shown = LatestResults::default();
                    break;
                }
            }
        }
        let next = numbers.last().map_or(0, |last| last.saturating_add(1));
        LatestLog {
            shown,
            chain: next..next,
            room: 0,
        }
    }

    pub fn shown(&self) -> LatestResults {
        self.shown.clone()
    }

    pub fn stage<D: Disk + Clone>(
        &mut self,
        files: &mut Journal<D>,
        job: &Job,
        results: &Results,
    ) -> Result<(), StoreError> {
        let prepare = |own: &Changes| {
            (self.shown).prepare(
                &own.query,
                &own.replaced,
                &own.new_rows(),
                own.closed_through,
            )
        };
        let updates = Vec::from_iter(results.changes.values().filter_map(prepare));
        let mut body = (!updates.is_empty()).then(|| pack(&updates));
        updates
            .into_iter()
            .for_each(|update| self.shown.apply(update));
        let has_forgotten = self.shown.retain(|name| {
            job.queries().iter().any(|query| query.name == name)
                && !results.fresh.iter().any(|fresh| fresh == name)
        });
        let is_spent = |body: &Vec<u8>| {
            body.len() > self.room || self.chain.end - self.chain.start >= MAX_BLOBS
        };
        if has_forgotten || body.as_ref().is_some_and(is_spent) {
            self.room = 2 * body
                .insert(pack(&self.shown.whole()))
                .len()
                .max(LEAST_BYTES);
            self.chain.start = self.chain.end;
            files.keep_blobs(|name| !name.starts_with(PREFIX));
        }
        let Some(body) = body else { return Ok(()) };
        self.room -= body.len();
        files.write_blob(&name(self.chain.end), &body)?;
        self.chain.end = self.chain.end.saturating_add(1);
        Ok(())
    }
}

fn pack(updates: &[Update]) -> Vec<u8> {
    zstd::bulk::compress(&encoding::encode(&updates), 1).expect("it goes to memory")
}
