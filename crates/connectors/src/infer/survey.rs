//! All that an input's records have shown so far, and the table that it comes to.

use std::collections::{BTreeMap, HashSet};

use arrow_array::cast::AsArray;
use fogline_operators::expr::json;
use fogline_operators::{Column, Schema, Type};
use fogline_plan::graph::options::{
    DATE_ORDER, DECIMAL_COMMA, DELIMITER, EPOCH_UNIT, HEADER, INFLUX_TIME, INPUT_FORMAT,
    InputFormat, LEADING_COLUMN, THOUSANDS,
};
use fogline_plan::graph::{ColumnDefault, Table};

use super::scalar::{Context, Written};
use super::shape::{Fields, MAX_COLUMNS, Shape};
use super::{Inferred, names};
use crate::InputError;
use crate::format::chunk::{Chunk, excerpt};
use crate::format::csv::Guess;
use crate::format::influx::{MEASUREMENT_COLUMN, Point, Value};
use crate::format::json::repaired;
use crate::format::layout::{Layout, PAYLOAD_COLUMN};
use crate::format::values::{DateOrder, EpochUnit, Notation};

/// For what stands ahead of each JSON object.
const LEADING_NAME: &str = "ts";
/// For a record's whole text. As `_payload`, a key of that name would take its place.
const RECORD_NAME: &str = "\0";

#[derive(Default)]
pub struct Survey {
    pub fields: Fields,
    /// Those that the files' folders give.
    partitions: Fields,
    /// Of the records that are not objects.
    pub bare: Option<Shape>,
    pub options: BTreeMap<String, String>,
    notes: Vec<String>,
    has_titles: bool,
    /// The first row that no table could read.
    rejected: Option<String>,
    /// Whether an input may not lack a column, unless that has a default.
    pub has_headers: bool,
}

/// How to take one file's or message's records apart, once a reader has given them as text.
pub struct Records {
    pub layout: Layout,
    format: InputFormat,
    /// For CSV, the place of each column among the survey's fields.
    places: Vec<usize>,
    notation: Notation,
}

impl Survey {
    pub fn set(&mut self, key: &str, word: &str) {
        self.options.entry(key.into()).or_insert(word.into());
    }

    /// For JSON or line protocol, whose records come whole.
    pub fn begin_records(&mut self, format: InputFormat, has_leading: bool) -> Records {
        let mut layout = Layout {
            format: Some(format),
            ..Layout::default()
        };
        layout.payload = Some(layout.include(RECORD_NAME));
        // With a key to read, an array is taken apart and a damaged object is rejected.
        let key = layout.include(LEADING_NAME);
        layout.defaults.insert(key, ColumnDefault::Null);
        if has_leading {
            layout.leading = Some(key);
            self.set(LEADING_COLUMN, LEADING_NAME);
        }
        if format == InputFormat::Influx {
            self.set(INPUT_FORMAT.key, "influx");
        }
        Records {
            layout,
            format,
            places: Vec::new(),
            notation: Notation::default(),
        }
    }

    pub fn begin_csv(&mut self, guess: Guess) -> Records {
        let mut layout = Layout {
            format: Some(InputFormat::Csv),
            delimiter: Some(guess.delimiter),
            headerless: !guess.has_header,
            ..Layout::default()
        };
        let mut places = Vec::new();
        self.has_headers = true;
        self.fields.begin();
        for name in &guess.names {
            if let Some(place) = self.fields.place(name, MAX_COLUMNS) {
                layout.schema.columns.push(Column::new(name, Type::Text));
                places.push(place);
            }
        }
        let Notation {
            decimal_comma,
            thousands,
            ..
        } = guess.notation;
        if decimal_comma == Some(true) || guess.delimiter == b';' {
            self.set(
                DECIMAL_COMMA.key,
                DECIMAL_COMMA.word(decimal_comma == Some(true)),
            );
        }
        if let Some(mark) = thousands {
            self.set(THOUSANDS.key, THOUSANDS.word(mark));
        }
        // The first file settles the marks for all.
        let decimal_comma = DECIMAL_COMMA.read(&self.options);
        if !guess.has_header {
            self.set(HEADER.key, HEADER.word(false));
            self.set(DELIMITER.key, DELIMITER.word(guess.delimiter));
            self.note("the first row looks like data, so the columns are numbered".into());
        }
        if let Some(title) = guess.title
            && !std::mem::replace(&mut self.has_titles, true)
        {
            self.note(format!("what is above the header is skipped: `{title}`"));
        }
        Records {
            layout,
            format: InputFormat::Csv,
            places,
            notation: Notation {
                decimal_comma,
                thousands: THOUSANDS.read(&self.options),
                ..Notation::default()
            },
        }
    }

    /// To be called once for each file.
    pub fn add_partition(&mut self, values: &[(String, Option<String>)]) {
        self.partitions.begin();
        for (name, value) in values {
            if let Some(shape) = self.partitions.shape(name, MAX_COLUMNS) {
                let value = value.as_deref().unwrap_or_default().as_bytes();
                (shape.scalars()).add(value, Written::Untyped(Notation::default()));
            }
        }
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// `place` is what errors call the input.
    pub fn add(&mut self, records: &Records, chunk: &Chunk, place: &str) {
        if let Some(first) = chunk.rejected.first() {
            self.rejected.get_or_insert_with(|| first.describe(place));
        }
        if chunk.rows.is_empty() {
            return;
        }
        let texts = |column| chunk.rows.column(column).as_string::<i32>().iter();
        match records.format {
            InputFormat::Csv => {
                for (column, &place) in records.places.iter().enumerate() {
                    let scalars = self.fields.all[place].shape.scalars();
                    let written = Written::Untyped(records.notation);
                    (texts(column).flatten())
                        .for_each(|text| scalars.add(text.as_bytes(), written));
                }
            }
            InputFormat::Influx => texts(0).flatten().for_each(|text| self.add_point(text)),
            InputFormat::Json => {
                for (text, leading) in texts(0).zip(texts(1)) {
                    let leading = leading.filter(|_| records.layout.leading.is_some());
                    self.add_json(text.unwrap_or_default(), leading);
                }
            }
        }
    }

    fn add_json(&mut self, text: &str, leading: Option<&str>) {
        let mended;
        let value = match json::parse(text) {
            None => {
                mended = repaired(text.as_bytes()).and_then(|text| String::from_utf8(text).ok());
                mended.as_deref().and_then(json::parse)
            }
            valid => valid,
        };
        match value {
            Some(object) if object.starts_with('{') => self.fields.add_json(object, 0),
            Some(list) if list.starts_with('[') => {
                self.bare.get_or_insert_default().add_json(list, 1)
            }
            _ => {
                (self.bare.get_or_insert_default().scalars()).add(text.as_bytes(), Written::Literal)
            }
        }
        if let Some(value) = leading
            && let Some(shape) = self.fields.shape(LEADING_NAME, MAX_COLUMNS)
        {
            shape.scalars().add(value.as_bytes(), Written::Literal);
        }
    }

    fn add_point(&mut self, text: &str) {
        let Ok(point) = Point::parse(text.as_bytes()) else {
            return;
        };
        self.fields.begin();
        for (name, ty) in [
            (INFLUX_TIME, Type::Timestamp),
            (MEASUREMENT_COLUMN, Type::Text),
        ] {
            if let Some(shape) = self.fields.shape(name, MAX_COLUMNS) {
                shape.scalars().add_stored(ty);
            }
        }
        for (index, (key, value)) in point.values.iter().enumerate() {
            // A field hides a tag of its name.
            let later = point.values[index + 1..].iter().take(MAX_COLUMNS);
            if later.map(|(other, _)| other).any(|other| other == key) {
                continue;
            }
            let shape = (self.fields).shape(&String::from_utf8_lossy(key), MAX_COLUMNS);
            match (shape.map(Shape::scalars), value) {
                (Some(own), Value::Text(text)) => own.add(text, Written::Quoted),
                (Some(own), Value::Typed(text)) => own.add(text, Written::Literal),
                (None, _) => {}
            }
        }
    }

    /// `place` is what errors call the input. The table has no event time.
    pub fn finish(
        mut self,
        name: &str,
        place: &str,
        is_live: bool,
    ) -> Result<Inferred, InputError> {
        let has_decimal_commas = DECIMAL_COMMA.read(&self.options) == Some(true);
        if (THOUSANDS.read(&self.options)).is_some_and(|mark| (mark == b',') == has_decimal_commas)
        {
            return Err(InputError::Usage(format!(
                "of {place} and what follows it, only some have decimal commas; give each kind a table of its own"
            )));
        }
        let mut context = Context {
            is_live,
            date_order: match self.fields.date_orders() {
                [true, false] => Some(DateOrder::DayFirst),
                [false, true] => Some(DateOrder::MonthFirst),
                _ => None,
            },
            notes: std::mem::take(&mut self.notes),
            ..Context::default()
        };
        let mut columns = self.columns(&mut context);
        // In a file of objects, any other line is damaged.
        if let Some(bare) = self.bare.as_ref().filter(|_| is_live) {
            let ty = match columns.is_empty() {
                true => bare.ty(PAYLOAD_COLUMN, &mut context),
                false => Type::Text,
            };
            columns.push((Column::new(PAYLOAD_COLUMN, ty), false));
        }
        if columns.is_empty() {
            return Err(InputError::Usage(match self.rejected {
                Some(row) => format!("no row can be read, so none tells the columns; {row}"),
                None => format!("{place} has no row from which to tell its columns"),
            }));
        }
        if let Some(order) = context.date_order.filter(|_| context.needs_date_order) {
            self.set(DATE_ORDER.key, DATE_ORDER.word(order));
        }
        // Without the option, each number has the unit that is evident for it.
        if let [unit, others @ ..] = &context.epoch_units[..]
            && others.iter().all(|other| other == unit)
            && INPUT_FORMAT.read(&self.options) != Some(InputFormat::Influx)
        {
            self.set(
                EPOCH_UNIT.key,
                EPOCH_UNIT.word(EpochUnit::Nanoseconds(*unit)),
            );
        }
        let lacked = (0..columns.len()).filter(|&index| self.has_headers && columns[index].1);
        let defaults = lacked.map(|index| (index, ColumnDefault::Null)).collect();
        let schema = Schema::new(columns.into_iter().map(|(column, _)| column).collect());
        Ok(Inferred {
            table: Table {
                defaults,
                options: self.options,
                ..Table::new(name, schema)
            },
            notes: context.notes,
            has_bad_rows: self.rejected.is_some() || !is_live && self.bare.is_some(),
        })
    }

    /// Each with whether some input has lacked it.
    fn columns(&self, context: &mut Context) -> Vec<(Column, bool)> {
        let mut columns = Vec::new();
        for field in &self.fields.all {
            let name = excerpt(field.name.as_bytes(), 60);
            if field.name.is_empty() {
                (context.notes).push("a column without a name is left out".into());
            } else if !names::is_declarable(&field.name) {
                (context.notes).push(format!(
                    "`{name}` is left out: no column can have that name"
                ));
            } else if !(context.is_live && field.name.eq_ignore_ascii_case(PAYLOAD_COLUMN)) {
                (self.fields).flatten(field, field.name.clone(), context, &mut columns);
                (context.notes).extend(field.is_repeated.then(|| repeated(&name)));
            }
        }
        // A key may be spelt like the path to another.
        let mut known = HashSet::new();
        columns.retain(|(column, _)| {
            let is_new = known.insert(column.name.to_ascii_lowercase());
            (context.notes).extend((!is_new).then(|| repeated(&column.name)));
            is_new
        });
        for field in &self.partitions.all {
            if names::is_declarable(&field.name) && known.insert(field.name.to_ascii_lowercase()) {
                (self.partitions).flatten(field, field.name.clone(), context, &mut columns);
            }
        }
        if self.fields.is_overfull || columns.len() > MAX_COLUMNS {
            (context.notes).push(format!("only the first {MAX_COLUMNS} columns are read"));
            columns.truncate(MAX_COLUMNS);
        }
        columns
    }
}

fn repeated(name: &str) -> String {
    format!("only one of the columns named `{name}` is read")
}
