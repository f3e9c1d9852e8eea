//! Column types and the Arrow arrays that hold them.

use std::fmt;

use arrow_schema::{DataType, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Batch, Nested};

/// The SQL type of a column. Several types share one kind of array, which keeps kernels few.
///
/// Stored queues number the variants, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Type {
    Boolean,
    /// A signed integer of 8, 16, 32 or 64 bits, always held in 64.
    Integer {
        bits: u8,
    },
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Text,
    /// Held as the timestamp of its midnight.
    Date,
    /// Microseconds since 1970, with no time zone.
    Timestamp,
    /// Aggregate state that does not fit plain columns.
    Bytes,
    /// Text that is valid JSON.
    Json,
    /// A list or a struct, held as JSON text. In a query's results it becomes `Json`.
    Nested(Nested),
}

impl Type {
    pub const INT: Type = Type::Integer { bits: 32 };
    pub const BIGINT: Type = Type::Integer { bits: 64 };
    /// The most digits that a decimal holds.
    pub const MAX_PRECISION: u8 = 38;

    /// The widest decimal with `scale` digits after the point.
    pub const fn widest_decimal(scale: u8) -> Type {
        Type::Decimal {
            precision: Type::MAX_PRECISION,
            scale,
        }
    }

    pub fn is_numeric(self) -> bool {
        matches!(
            self,
            Type::Integer { .. } | Type::Double | Type::Decimal { .. }
        )
    }

    /// The precision and scale of the smallest decimal that holds every value of an exact type.
    pub(crate) fn digits(self) -> Option<(u8, u8)> {
        match self {
            Type::Integer { bits } => Some(((1u64 << (bits - 1)).ilog10() as u8 + 1, 0)),
            Type::Decimal { precision, scale } => Some((precision, scale)),
            _ => None,
        }
    }

    /// The Arrow type of every array of this type.
    pub fn arrow(self) -> DataType {
        match self {
            Type::Boolean => DataType::Boolean,
            Type::Integer { .. } => DataType::Int64,
            Type::Double => DataType::Float64,
            Type::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
            Type::Text | Type::Json | Type::Nested(_) => DataType::Utf8,
            Type::Date | Type::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Type::Bytes => DataType::Binary,
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Type::Boolean => "BOOLEAN",
            Type::Integer { bits: 8 } => "TINYINT",
            Type::Integer { bits: 16 } => "SMALLINT",
            Type::Integer { bits: 32 } => "INT",
            Type::Integer { .. } => "BIGINT",
            Type::Double => "DOUBLE",
            Type::Decimal { precision, scale } => {
                return write!(f, "DECIMAL({precision}, {scale})");
            }
            Type::Text => "VARCHAR",
            Type::Date => "DATE",
            Type::Timestamp => "TIMESTAMP",
            Type::Bytes => "BLOB",
            Type::Json => "JSON",
            Type::Nested(nested) => nested.name(),
        })
    }
}

/// A named column. Any column may hold NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub ty: Type,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Column {
            name: name.into(),
            ty,
        }
    }
}

/// The columns of a table or of an operator's output.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Schema {
    pub columns: Vec<Column>,
}

impl Schema {
    pub fn new(columns: Vec<Column>) -> Self {
        Schema { columns }
    }

    pub fn types(&self) -> Vec<Type> {
        self.columns.iter().map(|column| column.ty).collect()
    }

    /// Whether `batch` has exactly these columns' arrays.
    pub fn describes(&self, batch: &Batch) -> bool {
        let expected = self.columns.iter().map(|column| column.ty.arrow());
        expected.eq(batch
            .columns()
            .iter()
            .map(|array| array.data_type().clone()))
    }
}
