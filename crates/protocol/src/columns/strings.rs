//! Text and bytes: an optional dictionary, the lengths, and the contents end to end.

use std::borrow::Cow;

use arrow_buffer::Buffer;

use super::bits::{Reader, Writer};
use super::dictionary::{self, Dictionary};
use super::integers;
use super::limit::Allowance;
use fogline_base::encoding::DecodeError;

/// On less than this, zstd seldom wins back its header and the time to set it up.
const WORTH_COMPRESSING: usize = 96;
const ZSTD_LEVEL: i32 = 1;

pub fn write(out: &mut Writer, values: &[&[u8]]) {
    let dictionary = Dictionary::build(values);
    out.flag(dictionary.is_some());
    let mut stored = values;
    if let Some(dictionary) = &dictionary {
        out.number(dictionary.entries.len() as u64);
        integers::write(out, &dictionary.ranks);
        stored = &dictionary.entries;
    }
    let lengths: Vec<i64> = stored.iter().map(|value| value.len() as i64).collect();
    integers::write(out, &lengths);

    let contents = stored.concat();
    let compressed = (contents.len() >= WORTH_COMPRESSING)
        .then(|| zstd::bulk::compress(&contents, ZSTD_LEVEL).ok())
        .flatten()
        .filter(|compressed| compressed.len() < contents.len() - contents.len() / 16);
    out.flag(compressed.is_some());
    if let Some(compressed) = &compressed {
        out.number(compressed.len() as u64);
    }
    out.bytes(&compressed.unwrap_or(contents));
}

/// Gives each value's length, and the contents end to end.
pub fn read(
    input: &mut Reader,
    count: usize,
    allowance: &mut Allowance,
) -> Result<(Vec<i64>, Buffer), DecodeError> {
    if !input.flag() {
        let lengths = integers::read(input, count)?;
        let size = allowance.take(integers::total(&lengths))?;
        return Ok((lengths, read_contents(input, size)?.into_owned().into()));
    }
    let entries = input.count(count)?;
    let ranks = integers::read(input, count)?;
    let entry_lengths = integers::read(input, entries)?;
    let stored = read_contents(input, allowance.admit(integers::total(&entry_lengths))?)?;
    let mut rest = &stored[..];
    let entries: Vec<&[u8]> = (entry_lengths.iter())
        .map(|&length| rest.split_off(..length as usize).unwrap_or_default())
        .collect();

    let values = dictionary::look_up(&entries, ranks)?;
    let lengths: Vec<i64> = values.iter().map(|value| value.len() as i64).collect();
    allowance.take(integers::total(&lengths))?;
    Ok((lengths, values.concat().into()))
}

fn read_contents<'a>(input: &mut Reader<'a>, size: usize) -> Result<Cow<'a, [u8]>, DecodeError> {
    if !input.flag() {
        return input.bytes(size).map(Cow::Borrowed);
    }
    let compressed = input.count(size)?;
    // In one call zstd writes straight into the buffer, whatever window the frame asks for.
    zstd::bulk::decompress(input.bytes(compressed)?, size)
        .ok()
        .filter(|contents| contents.len() == size)
        .map(Cow::Owned)
        .ok_or_else(|| DecodeError::malformed("compressed text does not match its lengths"))
}
