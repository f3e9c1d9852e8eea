//! Picks a table's columns out of JSON objects.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::connectors::layout::Layout;
use crate::connectors::rows::Origin;
use crate::connectors::values::RowsBuilder;

/// An object's members. Values stay as text until a column's type says what they are, which keeps
/// 64-bit integers and decimals exact.
pub struct Object<'a> {
    members: Vec<(Text<'a>, &'a RawValue)>,
    text: &'a [u8],
}

/// A string, copied only if it has escapes.
#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Object<'a> {
    pub fn parse(text: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(text).map(|Members(members)| Object { members, text })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|(key, _)| &*key.0)
    }
}

/// Remembers where the columns were in the last object, as a sender seldom changes its keys.
#[derive(Default)]
pub struct Decoder {
    keys: Vec<String>,
    members: Vec<Option<usize>>,
}

impl Decoder {
    /// Adds the row on one line, or rejects it. A blank line is neither.
    pub fn push_line(&mut self, line: &[u8], origin: Origin, rows: &mut RowsBuilder) {
        if line.trim_ascii().is_empty() {
            return;
        }
        match Object::parse(line) {
            Ok(object) => self.push(&object, origin, rows),
            Err(error) => rows.reject(origin, format!("not a JSON object: {error}"), line),
        }
    }

    /// Adds the rows of a message: one object, which may span lines, or several, one to a line.
    pub fn push_message(
        &mut self,
        message: &[u8],
        mut next_origin: impl FnMut() -> Origin,
        rows: &mut RowsBuilder,
    ) {
        if let Ok(object) = Object::parse(message) {
            return self.push(&object, next_origin(), rows);
        }
        for line in message.trim_ascii_end().split(|&byte| byte == b'\n') {
            self.push_line(line, next_origin(), rows);
        }
    }

    fn push(&mut self, object: &Object, origin: Origin, rows: &mut RowsBuilder) {
        self.locate(object, rows.layout());
        let row = rows.add_row(origin);
        for (column, member) in self.members.iter().enumerate() {
            let json = member.map(|member| object.members[member].1.get());
            let value = json.filter(|&json| json != "null").map(unquoted);
            rows.push(row, column, value.as_deref().map(str::as_bytes), || {
                object.text
            });
        }
    }

    fn locate(&mut self, object: &Object, layout: &Layout) {
        let columns = &layout.schema.columns;
        if self.members.len() != columns.len() || !object.keys().eq(&self.keys) {
            self.keys = object.keys().map(String::from).collect();
            self.members = columns
                .iter()
                .map(|column| layout.find(column, &self.keys))
                .collect();
        }
    }
}

/// A string's contents, and any other value as it was written.
fn unquoted(json: &str) -> Cow<'_, str> {
    let contents = json
        .starts_with('"')
        .then(|| serde_json::from_str::<Text>(json).ok());
    contents
        .flatten()
        .map_or(Cow::Borrowed(json), |text| text.0)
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
            self.0.push(member);
        }
        Ok(self)
    }
}
