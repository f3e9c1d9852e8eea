//! The time of arrival for rows of files.
//!
//! A reader gives such rows a placeholder, which they keep through any sort and until their place
//! in the files has been noted. So they have the same order each time that the files are read.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType as Micros;
use fogline_operators::Batch;
use fogline_plan::graph::{ColumnDefault, Table};

use super::rows::Rows;
use super::values::TIMESTAMPS;

/// Later than any time that an input can hold.
pub const UNSTAMPED: i64 = *TIMESTAMPS.end() + 1;

/// Puts `time` in place of each placeholder.
pub fn stamp(rows: Rows, table: &Table, time: i64) -> Rows {
    if rows.is_empty() || table.defaults.is_empty() {
        return rows;
    }
    let column = |(index, column): (usize, &ArrayRef)| -> ArrayRef {
        match (
            table.defaults.get(&index),
            column.as_primitive_opt::<Micros>(),
        ) {
            (Some(ColumnDefault::Now), Some(times)) => {
                Arc::new(times.unary::<_, Micros>(|own| if own == UNSTAMPED { time } else { own }))
            }
            _ => column.clone(),
        }
    };
    let columns = rows.with_origins().columns().iter().enumerate().map(column);
    Rows::from_batch(Batch::new(columns.collect(), rows.len()))
}
