//! The cheapest sort: hope, and check.

use crate::InputError;
use crate::format::chunk::{Chunk, ChunkReader};

/// Passes a source through, and fails at the first row that is out of order.
pub struct Presorted {
    source: Box<dyn ChunkReader>,
    time_column: usize,
    last_time: i64,
}

impl Presorted {
    pub fn new(source: Box<dyn ChunkReader>, time_column: usize) -> Self {
        Presorted {
            source,
            time_column,
            last_time: i64::MIN,
        }
    }
}

impl ChunkReader for Presorted {
    fn read(&mut self) -> Result<Option<Chunk>, InputError> {
        let chunk = self.source.read()?;
        let times = chunk
            .as_ref()
            .map_or(&[][..], |chunk| chunk.rows.times(self.time_column));
        if let (Some(&first), Some(&last)) = (times.first(), times.last()) {
            if first < self.last_time || !times.is_sorted() {
                return Err(InputError::Unsorted);
            }
            self.last_time = last;
        }
        Ok(chunk)
    }
}
