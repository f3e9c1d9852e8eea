//! Follows a column's path into nested JSON.

use std::fmt;

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::decoder::Object;
use crate::format::path::{Path, PathSegment};

/// The value at `path`, or else the value on the way that has another shape.
#[inline]
pub fn follow<'a>(path: &Path, start: &'a str) -> Result<&'a str, &'a str> {
    (path.0.iter()).try_fold(start, |value, step| {
        inside(value, step).map(RawValue::get).ok_or(value)
    })
}

pub fn inside<'a>(json: &'a str, step: &PathSegment) -> Option<&'a RawValue> {
    match step {
        PathSegment::Key(key) => Object::parse(json.as_bytes()).ok()?.get(key),
        PathSegment::Index(index) => {
            let mut array = serde_json::Deserializer::from_str(json);
            array.deserialize_seq(Nth(*index)).ok()?
        }
    }
}

/// Finds one item of an array without holding the others.
struct Nth(usize);

impl<'de> Visitor<'de> for Nth {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let (mut found, mut index) = (None, 0);
        while let Some(item) = items.next_element()? {
            found = found.or((index == self.0).then_some(item));
            index += 1;
        }
        Ok(found)
    }
}
