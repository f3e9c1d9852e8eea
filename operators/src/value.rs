//! Single values, for state that is kept a value at a time and not in columns.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringArray};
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
        array.is_valid(row).then(|| match array.data_type() {
            DataType::Boolean => Value::Exact(array.as_boolean().value(row).into()),
            DataType::Float64 => Value::double(f64::values(array)[row]),
            DataType::Decimal128(..) => Value::Exact(i128::values(array)[row]),
            DataType::Utf8 => Value::Text(array.as_string::<i32>().value(row).into()),
            _ => Value::Exact(i64::values(array)[row].into()),
        })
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
        match ty {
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
