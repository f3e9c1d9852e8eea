//! What to read from an input, and under which names to look for it.

use fogline_operators::{Column, Schema, Type};

use fogline_base::spelling;
use fogline_plan::graph::options::{
    DATE_ORDER, DECIMAL_COMMA, DELIMITER, EPOCH_UNIT, HEADER, THOUSANDS,
};
use fogline_plan::graph::{Preset, Table};

use super::json::SharedKeyLog;
use super::values::{DateOrder, Notation};
use crate::{InputError, format::tlc};

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Empty without a job.
    pub table: String,
    pub schema: Schema,
    pub event_time: Option<usize>,
    pub tlc: bool,
    pub notation: Notation,
    /// Found from the file unless given.
    pub delimiter: Option<u8>,
    /// The fields of a CSV file are the table's columns, in order.
    pub headerless: bool,
    /// Columns that must be valid, but whose values may then be dropped.
    pub unread: Vec<usize>,
    /// Lets the files that are read with this layout and its clones count as one input.
    pub key_log: SharedKeyLog,
}

impl Layout {
    pub fn of(table: &Table) -> Result<Layout, InputError> {
        let tlc = table.preset == Some(Preset::Tlc);
        let options = &table.options;
        let thousands = THOUSANDS.read(options);
        Ok(Layout {
            table: table.name.clone(),
            schema: table.schema.clone(),
            event_time: table.event_time,
            tlc,
            notation: Notation {
                timezone: table.timezone,
                date_order: (DATE_ORDER.read(options)).or(tlc.then_some(DateOrder::MonthFirst)),
                epoch_unit: EPOCH_UNIT.read(options),
                decimal_comma: (DECIMAL_COMMA.read(options)).or(thousands.map(|mark| mark == b'.')),
                thousands,
            },
            delimiter: DELIMITER.read(options),
            headerless: HEADER.read(options) == Some(false),
            ..Layout::default()
        })
    }

    /// A layout that asks for no column and knows the TLC's habits, for reading without a job.
    pub fn undeclared() -> Layout {
        Layout {
            tlc: true,
            ..Layout::default()
        }
    }

    /// The index of the column `name`, which is added as text unless it is there already.
    pub fn include(&mut self, name: &str) -> usize {
        let columns = &mut self.schema.columns;
        columns
            .iter()
            .position(|column| same_name(&column.name, name))
            .unwrap_or_else(|| {
                columns.push(Column::new(name, Type::Text));
                columns.len() - 1
            })
    }

    /// The names under which an input may hold `column`, best first.
    pub fn spellings<'a>(&self, column: &'a Column) -> impl Iterator<Item = &'a str> + use<'a> {
        let preset: &[&str] = if self.tlc {
            tlc::spellings(&column.name)
        } else {
            &[]
        };
        [column.name.as_str()]
            .into_iter()
            .chain(preset.iter().copied())
    }

    /// Where `column` is among an input's `names`.
    pub fn find(&self, column: &Column, names: &[String]) -> Option<usize> {
        self.spellings(column)
            .find_map(|wanted| position(wanted, names))
    }

    /// Where each column is among the `names` of the file `source`.
    pub fn bind(&self, names: &[String], source: &str) -> Result<Vec<usize>, InputError> {
        let find = |column| {
            self.find(column, names)
                .ok_or_else(|| self.lacks(column, names, source))
        };
        self.schema.columns.iter().map(find).collect()
    }

    /// The error for a `column` that is not among them.
    pub fn lacks(&self, column: &Column, names: &[String], source: &str) -> InputError {
        let wanted = &column.name;
        let added: Vec<_> = tlc::added_names(names).collect();
        let mut known: Vec<_> = names.iter().map(String::as_str).collect();
        let mut message = format!(
            "{source} has no column `{wanted}`; its columns are {}",
            known.join(", ").escape_debug()
        );
        if self.tlc && !added.is_empty() {
            message += &format!("; the tlc preset adds {}", added.join(", "));
            known.extend(&added);
        }
        if added.iter().any(|name| same_name(name, wanted)) {
            message += "\nhelp: declare the table WITH (preset = 'tlc')";
        } else if let Some(nearest) = spelling::nearest(wanted, known) {
            message += &format!("\nhelp: did you mean `{nearest}`?");
        }
        InputError::Usage(message)
    }
}

/// Where `wanted` is among `names`: as it is spelt, or else in another letter case.
pub fn position(wanted: &str, names: &[impl AsRef<str>]) -> Option<usize> {
    let names = || names.iter().map(AsRef::as_ref);
    let exact = names().position(|name| name == wanted);
    exact.or_else(|| names().position(|name| same_name(name, wanted)))
}

fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}
