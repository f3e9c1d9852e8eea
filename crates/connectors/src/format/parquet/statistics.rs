//! What a file's footer proves of a column's values.

use arrow_schema::{DataType, TimeUnit};
use fogline_operators::{DAY, Type};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::statistics::Statistics;

use super::nested::Place;
use crate::format::values::{TIMESTAMPS, fits};

/// Whether every value at `place` is one of the type `ty`.
pub fn always_fits(file: &ParquetMetaData, place: &Place, ty: Type) -> bool {
    let all_bounds = |fit: &dyn Fn(i64) -> bool| {
        file.row_groups().iter().all(|group| {
            match group
                .columns()
                .get(place.leaf)
                .and_then(|own| own.statistics())
            {
                Some(Statistics::Int64(own)) => [own.min_opt(), own.max_opt()]
                    .iter()
                    .all(|bound| bound.is_some_and(|&own| fit(own))),
                _ => false,
            }
        })
    };
    match (&place.ty, ty) {
        (DataType::Utf8, Type::Text)
        | (DataType::Boolean, Type::Boolean)
        | (
            DataType::Float64 | DataType::Float32 | DataType::Int64 | DataType::Int32,
            Type::Double,
        )
        | (DataType::Int32, Type::Integer { bits: 32.. }) => true,
        (DataType::Int64, Type::Integer { bits }) => {
            bits >= 64 || all_bounds(&|bound| fits(bound, bits))
        }
        (DataType::Timestamp(TimeUnit::Nanosecond, _), Type::Timestamp) => true,
        (
            DataType::Timestamp(unit @ (TimeUnit::Millisecond | TimeUnit::Microsecond), _),
            Type::Timestamp,
        ) => {
            let scale = if *unit == TimeUnit::Millisecond {
                1_000
            } else {
                1
            };
            // A time zone moves it by less than a day.
            let inner = TIMESTAMPS.start() + DAY..TIMESTAMPS.end() - DAY;
            all_bounds(&|bound| inner.contains(&bound.saturating_mul(scale)))
        }
        _ => false,
    }
}
