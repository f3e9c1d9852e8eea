//! Reading and building the few kinds of Arrow array that hold our types.
//!
//! Batches are checked against their schema where they enter the engine, so an array of the wrong
//! kind here is a bug.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{
    Array, ArrayRef, BooleanArray, Decimal128Array, Float64Array, Int64Array,
    TimestampMicrosecondArray,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer};

use crate::{OperatorError, Type};

/// A fixed-width value: `i64` for integers and times, `f64` for doubles, `i128` for decimals.
pub(crate) trait Native: ArrowNativeType {
    /// Every slot of `array`. Those of NULLs hold anything.
    fn values(array: &ArrayRef) -> &[Self];

    fn array(ty: Type, values: Vec<Self>, nulls: Option<NullBuffer>) -> ArrayRef;
}

impl Native for i64 {
    fn values(array: &ArrayRef) -> &[i64] {
        match array.as_primitive_opt::<Int64Type>() {
            Some(integers) => integers.values(),
            None => array.as_primitive::<TimestampMicrosecondType>().values(),
        }
    }

    fn array(ty: Type, values: Vec<i64>, nulls: Option<NullBuffer>) -> ArrayRef {
        match ty {
            Type::Integer { .. } => Arc::new(Int64Array::new(values.into(), nulls)),
            _ => Arc::new(TimestampMicrosecondArray::new(values.into(), nulls)),
        }
    }
}

impl Native for f64 {
    fn values(array: &ArrayRef) -> &[f64] {
        array.as_primitive::<Float64Type>().values()
    }

    fn array(_: Type, values: Vec<f64>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(Float64Array::new(values.into(), nulls))
    }
}

impl Native for i128 {
    fn values(array: &ArrayRef) -> &[i128] {
        array.as_primitive::<Decimal128Type>().values()
    }

    fn array(ty: Type, values: Vec<i128>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(ty.arrow()))
    }
}

pub(crate) fn booleans(values: BooleanBuffer, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(BooleanArray::new(values, nulls))
}

/// An array with the bytes that `write` makes of each of `items`.
pub(crate) fn binaries<T>(items: &[T], write: impl Fn(&mut Vec<u8>, &T)) -> ArrayRef {
    let (mut built, mut bytes) = (BinaryBuilder::new(), Vec::new());
    for item in items {
        bytes.clear();
        write(&mut bytes, item);
        built.append_value(&bytes);
    }
    Arc::new(built.finish())
}

/// The rows that are NULL in any of `arrays`.
pub(crate) fn nulls_of(arrays: &[ArrayRef]) -> Option<NullBuffer> {
    arrays.iter().fold(None, |nulls, array| {
        NullBuffer::union(nulls.as_ref(), array.nulls())
    })
}

/// The rows that are not NULL.
pub(crate) fn valid(array: &ArrayRef) -> BooleanBuffer {
    match array.nulls() {
        Some(nulls) => nulls.inner().clone(),
        None => BooleanBuffer::new_set(array.len()),
    }
}

/// The rows of a Boolean array that hold `value`, so not the NULLs.
pub(crate) fn rows_that_are(value: bool, array: &ArrayRef) -> BooleanBuffer {
    let bits = array.as_boolean().values();
    let matching = if value { bits.clone() } else { !bits };
    match array.nulls() {
        Some(nulls) => &matching & nulls.inner(),
        None => matching,
    }
}

/// `None` if every row is valid, which keeps later kernels on their fast paths.
pub(crate) fn nulls_unless(valid: impl Into<NullBuffer>) -> Option<NullBuffer> {
    Some(valid.into()).filter(|nulls| nulls.null_count() > 0)
}

/// Calls `visit` with each row that is not NULL.
#[inline(always)]
pub(crate) fn for_each_valid(array: &ArrayRef, mut visit: impl FnMut(usize)) {
    // With one call of `visit` it is inlined.
    let (mut rows, mut valid) = (0..array.len(), None);
    if let Some(nulls) = array.nulls() {
        (rows, valid) = (0..0, Some(nulls.valid_slices()));
    }
    loop {
        for row in rows {
            visit(row);
        }
        let Some((start, end)) = valid.as_mut().and_then(Iterator::next) else {
            return;
        };
        rows = start..end;
    }
}

/// An array of `values` that is NULL where `nulls` says so and where a value is `None`.
pub(crate) fn collect<T: Native>(
    ty: Type,
    values: impl ExactSizeIterator<Item = Option<T>>,
    nulls: Option<&NullBuffer>,
) -> ArrayRef {
    let rows = values.len();
    // Empty until the first `None`, so the usual case pays for no bitmap.
    let mut present = Vec::new();
    let values = values.enumerate().map(|(row, value)| {
        value.unwrap_or_else(|| {
            present.resize(rows, true);
            present[row] = false;
            T::default()
        })
    });
    let values = values.collect();
    let missing = nulls_unless(present);
    T::array(ty, values, NullBuffer::union(nulls, missing.as_ref()))
}

/// Applies `f` to each value. `None` becomes NULL.
pub(crate) fn map<A: Native, T: Native>(
    array: &ArrayRef,
    ty: Type,
    f: impl Fn(A) -> Option<T>,
) -> ArrayRef {
    collect(
        ty,
        A::values(array).iter().map(|&value| f(value)),
        array.nulls(),
    )
}

/// Applies `f` to each row of two arrays. `None` becomes NULL.
pub(crate) fn map_pairs<A: Native, B: Native, T: Native>(
    arrays: &[ArrayRef],
    ty: Type,
    f: impl Fn(A, B) -> Option<T>,
) -> ArrayRef {
    let (left, right) = (&arrays[0], &arrays[1]);
    let nulls = nulls_of(&arrays[..2]);
    let pairs = A::values(left).iter().zip(B::values(right));
    collect(ty, pairs.map(|(&a, &b)| f(a, b)), nulls.as_ref())
}

/// The bytes of text in `array`, or 0 if it is of another type.
pub(crate) fn text_bytes(array: &ArrayRef) -> usize {
    array.as_string_opt::<i32>().map_or(0, |text| {
        let offsets = text.value_offsets();
        (offsets[text.len()] - offsets[0]) as usize
    })
}

/// The most text that one array holds.
pub(crate) const MAX_TEXT_BYTES: usize = i32::MAX as usize;

/// The most text that an operator makes of several rows at once. It is more than a batch from an
/// edge holds, so only what enlarges text has to work in pieces.
pub(crate) const MAX_PIECE_BYTES: usize = 32 << 20;

/// Refuses `bytes` of text if they are too many for one piece and `rows` can be split.
pub(crate) fn check_piece(bytes: usize, rows: usize) -> Result<(), OperatorError> {
    if bytes > MAX_PIECE_BYTES && rows > 1 {
        return Err(OperatorError::BatchTooLarge);
    }
    Ok(())
}
