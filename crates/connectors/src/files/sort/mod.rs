//! Puts a source in event-time order, in bounded memory. Equal times keep their order.
//!
//! Published months are far from sorted, so no reorder buffer would do. Rows are sorted in runs
//! that fit in memory; if there is more than one, they are written to disk and merged.

mod in_memory;
mod merge;
mod narrow;
mod plan;
mod presorted;
mod progress;
mod spill;
mod survey;
#[cfg(test)]
mod tests;

use std::mem;
use std::path::{Path, PathBuf};

use crate::InputError;
use crate::format::chunk::{BATCH_ROWS, Chunk, ChunkReader};
use crate::format::rows::Rows;

use in_memory::Sorted;
use merge::Merge;
pub use plan::in_order;
pub use presorted::Presorted;
use progress::Progress;
use spill::Spill;

/// The memory for one run's rows.
const RUN_BYTES: usize = 12 << 20;

pub struct Sorter {
    /// Until it has ended.
    unsorted: Option<Box<dyn ChunkReader>>,
    time_column: usize,
    scratch_dir: PathBuf,
    run_bytes: usize,
    run: Vec<Rows>,
    spill: Option<Spill>,
    merge: Option<Merge>,
    output: Sorted,
    progress: Progress,
}

impl Sorter {
    pub fn new(
        unsorted: Box<dyn ChunkReader>,
        time_column: usize,
        scratch_dir: &Path,
        run_bytes: usize,
    ) -> Self {
        Sorter {
            unsorted: Some(unsorted),
            time_column,
            scratch_dir: scratch_dir.into(),
            run_bytes,
            run: Vec::new(),
            spill: None,
            merge: None,
            output: Sorted::default(),
            progress: Progress::new("sorting by event time"),
        }
    }

    fn absorb(&mut self, rows: Rows) -> Result<(), InputError> {
        self.progress.add(rows.len());
        if !rows.is_empty() {
            self.run.push(rows);
        }
        if self.run.iter().map(Rows::bytes).sum::<usize>() >= self.run_bytes {
            self.spill_run()?;
        }
        Ok(())
    }

    fn sort_run(&mut self) -> Sorted {
        Sorted::new(mem::take(&mut self.run), self.time_column)
    }

    fn spill_run(&mut self) -> Result<(), InputError> {
        let run = self.sort_run();
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::create(&self.scratch_dir)?),
        };
        spill.write_run(run, self.time_column)
    }

    fn end_input(&mut self) -> Result<(), InputError> {
        self.unsorted = None;
        if self.spill.is_some() {
            self.spill_run()?;
        }
        self.output = self.sort_run();
        self.merge = self
            .spill
            .take()
            .map(|spill| Merge::new(spill, self.time_column));
        Ok(())
    }
}

impl ChunkReader for Sorter {
    /// Rejected rows pass straight through while the input is being read.
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        if let Some(unsorted) = &mut self.unsorted {
            let Some(mut chunk) = unsorted.read()? else {
                return self.end_input().map(|()| Some(Chunk::default()));
            };
            self.absorb(mem::take(&mut chunk.rows))?;
            return Ok(Some(chunk));
        }
        if self.output.is_empty()
            && let Some(merge) = &mut self.merge
        {
            self.output = merge.next_stretch()?;
        }
        Ok(self.output.take(BATCH_ROWS).map(Chunk::from))
    }
}
