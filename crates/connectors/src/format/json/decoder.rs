//! Picks a table's columns out of JSON objects.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use fogline_operators::{Column, Type};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::missing_keys::KeyWatch;
use super::template::Template;
use super::{path, repair};
use crate::format::influx;
use crate::format::layout::{self, Layout, TOPIC_COLUMN};
use crate::format::path::Path;
use crate::format::rows::Origin;
use crate::format::values::RowsBuilder;

/// A member takes far more memory than the five bytes in which it can be written.
const MAX_MEMBERS: usize = 100_000;

/// An object's members. Values stay as text until a column's type says what they are, which keeps
/// 64-bit integers and decimals exact.
pub struct Object<'a> {
    members: Vec<(Text<'a>, &'a RawValue)>,
}

/// Where a record is in some text, and in its input.
pub(super) type Located = (Range<usize>, Origin);

/// The text of one row.
#[derive(Clone, Copy)]
struct Record<'a> {
    text: &'a [u8],
    /// What stands ahead of the object, without its comma.
    leading: Option<&'a [u8]>,
    json: &'a [u8],
}

impl<'a> Record<'a> {
    fn of(text: &'a [u8], layout: &Layout) -> Self {
        let split = layout.leading.and_then(|_| Record::split(text));
        split.unwrap_or(Record {
            text,
            leading: None,
            json: text,
        })
    }

    /// For a value, a comma and an object.
    fn split(text: &'a [u8]) -> Option<Self> {
        let (before, json) = text.split_at(memchr::memchr(b'{', text)?);
        let leading = Some(before.trim_ascii().strip_suffix(b",")?.trim_ascii_end());
        Some(Record {
            text,
            leading,
            json,
        })
    }
}

/// Whether the first line of `text` is one value, a comma and an object.
pub fn has_leading_value(text: &[u8]) -> bool {
    let line = text.split(|&byte| byte == b'\n').next().unwrap_or_default();
    Record::split(line).is_some_and(|record| {
        !record.leading.unwrap_or_default().contains(&b',') && Object::parse(record.json).is_ok()
    })
}

/// A string, copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(text).map(|Members(members)| Object { members })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|(key, _)| &*key.0)
    }

    pub fn members(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.members.iter().map(|(key, value)| (&*key.0, *value))
    }

    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        let member = layout::position(key, &self.keys().collect::<Vec<_>>())?;
        Some(self.members[member].1)
    }
}

/// Remembers where the columns were in the last object, as a sender seldom changes its keys.
#[derive(Default)]
pub struct Decoder {
    keys: Vec<String>,
    places: Vec<Place>,
    template: Template,
    watch: KeyWatch,
}

#[derive(PartialEq)]
enum Parsed {
    AsWritten,
    Repaired,
}

/// A record with its object [repaired](repair::repaired), if that changes it.
fn repaired(text: &[u8], layout: &Layout) -> Option<Vec<u8>> {
    let json = Record::of(text, layout).json;
    let mut repaired = repair::repaired(json)?;
    repaired.splice(..0, text[..text.len() - json.len()].iter().copied());
    Some(repaired)
}

/// Where a column's value is.
enum Place {
    Member(usize, Path),
    /// The object need not have it.
    Elsewhere,
    Nowhere,
}

impl Decoder {
    /// For an input with an end, until which it does not call any key missing.
    pub(super) fn for_file(layout: &Layout) -> Self {
        Decoder {
            watch: KeyWatch::for_file(layout),
            ..Decoder::default()
        }
    }

    pub(super) fn end_file(&mut self) {
        self.watch.end_file();
    }

    /// Adds the row that one object holds, or rejects it. Blank text is neither.
    pub(crate) fn push_text(&mut self, text: &[u8], origin: Origin, rows: &mut RowsBuilder) {
        self.push_records(text, &[(0..text.len(), origin)], rows);
    }

    /// The same for each of these parts of `text`.
    pub(super) fn push_records(
        &mut self,
        text: &[u8],
        records: &[Located],
        rows: &mut RowsBuilder,
    ) {
        // A sender that writes one `NaN` writes many, and a repair costs less than a failure to parse.
        let (mut mended, mut places) = (Vec::new(), Vec::new());
        let checked = |text| simdutf8::basic::from_utf8(text).ok();
        for (place, origin) in self.push_until_repair(text, checked(text), records, rows) {
            let (start, own) = (mended.len(), &text[place.clone()]);
            mended.extend_from_slice(repaired(own, rows.layout()).as_deref().unwrap_or(own));
            places.push((start..mended.len(), *origin));
        }
        let (mut rest, valid) = (&places[..], checked(&mended));
        while !rest.is_empty() {
            rest = self.push_until_repair(&mended, valid, rest, rows);
        }
    }

    /// Gives the records after the first that had to be repaired. `valid` is `text`, if that is UTF-8.
    fn push_until_repair<'r>(
        &mut self,
        text: &[u8],
        valid: Option<&str>,
        mut records: &'r [Located],
        rows: &mut RowsBuilder,
    ) -> &'r [Located] {
        let layout = rows.layout();
        loop {
            if let Some(text) = valid
                && self.places.len() == layout.schema.columns.len()
                && !self.watch.wants_sample()
            {
                let matches = |(place, _): &&Located| {
                    let json = Record::of(&text.as_bytes()[place.clone()], layout).json;
                    self.template
                        .matches(text, place.end - json.len()..place.end)
                };
                let matched;
                (matched, records) = records.split_at(records.iter().take_while(matches).count());
                self.push_matched(text, matched, rows);
            }
            let Some((place, origin)) = records.split_off_first() else {
                return records;
            };
            if self.parse(&text[place.clone()], *origin, rows) == Parsed::Repaired {
                return records;
            }
        }
    }

    /// Adds, column by column, the records whose values the template has found.
    fn push_matched(&mut self, text: &str, records: &[Located], rows: &mut RowsBuilder) {
        let (Some((first, _)), Some((last, _))) = (records.first(), records.last()) else {
            return;
        };
        let (layout, first_row, bytes) = (rows.layout(), rows.next_row(), text.as_bytes());
        self.watch.begin_object(layout);
        rows.add_rows(records.iter().map(|&(_, origin)| origin));
        let has_escapes = memchr::memchr(b'\\', &bytes[first.start..last.end]).is_some();
        let (values, members) = (&self.template.values, self.template.members());
        for (column, place) in self.places.iter().enumerate() {
            let mut done = 0;
            while done < records.len() {
                if let Place::Member(member, path) = place
                    && path.0.is_empty()
                    && layout.leading != Some(column)
                {
                    self.watch.found(column);
                    let fields =
                        (done..records.len()).map(|row| values[row * members + member].clone());
                    done += rows.push_plain(
                        column,
                        bytes,
                        fields,
                        || Some(text),
                        |json| {
                            let inner = json.strip_prefix('"')?.strip_suffix('"');
                            inner.filter(|inner| !(has_escapes && inner.contains('\\')))
                        },
                    );
                }
                if let Some((own, _)) = records.get(done) {
                    let value = |member: usize| &text[values[done * members + member].clone()];
                    let record = Record::of(&bytes[own.clone()], layout);
                    place.push(
                        value,
                        record,
                        (first_row + done, column),
                        &mut self.watch,
                        rows,
                    );
                    done += 1;
                }
            }
        }
        self.template.values.clear();
    }

    fn parse(&mut self, text: &[u8], origin: Origin, rows: &mut RowsBuilder) -> Parsed {
        if text.trim_ascii().is_empty() {
            return Parsed::AsWritten;
        }
        let Err(error) = self.push(text, origin, rows) else {
            return Parsed::AsWritten;
        };
        if repaired(text, rows.layout()).is_some_and(|own| self.push(&own, origin, rows).is_ok()) {
            return Parsed::Repaired;
        }
        Decoder::push_invalid(text, &error, origin, rows);
        Parsed::AsWritten
    }

    fn push_invalid(
        text: &[u8],
        error: &serde_json::Error,
        origin: Origin,
        rows: &mut RowsBuilder,
    ) {
        let layout = rows.layout();
        // A row of NULLs would hide that an object was damaged.
        let is_damaged =
            text.trim_ascii_start().starts_with(b"{") && layout.fields().next().is_some();
        if layout.payload.is_some() && !is_damaged {
            return push_bare(text, origin, rows);
        }
        // The parser counts lines from the start of the object, not of the file.
        let frame = if error.line() > 1 {
            " of the object"
        } else {
            ""
        };
        let hint = if layout.leading.is_none() && Record::split(text).is_some() {
            "; for a value ahead of each object set leading_column"
        } else if influx::is_point(text) {
            "; for line protocol set format = 'influx'"
        } else if layout.is_of_messages && !text.contains(&b'{') {
            "; to read a bare value declare a column _payload"
        } else {
            ""
        };
        rows.reject(
            origin,
            format!("not a JSON object: {error}{frame}{hint}"),
            text,
        );
    }

    /// After an error nothing has been added.
    fn push(
        &mut self,
        text: &[u8],
        origin: Origin,
        rows: &mut RowsBuilder,
    ) -> serde_json::Result<()> {
        let record = Record::of(text, rows.layout());
        let object = &Object::parse(record.json)?;
        let has_new_keys = self.locate(object, rows.layout());
        self.watch.begin_object(rows.layout());
        let (row, value) = (rows.add_row(origin), |member: usize| {
            object.members[member].1.get()
        });
        for (column, place) in self.places.iter().enumerate() {
            place.push(value, record, (row, column), &mut self.watch, rows);
        }
        self.watch.end_object(object, has_new_keys);
        self.template.learn(record.json, object);
        Ok(())
    }

    /// Tells whether the keys differ from the last object's.
    fn locate(&mut self, object: &Object, layout: &Layout) -> bool {
        let columns = &layout.schema.columns;
        let has_new_keys = self.places.len() != columns.len() || !object.keys().eq(&self.keys);
        if has_new_keys {
            self.keys = object.keys().map(String::from).collect();
            let place = |(index, column)| match layout.is_reserved(index) {
                true => Place::Elsewhere,
                false => Place::of(column, layout, &self.keys),
            };
            self.places = columns.iter().enumerate().map(place).collect();
        }
        has_new_keys
    }
}

impl Place {
    /// A key that is spelt like a path wins over that path.
    fn of(column: &Column, layout: &Layout, keys: &[String]) -> Place {
        if let Some(member) = layout.find(column, keys) {
            return Place::Member(member, Path::default());
        }
        if column.name.eq_ignore_ascii_case(TOPIC_COLUMN) {
            return Place::Elsewhere;
        }
        let nested = |(key, path)| Some(Place::Member(layout::position(key, keys)?, path));
        Path::split(&column.name)
            .and_then(nested)
            .unwrap_or(Place::Nowhere)
    }

    /// Appends the value at this place of `record`. `value` gives the text of each member.
    fn push<'a>(
        &self,
        value: impl Fn(usize) -> &'a str,
        record: Record,
        (row, column): (usize, usize),
        watch: &mut KeyWatch,
        rows: &mut RowsBuilder,
    ) {
        if record.leading.is_some() && rows.layout().leading == Some(column) {
            watch.found(column);
            return rows.push(row, column, record.leading, || record.text);
        }
        let found = match self {
            Place::Member(member, path) => path::follow(path, value(*member)).map_err(Some),
            Place::Elsewhere => {
                watch.found(column);
                return rows.push_absent(row, column, || record.json);
            }
            Place::Nowhere => Err(None),
        };
        match found {
            Ok(_) => watch.found(column),
            // A null on the way does not tell what it would have held.
            Err(Some("null")) => {}
            Err(_) => watch.lacked(column),
        }
        match found {
            Ok(json) => push_value(json, row, column, record.text, rows),
            Err(_) => rows.push_absent(row, column, || record.json),
        }
    }
}

fn push_value(json: &str, row: usize, column: usize, whole: &[u8], rows: &mut RowsBuilder) {
    match json {
        "null" => rows.push_typed(row, column, None, || whole),
        _ if json.starts_with('"') && rows.layout().schema.columns[column].ty != Type::Json => {
            rows.push(row, column, Some(unquoted(json).as_bytes()), || whole)
        }
        _ => rows.push_typed(row, column, Some(json.as_bytes()), || whole),
    }
}

/// Adds a row for text that is no object, and so has nothing but its payload.
fn push_bare(text: &[u8], origin: Origin, rows: &mut RowsBuilder) {
    let (layout, row) = (rows.layout(), rows.add_row(origin));
    let json = serde_json::from_slice::<&RawValue>(text).ok();
    for column in 0..layout.schema.columns.len() {
        match json.filter(|_| layout.payload == Some(column)) {
            Some(json) => push_value(json.get(), row, column, text, rows),
            None => rows.push_absent(row, column, || text),
        }
    }
}

/// A string's contents, or the string as it was written if it has half a surrogate pair.
fn unquoted(json: &str) -> Cow<'_, str> {
    serde_json::from_str::<Text>(json).map_or(Cow::Borrowed(json), |text| text.0)
}

struct Members<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(32)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            if self.0.len() == MAX_MEMBERS {
                return Err(A::Error::custom(format!(
                    "it has more than {MAX_MEMBERS} keys"
                )));
            }
            self.0.push(member);
        }
        Ok(self)
    }
}
