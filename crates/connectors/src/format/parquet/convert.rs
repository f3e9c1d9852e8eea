//! From Parquet's many array types to our few.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, BinaryArray, PrimitiveArray, StringArray, new_null_array,
};
use arrow_schema::{DataType, TimeUnit};
use fogline_operators::{DAY, Type, Zone};

use crate::format::values::{Cells, TIMESTAMPS, fits, in_zone};

type Micros = TimestampMicrosecondType;

const JULIAN_DAY_OF_EPOCH: i128 = 2_440_588;

/// What a file says of a column that the type of its arrays does not.
#[derive(Clone)]
pub enum Annotation {
    None,
    /// The instants of Spark, Hive and Impala.
    Int96,
    Uuid,
    /// Integers that stand for an Arrow type which Parquet lacks, such as a timestamp in seconds.
    Temporal(DataType),
}

impl Annotation {
    /// What the values in an array of the type `stored` are.
    pub fn meaning<'a>(&'a self, stored: &'a DataType) -> &'a DataType {
        match (self, stored) {
            (Annotation::Temporal(ty), DataType::Int32 | DataType::Int64) => ty,
            _ => stored,
        }
    }

    /// The text of values that have been `widened` from the type `stored`.
    pub fn cells(&self, stored: &DataType, widened: &ArrayRef) -> Cells {
        match self.meaning(stored) {
            DataType::Date32 | DataType::Date64 => Cells::new(widened, Type::Date),
            _ => Cells::untyped(widened),
        }
    }
}

pub(crate) fn is_supported(ty: &DataType) -> bool {
    !ty.is_nested() && !matches!(ty, DataType::Interval(_))
}

/// The same values in an array of some [`Type`], or as text where we have no such type. The array's
/// own type must be supported. A time that overflows stays out of range.
pub fn widen(array: &ArrayRef, annotation: &Annotation, zone: Zone) -> ArrayRef {
    match annotation.meaning(array.data_type()) {
        DataType::Null => new_null_array(&DataType::Int64, array.len()),
        DataType::Int8 => map::<Int8Type, Int64Type>(array, i64::from),
        DataType::Int16 => map::<Int16Type, Int64Type>(array, i64::from),
        DataType::Int32 => map::<Int32Type, Int64Type>(array, i64::from),
        DataType::UInt8 => map::<UInt8Type, Int64Type>(array, i64::from),
        DataType::UInt16 => map::<UInt16Type, Int64Type>(array, i64::from),
        DataType::UInt32 => map::<UInt32Type, Int64Type>(array, i64::from),
        DataType::UInt64 => {
            let wide = array
                .as_primitive::<UInt64Type>()
                .unary::<_, Decimal128Type>(i128::from);
            Arc::new(wide.with_data_type(DataType::Decimal128(20, 0)))
        }
        DataType::Float16 => map::<Float16Type, Float64Type>(array, f64::from),
        DataType::Float32 => map::<Float32Type, Float64Type>(array, f64::from),
        &DataType::Decimal256(_, scale) => {
            let decimals = array.as_primitive::<Decimal256Type>().iter();
            texts(decimals, |value| {
                Decimal256Type::format_decimal(value, u8::MAX, scale)
            })
        }
        DataType::Date32 => {
            map::<Date32Type, Micros>(array, |days| i64::from(days).saturating_mul(DAY))
        }
        DataType::Date64 => timestamps(array, TimeUnit::Millisecond, None),
        DataType::Timestamp(unit, offset) => {
            timestamps(array, *unit, offset.as_ref().map(|_| zone))
        }
        &(DataType::Time32(unit) | DataType::Time64(unit)) => {
            texts(ticks(array).iter(), |time| time_of_day(time, unit))
        }
        DataType::FixedSizeBinary(_) => {
            let values = array.as_fixed_size_binary();
            match annotation {
                Annotation::Int96 => {
                    let local = |bytes| Some(in_zone(int96(bytes?)?, zone));
                    let times = values.iter().map(local);
                    Arc::new(times.collect::<PrimitiveArray<Micros>>())
                }
                Annotation::Uuid => texts(values.iter(), uuid),
                _ => Arc::new(values.iter().collect::<BinaryArray>()),
            }
        }
        _ => array.clone(),
    }
}

/// The integers in an array of times, whatever their unit.
fn ticks(array: &ArrayRef) -> PrimitiveArray<Int64Type> {
    fn of<T: ArrowPrimitiveType<Native = i64>>(array: &ArrayRef) -> PrimitiveArray<Int64Type> {
        array.as_primitive::<T>().reinterpret_cast()
    }
    use {DataType::*, TimeUnit::*};
    match array.data_type() {
        Int32 => array.as_primitive::<Int32Type>().unary(i64::from),
        Time32(_) => (array.as_primitive::<Time32MillisecondType>()).unary(i64::from),
        Time64(Microsecond) => of::<Time64MicrosecondType>(array),
        Time64(_) => of::<Time64NanosecondType>(array),
        Timestamp(Millisecond, _) => of::<TimestampMillisecondType>(array),
        Timestamp(Microsecond, _) => of::<Micros>(array),
        Timestamp(Nanosecond, _) => of::<TimestampNanosecondType>(array),
        _ => of::<Int64Type>(array),
    }
}

/// With a `zone`, the values are instants.
fn timestamps(array: &ArrayRef, unit: TimeUnit, zone: Option<Zone>) -> ArrayRef {
    let zone = zone.filter(|&zone| zone != Zone::default());
    if unit == TimeUnit::Microsecond && zone.is_none() {
        return Arc::new(ticks(array).reinterpret_cast::<Micros>());
    }
    Arc::new(ticks(array).unary::<_, Micros>(|time| {
        let micros = match unit {
            TimeUnit::Second => time.saturating_mul(1_000_000),
            TimeUnit::Millisecond => time.saturating_mul(1_000),
            TimeUnit::Microsecond => time,
            TimeUnit::Nanosecond => time.div_euclid(1_000),
        };
        zone.map_or(micros, |zone| in_zone(micros, zone))
    }))
}

/// The nanoseconds of a day, and then its Julian number.
fn int96(bytes: &[u8]) -> Option<i64> {
    let nanos = i64::from_le_bytes(*bytes.first_chunk()?);
    let days = i128::from(i32::from_le_bytes(*bytes.last_chunk()?)) - JULIAN_DAY_OF_EPOCH;
    let micros = days * i128::from(DAY) + i128::from(nanos.div_euclid(1_000));
    Some(micros.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

/// Not by a clock's type, which would have no `24:00:00`.
fn time_of_day(ticks: i64, unit: TimeUnit) -> String {
    let digits = match unit {
        TimeUnit::Second => 0,
        TimeUnit::Millisecond => 3,
        TimeUnit::Microsecond => 6,
        TimeUnit::Nanosecond => 9,
    };
    let (sign, per_second) = (if ticks < 0 { "-" } else { "" }, 10_u64.pow(digits as u32));
    let (seconds, fraction) = (
        ticks.unsigned_abs() / per_second,
        ticks.unsigned_abs() % per_second,
    );
    let (hour, minute, second) = (seconds / 3600, seconds / 60 % 60, seconds % 60);
    let text = format!("{sign}{hour:02}:{minute:02}:{second:02}.{fraction:0digits$}");
    text.trim_end_matches('0').trim_end_matches('.').into()
}

fn uuid(bytes: &[u8]) -> String {
    let value = (bytes.iter()).fold(0, |value, &byte| value << 8 | u128::from(byte));
    let mut text = format!("{value:032x}");
    for at in [20, 16, 12, 8] {
        text.insert(at, '-');
    }
    text
}

fn texts<T>(values: impl Iterator<Item = Option<T>>, spell: impl Fn(T) -> String) -> ArrayRef {
    Arc::new(
        values
            .map(|value| value.map(&spell))
            .collect::<StringArray>(),
    )
}

/// Whether a widened array has a time outside the years 1 to 9999 in `row`.
pub(crate) fn is_out_of_range(array: &ArrayRef, row: usize) -> bool {
    let times = array.as_primitive_opt::<Micros>();
    times.is_some_and(|times| times.is_valid(row) && !TIMESTAMPS.contains(&times.value(row)))
}

/// A widened array as `ty`, if that is simple and every value fits.
pub fn directly(array: &ArrayRef, ty: Type) -> Option<ArrayRef> {
    let unchanged_if = |fit: bool| fit.then(|| array.clone());
    match (array.data_type(), ty) {
        (DataType::Boolean, Type::Boolean)
        | (DataType::Float64, Type::Double)
        | (DataType::Utf8, Type::Text) => Some(array.clone()),
        (DataType::Int64, Type::Integer { bits }) => {
            unchanged_if(all::<Int64Type>(array, |value| fits(value, bits)))
        }
        (DataType::Int64, Type::Double) => {
            Some(map::<Int64Type, Float64Type>(array, |value| value as f64))
        }
        (DataType::Float64, Type::Integer { bits }) => {
            // Whole, and well inside the range in which the cast saturates.
            let is_whole =
                |value: f64| value as i64 as f64 == value && fits(value as i64, bits.min(53));
            all::<Float64Type>(array, is_whole)
                .then(|| map::<Float64Type, Int64Type>(array, |value| value as i64))
        }
        (DataType::Timestamp(..), Type::Timestamp) => {
            unchanged_if(all::<Micros>(array, |time| TIMESTAMPS.contains(&time)))
        }
        _ => None,
    }
}

fn map<From: ArrowPrimitiveType, To: ArrowPrimitiveType>(
    array: &ArrayRef,
    convert: impl Fn(From::Native) -> To::Native,
) -> ArrayRef {
    Arc::new(array.as_primitive::<From>().unary::<_, To>(convert))
}

fn all<T: ArrowPrimitiveType>(array: &ArrayRef, holds: impl Fn(T::Native) -> bool) -> bool {
    let array = array.as_primitive::<T>();
    // Without an early exit the loop is vectorised. What stands under a NULL mostly passes too.
    (array.values().iter()).fold(true, |all, &value| all & holds(value))
        || array.iter().flatten().all(holds)
}
