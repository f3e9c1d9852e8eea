//! Rows that remember where they were read.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use arrow_select::filter::FilterBuilder;
use fogline_operators::Batch;
use serde::{Deserialize, Serialize};

use super::chunk::{BATCH_BYTES, BATCH_ROWS};
use fogline_protocol::columns::decoded_size;

/// A line of one of a table's inputs. Origins rise in reading order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin(i64);

impl Origin {
    const LINE_BITS: u32 = 40;

    pub fn new(input: usize, line: u64) -> Self {
        Origin(((input as u64) << Self::LINE_BITS | line.min((1 << Self::LINE_BITS) - 1)) as i64)
    }

    /// So many lines further on.
    #[inline]
    pub fn after(self, lines: u64) -> Self {
        Origin::new(self.input(), self.line() + lines)
    }

    /// So many lines, from this one on.
    pub fn and_following(self, count: usize) -> impl Iterator<Item = Origin> {
        (self.0..self.0 + count as i64).map(Origin)
    }

    pub fn input(self) -> usize {
        (self.0 >> Self::LINE_BITS) as usize
    }

    pub fn line(self) -> u64 {
        self.0 as u64 & ((1 << Self::LINE_BITS) - 1)
    }
}

/// A batch whose last column holds origins, so that they follow their rows through any sort.
#[derive(Clone, Debug)]
pub struct Rows(Batch);

impl Default for Rows {
    fn default() -> Self {
        Rows::new(Vec::new(), Vec::new())
    }
}

impl Rows {
    pub fn new(mut columns: Vec<ArrayRef>, origins: Vec<Origin>) -> Self {
        let rows = origins.len();
        let origins: Vec<i64> = origins.into_iter().map(|origin| origin.0).collect();
        columns.push(Arc::new(Int64Array::from(origins)));
        Rows(Batch::new(columns, rows))
    }

    /// The inverse of [`Rows::with_origins`].
    pub(crate) fn from_batch(batch: Batch) -> Self {
        Rows(batch)
    }

    pub(crate) fn with_origins(&self) -> &Batch {
        &self.0
    }

    /// The first `width` columns.
    pub fn batch(&self, width: usize) -> Batch {
        Batch::new(self.0.columns()[..width].to_vec(), self.len())
    }

    pub fn len(&self) -> usize {
        self.0.rows()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn column(&self, index: usize) -> &ArrayRef {
        &self.0.columns()[index]
    }

    /// The values of the event-time column, which is never NULL.
    pub fn times(&self, column: usize) -> &[i64] {
        if self.is_empty() {
            return &[];
        }
        self.column(column)
            .as_primitive::<TimestampMicrosecondType>()
            .values()
    }

    pub fn origin(&self, row: usize) -> Origin {
        let origins = self.column(self.0.columns().len() - 1);
        Origin(origins.as_primitive::<Int64Type>().value(row))
    }

    pub fn origins(&self) -> impl Iterator<Item = Origin> {
        (0..self.len()).map(|row| self.origin(row))
    }

    /// The memory that these rows keep alive.
    pub fn bytes(&self) -> usize {
        self.0
            .columns()
            .iter()
            .map(|column| column.get_array_memory_size())
            .sum()
    }

    /// How many of the first rows make one batch. One does, however large it is.
    pub(crate) fn batch_len(&self) -> usize {
        let mut rows = self.len().min(BATCH_ROWS);
        while rows > 1 && decoded_size(&self.0.slice(0, rows)) > BATCH_BYTES {
            rows /= 2;
        }
        rows
    }

    /// Removes the first `count` rows and returns them.
    pub(crate) fn take_front(&mut self, count: usize) -> Rows {
        let front = self.0.slice(0, count);
        self.0 = self.0.slice(count, self.len() - count);
        Rows(front)
    }

    pub fn filter(&self, keep: &[bool]) -> Rows {
        match keep.iter().map(|&keep| usize::from(keep)).sum() {
            0 => return Rows(self.0.slice(0, 0)),
            kept if kept == self.len() => return self.clone(),
            _ => {}
        }
        let predicate = FilterBuilder::new(&BooleanArray::from(keep.to_vec()))
            .optimize()
            .build();
        let columns = self
            .0
            .columns()
            .iter()
            .map(|column| predicate.filter(column).expect("one flag for each row"));
        Rows(Batch::new(columns.collect(), predicate.count()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_of_narrow_columns_is_measured_as_a_link_measures_it() {
        let flags: ArrayRef = Arc::new(BooleanArray::from(vec![true; BATCH_ROWS]));
        let mut rows = Rows::new(vec![flags; 400], vec![Origin::default(); BATCH_ROWS]);
        let batch = rows.take_front(rows.batch_len()).batch(400);
        assert!((BATCH_BYTES / 2..=BATCH_BYTES).contains(&decoded_size(&batch)));
    }
}
