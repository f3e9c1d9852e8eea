//! From Parquet's many array types to our few.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType, new_null_array};
use arrow_schema::{DataType, TimeUnit};
use fogline_operators::{DAY, Type, Zone};

use crate::connectors::format::values::{TIMESTAMPS, fits, in_zone};

pub fn is_supported(ty: &DataType) -> bool {
    use DataType::*;
    ty.is_integer()
        || matches!(
            ty,
            Null | Boolean
                | Float32
                | Float64
                | Decimal128(..)
                | Utf8
                | Binary
                | Date32
                | Timestamp(..)
        )
}

/// The same values in an array of some [`Type`]. The array's own type must be supported.
pub fn widen(array: &ArrayRef, zone: Zone) -> ArrayRef {
    type Micros = TimestampMicrosecondType;
    match array.data_type() {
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
        DataType::Float32 => map::<Float32Type, Float64Type>(array, f64::from),
        DataType::Date32 => {
            map::<Date32Type, Micros>(array, |days| i64::from(days).saturating_mul(DAY))
        }
        DataType::Timestamp(unit, offset) => {
            let local = |micros| {
                if offset.is_some() {
                    in_zone(micros, zone)
                } else {
                    micros
                }
            };
            match unit {
                TimeUnit::Second => map::<TimestampSecondType, Micros>(array, |time| {
                    local(time.saturating_mul(1_000_000))
                }),
                TimeUnit::Millisecond => map::<TimestampMillisecondType, Micros>(array, |time| {
                    local(time.saturating_mul(1_000))
                }),
                TimeUnit::Microsecond => map::<Micros, Micros>(array, local),
                TimeUnit::Nanosecond => map::<TimestampNanosecondType, Micros>(array, |time| {
                    local(time.div_euclid(1_000))
                }),
            }
        }
        _ => array.clone(),
    }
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
            unchanged_if(all::<TimestampMicrosecondType>(array, |time| {
                TIMESTAMPS.contains(&time)
            }))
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
    array.as_primitive::<T>().iter().flatten().all(holds)
}
