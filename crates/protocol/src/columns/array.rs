//! One column: its type, where its NULLs are, and the values of the other rows.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType,
    validate_decimal_precision_and_scale,
};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, Decimal128Array, Float64Array,
    Int64Array, StringArray, TimestampMicrosecondArray,
};
use arrow_buffer::{ArrowNativeType, BooleanBuffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, TimeUnit};

use super::bits::{Reader, Writer};
use super::integers::{self, History};
use super::limit::Allowance;
use super::{doubles, strings};
use fogline_base::encoding::DecodeError;

const TYPE_BITS: u32 = 3;

/// A type's tag is its index here. DECIMAL, which has parameters, follows them.
const PLAIN_TYPES: [DataType; 6] = [
    DataType::Boolean,
    DataType::Int64,
    DataType::Timestamp(TimeUnit::Microsecond, None),
    DataType::Float64,
    DataType::Utf8,
    DataType::Binary,
];
const DECIMAL: usize = PLAIN_TYPES.len();

pub fn write(out: &mut Writer, array: &dyn Array, history: &mut History) {
    write_type(out, array.data_type());
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    out.flag(nulls.is_some());
    if let Some(nulls) = nulls {
        write_booleans(out, nulls.iter());
    }
    match array.data_type() {
        DataType::Boolean => write_booleans(out, array.as_boolean().iter().flatten()),
        DataType::Int64 => history.write(out, present::<Int64Type>(array)),
        DataType::Timestamp(..) => history.write(out, present::<TimestampMicrosecondType>(array)),
        DataType::Float64 => doubles::write(out, &present::<Float64Type>(array), history),
        DataType::Utf8 => {
            let values = array.as_string::<i32>().iter().flatten().map(str::as_bytes);
            strings::write(out, &values.collect::<Vec<_>>());
        }
        DataType::Binary => {
            let values = array.as_binary::<i32>().iter().flatten();
            strings::write(out, &values.collect::<Vec<_>>());
        }
        _ => write_decimals(out, &present::<Decimal128Type>(array), history),
    }
}

pub fn read(
    input: &mut Reader,
    rows: usize,
    history: &mut History,
    allowance: &mut Allowance,
) -> Result<ArrayRef, DecodeError> {
    let ty = read_type(input)?;
    allowance.take_column(&ty, rows)?;
    let validity = input
        .flag()
        .then(|| read_booleans(input, rows))
        .transpose()?;
    let nulls = validity.map(|valid| NullBuffer::new(booleans(&valid)));
    let count = rows - nulls.as_ref().map_or(0, NullBuffer::null_count);
    Ok(match ty {
        DataType::Boolean => {
            let values = with_gaps(read_booleans(input, count)?, &nulls);
            Arc::new(BooleanArray::new(booleans(&values), nulls))
        }
        DataType::Int64 => Arc::new(Int64Array::new(
            with_gaps(history.read(input, count)?, &nulls),
            nulls,
        )),
        DataType::Timestamp(..) => {
            let values = with_gaps(history.read(input, count)?, &nulls);
            Arc::new(TimestampMicrosecondArray::new(values, nulls))
        }
        DataType::Float64 => {
            let values = with_gaps(doubles::read(input, count, history)?, &nulls);
            Arc::new(Float64Array::new(values, nulls))
        }
        DataType::Utf8 | DataType::Binary => {
            let (lengths, contents) = strings::read(input, count, allowance)?;
            let lengths = with_gaps(lengths, &nulls);
            let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|&length| length as usize));
            if ty == DataType::Binary {
                return Ok(Arc::new(BinaryArray::new(offsets, contents, nulls)));
            }
            let text = StringArray::try_new(offsets, contents, nulls);
            Arc::new(text.map_err(|_| DecodeError::malformed("text is not UTF-8"))?)
        }
        _ => {
            let values = with_gaps(read_decimals(input, count, history)?, &nulls);
            Arc::new(Decimal128Array::new(values, nulls).with_data_type(ty))
        }
    })
}

fn write_type(out: &mut Writer, ty: &DataType) {
    if let DataType::Decimal128(precision, scale) = *ty {
        out.bits(DECIMAL as u64, TYPE_BITS);
        out.bits(precision.into(), 6);
        out.bits(scale as u64, 6);
    } else {
        let tag = PLAIN_TYPES.iter().position(|plain| plain == ty);
        out.bits(tag.expect("every array is of a SQL type") as u64, TYPE_BITS);
    }
}

fn read_type(input: &mut Reader) -> Result<DataType, DecodeError> {
    let ty = match input.bits(TYPE_BITS) as usize {
        DECIMAL => {
            let (precision, scale) = (input.bits(6) as u8, input.bits(6) as i8);
            let valid = validate_decimal_precision_and_scale::<Decimal128Type>(precision, scale);
            valid.ok().map(|()| DataType::Decimal128(precision, scale))
        }
        tag => PLAIN_TYPES.get(tag).cloned(),
    };
    input.check()?;
    ty.ok_or_else(|| DecodeError::malformed("unknown column type"))
}

/// The values that are not NULL. Whatever lies under a NULL never reaches the output.
fn present<T: ArrowPrimitiveType>(array: &dyn Array) -> ScalarBuffer<T::Native> {
    let array = array.as_primitive::<T>();
    match array.null_count() {
        0 => array.values().clone(),
        _ => array.iter().flatten().collect(),
    }
}

/// Undoes [`present`], leaving zeros under the NULLs.
fn with_gaps<T: ArrowNativeType>(
    values: impl Into<ScalarBuffer<T>>,
    nulls: &Option<NullBuffer>,
) -> ScalarBuffer<T> {
    let values = values.into();
    let Some(nulls) = nulls else { return values };
    let mut all = vec![T::default(); nulls.len()];
    for (row, &value) in nulls.valid_indices().zip(values.iter()) {
        all[row] = value;
    }
    all.into()
}

fn write_booleans(out: &mut Writer, values: impl Iterator<Item = bool>) {
    integers::write(out, &values.map(i64::from).collect::<Vec<_>>());
}

fn read_booleans(input: &mut Reader, count: usize) -> Result<Vec<i64>, DecodeError> {
    let values = integers::read(input, count)?;
    match values.iter().all(|value| matches!(value, 0 | 1)) {
        true => Ok(values),
        false => Err(DecodeError::malformed("a boolean is neither 0 nor 1")),
    }
}

fn booleans(values: &[i64]) -> BooleanBuffer {
    BooleanBuffer::collect_bool(values.len(), |row| values[row] == 1)
}

/// The low half is signed, so that the high half is 0 for every value that fits 64 bits.
fn write_decimals(out: &mut Writer, values: &[i128], history: &mut History) {
    let high = |&value: &i128| (value.wrapping_sub((value as i64).into()) >> 64) as i64;
    history.write(out, values.iter().map(|&value| value as i64).collect());
    integers::write(out, &values.iter().map(high).collect::<Vec<_>>());
}

fn read_decimals(
    input: &mut Reader,
    count: usize,
    history: &mut History,
) -> Result<Vec<i128>, DecodeError> {
    let (lows, highs) = (history.read(input, count)?, integers::read(input, count)?);
    let join = |(&low, high): (&i64, i64)| (i128::from(high) << 64).wrapping_add(low.into());
    Ok(lows.iter().zip(highs).map(join).collect())
}
