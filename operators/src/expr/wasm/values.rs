//! Columns as the eight-byte cells that a module reads and writes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, StringArray};

use crate::Type;
use crate::arrays::{Native, collect};
use crate::expr::TypeError;
use crate::expr::calendar::civil;
use crate::expr::cast::fit_integer;

pub fn check_type(ty: Type) -> Result<(), TypeError> {
    match ty {
        Type::Boolean | Type::Integer { .. } | Type::Double | Type::Timestamp | Type::Text => {
            Ok(())
        }
        _ => Err(TypeError::new(format!(
            "a function in WebAssembly cannot take or return {ty}"
        ))
        .help("declare BOOLEAN, an integer, DOUBLE, TIMESTAMP or VARCHAR")),
    }
}

/// The cell of a text: where it starts in the low half, and its length in the high half.
pub fn text_cell(start: usize, length: usize) -> u64 {
    start as u64 | (length as u64) << 32
}

/// `None` if it is not all in `bytes`.
pub fn text_of(cell: u64, bytes: &[u8]) -> Option<&[u8]> {
    bytes
        .get(cell as u32 as usize..)?
        .get(..(cell >> 32) as usize)
}

pub enum Argument<'a> {
    Booleans(&'a BooleanArray),
    Integers(&'a [i64]),
    Doubles(&'a [f64]),
    Texts(&'a StringArray),
}

impl<'a> Argument<'a> {
    pub fn new(array: &'a ArrayRef, ty: Type) -> Self {
        match ty {
            Type::Boolean => Argument::Booleans(array.as_boolean()),
            Type::Double => Argument::Doubles(f64::values(array)),
            Type::Text => Argument::Texts(array.as_string()),
            _ => Argument::Integers(i64::values(array)),
        }
    }

    /// Empty unless it is text.
    pub fn text(&self, row: usize) -> &'a [u8] {
        match self {
            Argument::Texts(texts) => texts.value(row).as_bytes(),
            _ => &[],
        }
    }

    /// `text_start` is where its [`text`](Self::text) is put.
    pub fn cell(&self, row: usize, text_start: usize) -> u64 {
        match self {
            Argument::Booleans(values) => values.value(row).into(),
            Argument::Integers(values) => values[row].cast_unsigned(),
            // The sign and payload of a NaN depend on the processor that made it.
            Argument::Doubles(values) if values[row].is_nan() => f64::NAN.to_bits(),
            Argument::Doubles(values) => values[row].to_bits(),
            Argument::Texts(_) => text_cell(text_start, self.text(row).len()),
        }
    }
}

/// NULL where a cell is no value of `ty`. Those of text point into `texts`.
pub fn to_array(ty: Type, cells: &[Option<u64>], texts: &[u8]) -> ArrayRef {
    let cells = cells.iter().copied();
    let integers = cells.clone().map(|cell| cell.map(u64::cast_signed));
    match ty {
        Type::Boolean => Arc::new(BooleanArray::from_iter(cells.map(|cell| Some(cell? != 0)))),
        Type::Double => collect(ty, cells.map(|cell| cell.map(f64::from_bits)), None),
        Type::Integer { bits } => collect(ty, integers.map(|n| fit_integer(n?, bits)), None),
        Type::Text => Arc::new(StringArray::from_iter(
            cells.map(|cell| str::from_utf8(text_of(cell?, texts)?).ok()),
        )),
        _ => collect(ty, integers.map(|time| civil(time?).and(time)), None),
    }
}
