//! Works out from a file's first block how it was saved.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fogline_operators::{Column, Type};

use crate::format::chunk::excerpt;
use crate::format::layout::Layout;
use crate::format::values::{
    DateOrder, Notation, date_order_evidence, decimal_mark, is_calendar_time, thousands_evidence,
};
use crate::{InputError, format::tlc};

use super::split::{CsvRecord, Dialect, Split};

pub(super) const DELIMITERS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
pub(super) const MAX_TITLE_ROWS: usize = 50;

#[derive(Clone)]
pub struct Header {
    pub dialect: Dialect,
    /// One for each field of a row.
    pub names: Vec<String>,
    /// The bytes and lines before the first row.
    pub bytes: usize,
    pub lines: u32,
    /// Whether a space after a delimiter belongs to it.
    pub spaced: bool,
}

/// The start of a file, split by one delimiter, without its blank rows.
pub struct Sample<'a> {
    text: &'a [u8],
    dialect: Dialect,
    split: Split,
    /// The index of the record that is most like a header, until `header` moves past it.
    first: usize,
    likeness: Likeness,
}

/// How many declared columns a record names, then how many of its fields look like names.
type Likeness = (usize, usize);

impl<'a> Sample<'a> {
    /// Splits `text` by the delimiter that reveals the best header. `None` if it is all blank.
    pub fn sniff(text: &'a [u8], line_end: u8, layout: &Layout) -> Option<Self> {
        let delimiters = layout
            .delimiter
            .as_ref()
            .map_or(&DELIMITERS[..], std::slice::from_ref);
        let samples = delimiters.iter().filter_map(|&delimiter| {
            Sample::new(
                text,
                Dialect {
                    delimiter,
                    line_end,
                },
                layout,
            )
        });
        samples.min_by_key(|sample| {
            Reverse((sample.likeness, sample.split.records[sample.first].fields))
        })
    }

    fn new(text: &'a [u8], dialect: Dialect, layout: &Layout) -> Option<Self> {
        let mut split = Split::default();
        split.scan(text, dialect, false);
        let mut records = std::mem::take(&mut split.records);
        records.retain(|record| !split.is_blank(text, record, 0));
        split.records = records;

        let mut sample = Sample {
            text,
            dialect,
            split,
            first: 0,
            likeness: (0, 0),
        };
        let candidates = 0..sample.split.records.len().min(MAX_TITLE_ROWS);
        let scored = candidates.map(|index| (sample.likeness(index, layout), index));
        (sample.likeness, sample.first) = scored.min_by_key(|&(likeness, _)| Reverse(likeness))?;
        Some(sample)
    }

    fn likeness(&self, index: usize, layout: &Layout) -> Likeness {
        let record = &self.split.records[index];
        if layout.headerless {
            return (0, 0);
        }
        let names = self.texts(record);
        let columns = layout.schema.columns.iter();
        let declared = columns.filter(|column| layout.find(column, &names).is_some());
        // Prose in a title splits into words too, but the row below it does not follow suit.
        let heads_a_row = self
            .split
            .records
            .get(index + 1)
            .is_none_or(|below| below.fields >= record.fields);
        let wordy = names
            .iter()
            .filter(|name| heads_a_row && name.starts_with(char::is_alphabetic));
        (declared.count(), wordy.count())
    }

    pub fn header(&mut self, layout: &Layout) -> Header {
        let dialect = self.dialect;
        if layout.is_result {
            let stored = (layout.schema.columns.iter().enumerate())
                .filter(|(index, _)| !layout.defaults.contains_key(index));
            let names = stored.map(|(_, column)| column.name.clone()).collect();
            self.first = 1;
            return self.header_at(self.split.records[0], names, false);
        }
        let implied: Option<Vec<&str>> = if layout.headerless {
            Some(self.declared_names(layout))
        } else {
            (layout.tlc && self.is_debs()).then(|| tlc::DEBS_COLUMNS.to_vec())
        };
        if let Some(names) = implied {
            self.first = 0;
            return Header {
                dialect,
                names: names.into_iter().map(String::from).collect(),
                bytes: 0,
                lines: 0,
                spaced: false,
            };
        }

        let (record, spaced) = (self.split.records[self.first], self.is_spaced());
        self.first += 1;
        let mut names = self.texts(&record);
        let named = (names.iter().rposition(|name| !name.is_empty())).map_or(0, |last| last + 1);
        let unnamed = Vec::from_iter(named..names.len());
        names.truncate(named + unnamed.partition_point(|&field| self.most_rows_reach(field)));
        if self.has_row_names(record.fields) {
            names.insert(0, "row_name".into());
        }
        self.header_at(record, distinct(names), spaced)
    }

    /// Whether they have a value in `field` or beyond it.
    fn most_rows_reach(&self, field: usize) -> bool {
        let reaches = |row: &&CsvRecord| {
            field < row.fields as usize && !self.split.is_blank(self.text, row, field)
        };
        self.rows().iter().filter(reaches).count() * 2 > self.rows().len()
    }

    fn header_at(&self, record: CsvRecord, names: Vec<String>, spaced: bool) -> Header {
        let (dialect, bytes) = (self.dialect, self.split.span(&record).end);
        let lines = memchr::memchr_iter(dialect.line_end, &self.text[..bytes]).count() as u32;
        Header {
            dialect,
            names,
            bytes,
            lines,
            spaced,
        }
    }

    pub(super) fn delimiter(&self) -> u8 {
        self.dialect.delimiter
    }

    /// Takes the record with this index for the header.
    pub(super) fn skip_to(&mut self, index: usize) {
        self.first = index;
    }

    pub(super) fn starts_with_quote(&self, index: usize) -> bool {
        let record = self.split.records.get(index);
        record.is_some_and(|record| self.text[self.split.span(record)].starts_with(b"\""))
    }

    /// The columns in order, less the last optional ones if the rows are too short for them.
    fn declared_names<'l>(&self, layout: &'l Layout) -> Vec<&'l str> {
        let mut columns: Vec<usize> = (0..layout.schema.columns.len()).collect();
        let widths = self
            .split
            .records
            .iter()
            .map(|record| record.fields as usize);
        let width = widths.max().unwrap_or(0);
        while columns.len() > width {
            let metadata = columns
                .iter()
                .rposition(|&column| layout.is_metadata(column));
            let optional = || {
                columns
                    .iter()
                    .rposition(|&column| layout.is_optional(column))
            };
            let Some(lacked) = metadata.or_else(optional) else {
                break;
            };
            columns.remove(lacked);
        }
        let name = |column: usize| layout.schema.columns[column].name.as_str();
        columns.into_iter().map(name).collect()
    }

    /// Whether days or months come first in the `fields` that hold the layout's dates.
    pub fn date_order(
        &self,
        layout: &Layout,
        fields: &[Option<usize>],
        source: &str,
    ) -> Result<Option<DateOrder>, InputError> {
        let columns = present(layout, fields);
        let (mut day_first, mut month_first, mut doubt) = (false, false, None);
        for (column, field) in
            columns.filter(|(column, _)| matches!(column.ty, Type::Date | Type::Timestamp))
        {
            for value in self.values(field) {
                match date_order_evidence(&value) {
                    Ok(Some(DateOrder::DayFirst)) => day_first = true,
                    Ok(Some(DateOrder::MonthFirst)) => month_first = true,
                    Ok(None) => {}
                    Err(problem) => {
                        doubt.get_or_insert_with(|| {
                            format!(
                                "{source}: `{}` in column `{}` {problem}",
                                excerpt(&value, 60),
                                column.name
                            )
                        });
                    }
                }
            }
        }
        match (day_first, month_first) {
            (true, false) => Ok(Some(DateOrder::DayFirst)),
            (false, true) => Ok(Some(DateOrder::MonthFirst)),
            _ => doubt.map_or(Ok(None), |message| Err(InputError::Usage(message))),
        }
    }

    /// The table's notation, with what the numbers in `fields` show of the marks that it leaves open.
    pub(crate) fn number_notation(&self, layout: &Layout, fields: &[Option<usize>]) -> Notation {
        let columns = present(layout, fields);
        let numbers: Vec<_> = columns
            .filter(|(column, _)| column.ty.is_numeric())
            .flat_map(|(_, field)| self.values(field))
            .filter(|number| number.iter().any(|byte| b".,".contains(byte)))
            .collect();
        let sets_off_thousands = |mark| {
            let evidence = numbers
                .iter()
                .filter_map(|number| thousands_evidence(number, mark));
            evidence.reduce(|all, this| all && this) == Some(true)
        };
        // Semicolons suggest decimal commas, unless the numbers show otherwise.
        let suggests_commas = || {
            let marks: BTreeSet<_> = numbers
                .iter()
                .filter_map(|number| decimal_mark(number))
                .collect();
            (marks.is_empty() || marks.contains(&b',')) && !sets_off_thousands(b',')
        };
        let given = layout.notation;
        let decimal_comma = (given.decimal_comma)
            .unwrap_or_else(|| self.dialect.delimiter == b';' && suggests_commas());
        let other_mark = if decimal_comma { b'.' } else { b',' };
        Notation {
            decimal_comma: Some(decimal_comma),
            thousands: (given.thousands)
                .or_else(|| sets_off_thousands(other_mark).then_some(other_mark)),
            ..given
        }
    }

    /// Whether a space follows every delimiter, in the header too, and so is no part of a value. Ahead
    /// of a quote there need be none, as some readers take no quote after a space.
    fn is_spaced(&self) -> bool {
        let records = &self.split.records[self.first..];
        let later = |record| self.later_fields(record);
        let is_spaced = |field: &[u8]| matches!(field, [] | [b' ', ..]);
        let is_quoted = |field: &[u8]| field.starts_with(b"\"");
        records.iter().take(1).flat_map(later).all(is_spaced)
            && (records.iter().flat_map(later)).all(|field| is_spaced(field) || is_quoted(field))
    }

    /// All but its first.
    fn later_fields(&self, record: &CsvRecord) -> impl Iterator<Item = &[u8]> {
        (1..record.fields as usize)
            .map(|index| &self.text[self.split.field(self.text, record, index)])
    }

    pub(super) fn values(&self, field: usize) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let rows = self.rows().iter();
        rows.filter(move |record| field < record.fields as usize)
            .filter_map(move |record| self.split.value(self.text, record, field))
    }

    pub(super) fn rows(&self) -> &[CsvRecord] {
        &self.split.records[self.first..]
    }

    pub(super) fn texts(&self, record: &CsvRecord) -> Vec<String> {
        let values = (0..record.fields as usize).map(|index| {
            self.split
                .value(self.text, record, index)
                .unwrap_or_default()
        });
        values
            .map(|value| {
                String::from_utf8_lossy(&value)
                    .trim_matches(is_padding)
                    .to_owned()
            })
            .collect()
    }

    fn is_debs(&self) -> bool {
        let first = self.texts(&self.split.records[0]);
        first.len() == tlc::DEBS_COLUMNS.len()
            && !is_calendar_time(first[1].as_bytes())
            && first[2..4]
                .iter()
                .all(|time| is_calendar_time(time.as_bytes()))
    }

    /// R starts each row with a quoted, unique name that its header lacks.
    fn has_row_names(&self, header_fields: u32) -> bool {
        let longer = self
            .rows()
            .iter()
            .filter(|row| row.fields == header_fields + 1);
        let names = longer
            .clone()
            .map(|row| &self.text[self.split.field(self.text, row, 0)]);
        let unique: BTreeSet<_> = names.filter(|name| name.starts_with(b"\"")).collect();
        let fills_last = |row| !self.split.is_blank(self.text, row, header_fields as usize);
        unique.len() * 2 > self.rows().len() && longer.clone().any(fills_last)
    }
}

/// For a field that has no name of its own.
pub(super) fn numbered(field: usize) -> String {
    format!("column{field}")
}

/// With a name for each field that has none or another's, as DuckDB gives them.
fn distinct(mut names: Vec<String>) -> Vec<String> {
    let mut taken = BTreeSet::from_iter(names.iter().map(|name| name.to_ascii_lowercase()));
    let (mut seen, mut repeats) = (BTreeSet::new(), BTreeMap::new());
    for (field, name) in names.iter_mut().enumerate() {
        if name.is_empty() {
            *name = numbered(field);
            if taken.insert(name.clone()) {
                continue;
            }
        } else if seen.insert(name.clone()) {
            continue;
        }
        let mut count = repeats.get(name).copied().unwrap_or(0) + 1;
        while !taken.insert(format!("{name}_{count}").to_ascii_lowercase()) {
            count += 1;
        }
        repeats.insert(name.clone(), count);
        *name = format!("{name}_{count}");
    }
    names
}

fn present<'a>(
    layout: &'a Layout,
    fields: &'a [Option<usize>],
) -> impl Iterator<Item = (&'a Column, usize)> {
    let columns = layout.schema.columns.iter().zip(fields);
    columns.filter_map(|(column, field)| Some((column, (*field)?)))
}

/// Whether `text` starts as a CSV file with the columns of `layout` does. Without any, it cannot tell.
pub fn has_columns(text: &[u8], line_end: u8, layout: &Layout) -> bool {
    Sample::sniff(text, line_end, layout).is_some_and(|mut sample| {
        let names = sample.header(layout).names;
        layout
            .bind(&names, "")
            .is_ok_and(|fields| fields.iter().any(Option::is_some))
    })
}

/// A NUL alone does not tell: C programs pad their fields with it, and a power cut leaves it too.
pub(crate) fn is_binary(text: &[u8], line_end: u8, layout: &Layout) -> bool {
    let first_line = text.split(|&byte| byte == line_end).next();
    let mut fields = (first_line.unwrap_or_default()).split(|byte| DELIMITERS.contains(byte));
    let is_text = |field| {
        let field = str::from_utf8(field).map(|field| field.trim_end_matches(is_padding));
        field.is_ok_and(|field| !field.contains(char::is_control))
    };
    text.iter().take(64).any(|&byte| byte == 0)
        && (text.starts_with(b"\0") || !fields.all(is_text))
        && (layout.headerless || !has_columns(text, line_end, layout))
}

fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\0'
}
