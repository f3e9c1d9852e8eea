//! What to read from an input, and under which names to look for it.

use std::collections::BTreeMap;

use fogline_operators::{Column, Schema, Type};

use fogline_base::spelling;
use fogline_plan::graph::options::{
    DATE_ORDER, DECIMAL_COMMA, DELIMITER, EPOCH_UNIT, HEADER, INPUT_FORMAT, InputFormat,
    LEADING_COLUMN, THOUSANDS,
};
use fogline_plan::graph::{ColumnDefault, Preset, Table};

use super::json::SharedKeyLog;
use super::values::{DateOrder, Notation};
use crate::{InputError, format::tlc};

pub const TOPIC_COLUMN: &str = "_topic";
pub const PAYLOAD_COLUMN: &str = "_payload";
pub const EDGE_COLUMN: &str = "_edge";

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// Empty without a job.
    pub table: String,
    pub schema: Schema,
    pub event_time: Option<usize>,
    pub defaults: BTreeMap<usize, ColumnDefault>,
    /// The column for the text that a row was read from.
    pub payload: Option<usize>,
    /// The column for the edge's name, which is its default.
    pub edge: Option<usize>,
    /// The column for the topic, if the input is of messages.
    pub topic: Option<usize>,
    /// The column for what stands ahead of each JSON object.
    pub leading: Option<usize>,
    pub is_of_messages: bool,
    pub format: Option<InputFormat>,
    pub tlc: bool,
    pub notation: Notation,
    /// Found from the file unless given.
    pub delimiter: Option<u8>,
    /// The fields of a CSV file are the table's columns, in order.
    pub headerless: bool,
    /// The file is one of our results. Its first line is the header, its fields are the columns
    /// without a default, in order, and a blank line is a row of NULLs.
    pub is_result: bool,
    /// Columns that must be valid, but whose values may then be dropped.
    pub unread: Vec<usize>,
    /// With more than one, so many threads decode a long file of text.
    pub threads: usize,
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
            defaults: table.defaults.clone(),
            payload: index_of(PAYLOAD_COLUMN, &table.schema),
            leading: (options.get(LEADING_COLUMN)).and_then(|name| index_of(name, &table.schema)),
            format: INPUT_FORMAT.read(options),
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

    /// For a stream table that the edge `name` reads.
    pub fn on_edge(table: &Table, name: &str) -> Result<Layout, InputError> {
        let mut layout = Layout::of(table)?;
        layout.edge = index_of(EDGE_COLUMN, &table.schema);
        let name = |column| (column, ColumnDefault::Constant(name.into()));
        layout.defaults.extend(layout.edge.map(name));
        Ok(layout)
    }

    pub fn for_messages(&self) -> Layout {
        Layout {
            topic: index_of(TOPIC_COLUMN, &self.schema),
            is_of_messages: true,
            ..self.clone()
        }
    }

    /// Whether any column takes the time of arrival.
    pub fn needs_clock(&self) -> bool {
        self.defaults
            .values()
            .any(|default| *default == ColumnDefault::Now)
    }

    /// Whether the column says where a row came from, and so is none of the sender's fields.
    pub fn is_metadata(&self, column: usize) -> bool {
        [self.payload, self.edge, self.topic].contains(&Some(column))
    }

    /// Whether its values need only be valid.
    pub fn is_unread(&self, column: usize) -> bool {
        self.event_time != Some(column) && self.unread.contains(&column)
    }

    /// Whether an input may lack the column.
    pub fn is_optional(&self, column: usize) -> bool {
        self.is_metadata(column) || self.defaults.contains_key(&column)
    }

    /// Whether a key of the column's name is ignored. A sender cannot speak for another edge,
    /// whereas a file may hold the results of several.
    pub fn is_reserved(&self, column: usize) -> bool {
        self.is_of_messages && [self.edge, self.payload].contains(&Some(column))
    }

    /// The columns that an input is expected to bring, defaults or not.
    pub fn fields(&self) -> impl Iterator<Item = &Column> {
        let is_field = |(index, _): &(usize, _)| {
            !self.is_metadata(*index) && self.defaults.get(index) != Some(&ColumnDefault::Now)
        };
        (self.schema.columns.iter().enumerate().filter(is_field)).map(|(_, column)| column)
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

    /// Where each column is among the `names` of the file `source`. `None` for one that it may lack.
    pub fn bind(&self, names: &[String], source: &str) -> Result<Vec<Option<usize>>, InputError> {
        let find = |(index, column)| match self.find(column, names) {
            None if !self.is_optional(index) => Err(self.lacks(column, names, source)),
            found => Ok(found.filter(|_| !self.is_reserved(index))),
        };
        let columns = self.schema.columns.iter().enumerate();
        let places = columns.map(find).collect::<Result<Vec<_>, _>>()?;
        // Defaults alone would make rows of any file at all.
        match self.fields().next() {
            Some(column) if places.iter().all(Option::is_none) => {
                Err(self.lacks(column, names, source))
            }
            _ => Ok(places),
        }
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
        } else if !self.table.is_empty() {
            message += "\nhelp: if only some inputs have it, declare it with a DEFAULT, such as DEFAULT NULL";
        }
        InputError::Usage(message)
    }
}

fn index_of(name: &str, schema: &Schema) -> Option<usize> {
    (schema.columns.iter()).position(|column| column.name.eq_ignore_ascii_case(name))
}

/// Where `wanted` is among `names`: as it is spelt, or else in another letter case.
pub fn position(wanted: &str, names: &[impl AsRef<str>]) -> Option<usize> {
    let names = || names.iter().map(AsRef::as_ref);
    let exact = names().position(|name| name == wanted);
    exact.or_else(|| names().position(|name| same_name(name, wanted)))
}

pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        a.to_lowercase() == b.to_lowercase()
    }
}
