//! Batches as bytes, without loss, for the wire, the spool and checkpoints.
//!
//! The layout is frozen (see `docs/formats.md`) and takes its version from the message or file
//! around it. Which methods the encoder picks is not part of it, and may improve.

mod array;
mod bits;
mod dictionary;
mod divisor;
mod doubles;
mod integers;
mod limit;
mod sample;
mod scaled;
mod strings;
#[cfg(test)]
mod tests;

use fogline_operators::{Batch, Schema};

use bits::{Reader, Writer};
use integers::History;
use limit::Allowance;
pub use limit::{MAX_BATCH_BYTES, MAX_STATE_BYTES, decoded_size, split};

use fogline_base::encoding::DecodeError;

/// Takes a batch of any size. [`split`] one that may be over its reader's limit.
pub fn encode(batch: &Batch) -> Vec<u8> {
    encode_after(batch, History::default())
}

/// As [`encode`], but it looks for no pattern in numbers. For bytes that stay on this machine.
pub fn encode_quickly(batch: &Batch) -> Vec<u8> {
    encode_after(batch, History::fixed_width())
}

fn encode_after(batch: &Batch, mut history: History) -> Vec<u8> {
    let mut out = Writer::default();
    out.number(batch.rows() as u64);
    out.number(batch.columns().len() as u64);
    for column in batch.columns() {
        array::write(&mut out, column, &mut history);
    }
    out.finish()
}

/// Decodes a batch of `schema`, within [`MAX_BATCH_BYTES`].
pub fn decode(bytes: &[u8], schema: &Schema) -> Result<Batch, DecodeError> {
    let batch = decode_within(bytes, MAX_BATCH_BYTES)?;
    match schema.describes(&batch) {
        true => Ok(batch),
        false => Err(DecodeError::malformed(
            "a batch has other columns than its schema",
        )),
    }
}

/// Decodes a batch of a node's own state, within [`MAX_STATE_BYTES`].
pub fn decode_any(bytes: &[u8]) -> Result<Batch, DecodeError> {
    decode_within(bytes, MAX_STATE_BYTES)
}

/// Decodes a batch of any schema, and refuses it before allocating if its [`decoded_size`] would
/// pass `limit`.
pub fn decode_within(bytes: &[u8], limit: usize) -> Result<Batch, DecodeError> {
    let mut input = Reader::new(bytes);
    let mut allowance = Allowance::new(limit);
    let rows = allowance.take_rows(input.number()?)?;
    let mut history = History::default();
    let columns = (0..input.number()?)
        .map(|_| array::read(&mut input, rows, &mut history, &mut allowance))
        .collect::<Result<_, _>>()?;
    input.finish()?;
    Ok(Batch::new(columns, rows))
}

/// The number of rows in an encoded batch, without decoding it.
pub fn rows(bytes: &[u8]) -> Result<u64, DecodeError> {
    Reader::new(bytes).number()
}
