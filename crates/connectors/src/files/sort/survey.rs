//! Reads an input twice rather than sort it for nothing. That costs half of what a trip through the
//! disk does, and spares an SD card.

use std::mem;

use super::Presorted;
use super::progress::Progress;
use crate::InputError;
use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::rows::Origin;

/// Opens the input again, with a sort unless it is told that there is no need.
pub type Reopen = Box<dyn FnOnce(bool) -> Result<Box<dyn ChunkReader>, InputError> + Send>;

/// Gives what a [`Sorter`](super::Sorter) would: the rejected rows, and then the others in order.
pub struct Survey {
    source: Box<dyn ChunkReader>,
    /// Until the first reading has ended, or met a row that is out of order.
    reopen: Option<Reopen>,
    /// The last rejected row that has been passed on.
    told: Option<Origin>,
    progress: Progress,
}

impl Survey {
    pub fn new(source: Box<dyn ChunkReader>, time_column: usize, reopen: Reopen) -> Self {
        Survey {
            source: Box::new(Presorted::new(source, time_column)),
            reopen: Some(reopen),
            told: None,
            progress: Progress::new("checking the order of the input"),
        }
    }
}

impl ChunkReader for Survey {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let read = self.source.read();
        let has_verdict = matches!(read, Ok(None) | Err(InputError::Unsorted));
        if let Some(reopen) = self.reopen.take_if(|_| has_verdict) {
            self.source = reopen(read.is_ok())?;
            return Ok(Some(Chunk::default()));
        }
        let Some(mut chunk) = read? else {
            return Ok(None);
        };
        if self.reopen.is_some() {
            self.progress.add(mem::take(&mut chunk.rows).len());
        }
        chunk.rejected.retain(|row| Some(row.origin) > self.told);
        self.told = chunk.rejected.last().map(|row| row.origin).or(self.told);
        Ok(Some(chunk))
    }
}
