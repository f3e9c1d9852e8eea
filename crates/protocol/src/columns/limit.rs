//! How large a batch may be once decoded. A few bytes can stand for a great many values.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use fogline_operators::Batch;

use fogline_base::encoding::DecodeError;

/// The limit on a batch from a peer or a spool, as [`decoded_size`] counts.
pub const MAX_BATCH_BYTES: usize = 64 << 20;

/// The limit on a batch of a node's own state. Arrow's text offsets allow no more.
pub const MAX_STATE_BYTES: usize = i32::MAX as usize;

/// Stands for an array's own allocations, and so bounds the number of columns.
const COLUMN_BYTES: usize = 256;

/// Stands for the decoder's working space, and so bounds the number of rows.
const ROW_BYTES: usize = 48;

/// What `batch` counts for against a limit: its arrays, and the space to decode them.
pub fn decoded_size(batch: &Batch) -> usize {
    let column = |array: &ArrayRef| {
        let offsets = match array.data_type() {
            DataType::Utf8 => array.as_string::<i32>().value_offsets(),
            DataType::Binary => array.as_binary::<i32>().value_offsets(),
            _ => &[0],
        };
        let contents = (offsets[offsets.len() - 1] - offsets[0]) as usize;
        COLUMN_BYTES + array.len() * value_bytes(array.data_type()) + contents
    };
    batch.rows() * ROW_BYTES + batch.columns().iter().map(column).sum::<usize>()
}

/// Slices `batch`, in order, into pieces within `limit`. A single row is never split.
pub fn split(batch: &Batch, limit: usize) -> Vec<Batch> {
    if batch.rows() <= 1 || decoded_size(batch) <= limit {
        return vec![batch.clone()];
    }
    let half = batch.rows() / 2;
    let mut pieces = split(&batch.slice(0, half), limit);
    pieces.extend(split(&batch.slice(half, batch.rows() - half), limit));
    pieces
}

fn value_bytes(ty: &DataType) -> usize {
    ty.primitive_width().unwrap_or(8)
}

/// What is left of a limit while a batch is decoded.
pub struct Allowance {
    limit: usize,
    left: usize,
}

impl Allowance {
    pub fn new(limit: usize) -> Self {
        let limit = limit.min(MAX_STATE_BYTES);
        Allowance { limit, left: limit }
    }

    /// Checks that `bytes` would fit. `None` is a size that overflowed.
    pub fn admit(&self, bytes: Option<usize>) -> Result<usize, DecodeError> {
        bytes
            .filter(|&bytes| bytes <= self.left)
            .ok_or(DecodeError::TooLarge {
                limit: self.limit,
                unit: "bytes in a decoded batch",
            })
    }

    pub fn take(&mut self, bytes: Option<usize>) -> Result<usize, DecodeError> {
        self.admit(bytes).inspect(|bytes| self.left -= bytes)
    }

    pub(crate) fn take_rows(&mut self, rows: u64) -> Result<usize, DecodeError> {
        let bytes = usize::try_from(rows)
            .ok()
            .and_then(|rows| rows.checked_mul(ROW_BYTES));
        self.take(bytes).map(|_| rows as usize)
    }

    pub(crate) fn take_column(&mut self, ty: &DataType, rows: usize) -> Result<(), DecodeError> {
        self.take(Some(COLUMN_BYTES + rows * value_bytes(ty)))
            .map(drop)
    }
}
