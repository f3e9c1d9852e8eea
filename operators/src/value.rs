//! Single values, for state that is kept a value at a time and not in columns.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringArray};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use crate::Type;
use crate::arrays::{Native, collect};
use crate::expr::SqlOrd;

/// A double in SQL's total order.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Double(pub f64);

impl Ord for Double {
    fn cmp(&self, other: &Double) -> Ordering {
        self.0.sql_cmp(other.0)
    }
}

impl PartialOrd for Double {
    fn partial_cmp(&self, other: &Double) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Double {
    fn eq(&self, other: &Double) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Double {}

/// Anything but NULL. Only values of one column are ever compared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Value {
    /// A Boolean, an integer, a time or a decimal's units.
    Exact(i128),
    Double(Double),
    Text(Box<str>),
}

impl Value {
    pub(crate) fn double(value: f64) -> Value {
        Value::Double(Double(value))
    }

    pub(crate) fn at(array: &ArrayRef, row: usize) -> Option<Value> {
        NullableValues::of(array).value(row)
    }

    /// The one value that stands for all that equal this one.
    pub(crate) fn canonical(self) -> Value {
        self.as_double()
            .map_or(self, |value| Value::double(value.canonical()))
    }

    pub(crate) fn as_exact(&self) -> Option<i128> {
        match self {
            Value::Exact(value) => Some(*value),
            _ => None,
        }
    }

    pub(crate) fn as_double(&self) -> Option<f64> {
        match self {
            Value::Double(value) => Some(value.0),
            _ => None,
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The memory that it takes beyond its own size.
    pub(crate) fn heap_bytes(&self) -> usize {
        self.as_text().map_or(0, str::len)
    }

    /// An array of `ty`, which is NULL where a value is missing or of another type.
    pub(crate) fn array<'a>(
        ty: Type,
        values: impl ExactSizeIterator<Item = Option<&'a Value>>,
    ) -> ArrayRef {
        match ty.held() {
            Type::Boolean => Arc::new(BooleanArray::from_iter(
                values.map(|value| Some(value?.as_exact()? != 0)),
            )),
            Type::Double => collect(ty, values.map(|value| value?.as_double()), None),
            Type::Decimal { .. } => collect(ty, values.map(|value| value?.as_exact()), None),
            Type::Text => Arc::new(StringArray::from_iter(values.map(|value| value?.as_text()))),
            _ => collect(
                ty,
                values.map(|value| i64::try_from(value?.as_exact()?).ok()),
                None,
            ),
        }
    }
}

/// A [`Value`] that borrows its text.
#[derive(Clone, Copy)]
pub(crate) enum ValueRef<'a> {
    Exact(i128),
    Double(f64),
    Text(&'a str),
}

impl<'a> ValueRef<'a> {
    /// A whole number that compares as the value does in SQL, or else the text that it is.
    #[inline]
    pub(crate) fn ordinal(self) -> Result<i128, &'a str> {
        match self {
            ValueRef::Exact(value) => Ok(value),
            ValueRef::Double(value) => Ok(flip_negative(value.canonical().to_bits() as i64).into()),
            ValueRef::Text(text) => Err(text),
        }
    }

    pub(crate) fn of_ordinal(ordinal: i128, ty: Type) -> Self {
        match ty {
            Type::Double => ValueRef::Double(f64::from_bits(flip_negative(ordinal as i64) as u64)),
            _ => ValueRef::Exact(ordinal),
        }
    }
}

/// The bits of a negative double grow as it falls. Flipping them twice gives them back.
fn flip_negative(bits: i64) -> i64 {
    if bits < 0 { bits ^ i64::MAX } else { bits }
}

impl From<ValueRef<'_>> for Value {
    #[inline]
    fn from(value: ValueRef) -> Value {
        match value {
            ValueRef::Exact(value) => Value::Exact(value),
            ValueRef::Double(value) => Value::double(value),
            ValueRef::Text(text) => Value::Text(text.into()),
        }
    }
}

/// An array whose kind has been looked up once for all its rows.
pub(crate) enum Values<'a> {
    Booleans(&'a BooleanArray),
    Integers(&'a [i64]),
    Decimals(&'a [i128]),
    Doubles(&'a [f64]),
    Texts(&'a StringArray),
}

impl<'a> Values<'a> {
    pub(crate) fn of(array: &'a ArrayRef) -> Self {
        match array.data_type() {
            DataType::Boolean => Values::Booleans(array.as_boolean()),
            DataType::Float64 => Values::Doubles(f64::values(array)),
            DataType::Decimal128(..) => Values::Decimals(i128::values(array)),
            DataType::Utf8 => Values::Texts(array.as_string()),
            _ => Values::Integers(i64::values(array)),
        }
    }

    /// It is anything where the array is NULL.
    #[inline]
    pub(crate) fn get(&self, row: usize) -> ValueRef<'a> {
        match *self {
            Values::Booleans(values) => ValueRef::Exact(values.value(row).into()),
            Values::Integers(values) => ValueRef::Exact(values[row].into()),
            Values::Decimals(values) => ValueRef::Exact(values[row]),
            Values::Doubles(values) => ValueRef::Double(values[row]),
            Values::Texts(values) => ValueRef::Text(values.value(row)),
        }
    }
}

/// [`Values`] with their NULLs.
pub(crate) struct NullableValues<'a> {
    pub values: Values<'a>,
    nulls: Option<&'a NullBuffer>,
}

impl<'a> NullableValues<'a> {
    pub(crate) fn of(array: &'a ArrayRef) -> Self {
        NullableValues {
            values: Values::of(array),
            nulls: array.nulls(),
        }
    }

    pub(crate) fn all(arrays: &'a [ArrayRef]) -> Vec<Self> {
        arrays.iter().map(NullableValues::of).collect()
    }

    #[inline]
    pub(crate) fn is_null(&self, row: usize) -> bool {
        self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub(crate) fn value(&self, row: usize) -> Option<Value> {
        (!self.is_null(row)).then(|| self.values.get(row).into())
    }
}
