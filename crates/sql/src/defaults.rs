//! `DEFAULT` on the columns of an input.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use fogline_operators::expr::to_text;
use fogline_operators::{Batch, Column, Schema, Type};
use sqlparser::ast::{self, ColumnDef, ColumnOption};
use sqlparser::tokenizer::Location;

use super::bind::{Binder, Scope};
use super::error::quoted;
use super::names::same;
use super::relation::Relation;
use super::{Result, SqlError};
use fogline_plan::graph::options::{INFLUX_TIME, INPUT_FORMAT, InputFormat};
use fogline_plan::graph::{ColumnDefault, TableKind};

const NOW: [&str; 4] = [
    "now()",
    "current_timestamp",
    "current_timestamp()",
    "localtimestamp",
];

pub(super) fn of(
    written: &[ColumnDef],
    schema: &Schema,
    kind: TableKind,
    event_time: Option<usize>,
    options: &BTreeMap<String, String>,
) -> Result<BTreeMap<usize, ColumnDefault>> {
    let is_influx = INPUT_FORMAT.read(options) == Some(InputFormat::Influx);
    let (mut defaults, mut scope) = (BTreeMap::new(), Scope::default());
    for (index, (written, column)) in written.iter().zip(&schema.columns).enumerate() {
        let (name, at) = (&column.name, written.name.span.start);
        let mut values = written.options.iter().filter_map(|def| match &def.option {
            ColumnOption::Default(value) => Some(value),
            _ => None,
        });
        // Line protocol says that a point without a timestamp has the receiver's.
        let is_point_time = is_influx && same(name, INFLUX_TIME) && column.ty == Type::Timestamp;
        let default = match values.next() {
            Some(value) if NOW.iter().any(|now| same(now, &value.to_string())) => {
                ColumnDefault::Now
            }
            Some(value) => constant(value, column, at, &mut scope)?,
            None if is_point_time && kind == TableKind::Stream => ColumnDefault::Now,
            None => continue,
        };
        let mistake = match default {
            _ if values.next().is_some() => format!("the column `{name}` has two defaults"),
            ColumnDefault::Now if column.ty != Type::Timestamp => {
                format!(
                    "`DEFAULT now()` needs a TIMESTAMP, and `{name}` is {}",
                    column.ty
                )
            }
            ColumnDefault::Now if kind == TableKind::Lookup => {
                "a lookup table's rows do not arrive, so it cannot have `DEFAULT now()`".into()
            }
            ColumnDefault::Null if event_time == Some(index) => {
                format!("the event time `{name}` cannot be NULL; write `DEFAULT now()`")
            }
            _ => {
                defaults.insert(index, default);
                continue;
            }
        };
        return Err(SqlError::new(mistake, at));
    }
    Ok(defaults)
}

fn constant(
    value: &ast::Expr,
    column: &Column,
    at: Location,
    scope: &mut Scope,
) -> Result<ColumnDefault> {
    let no_columns = Relation::new(0, Vec::new(), Vec::new());
    let bound = (Binder::new(&no_columns, scope).per_row(value, "DEFAULT")).map_err(|error| {
        error.help("a default is a constant, with text in single quotes, or `now()` alone")
    })?;
    let mut failures = 0;
    let cast = bound.cast(column.ty).ok();
    let array = cast.and_then(|cast| {
        cast.evaluate(&Batch::new(Vec::new(), 1), &mut failures)
            .ok()
    });
    let Some(array) = array.filter(|_| failures == 0) else {
        let Column { name, ty } = column;
        let mistake = format!(
            "the default {} does not fit `{name}`, which is {ty}",
            quoted(value)
        );
        return Err(SqlError::new(mistake, at));
    };
    let text = to_text(&array, column.ty);
    let text = text.as_string::<i32>().iter().flatten().next();
    Ok(text.map_or(ColumnDefault::Null, |text| {
        ColumnDefault::Constant(text.into())
    }))
}
