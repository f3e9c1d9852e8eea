//! Column names such as `gps.lat` and `readings[0].value`, which reach into nested JSON.

use std::fmt;

use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::decoder::Object;

enum Step {
    Key(String),
    Index(usize),
}

/// The way from a member of the outermost object to a value. Empty for the member itself.
#[derive(Default)]
pub struct Path(Vec<Step>);

impl Path {
    /// The outermost key in `name`, and the path from there. `None` if `name` is no path.
    pub fn split(name: &str) -> Option<(&str, Path)> {
        let (key, mut rest) = name.split_at(name.find(['.', '['])?);
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = if let Some(inner) = rest.strip_prefix('[') {
                let (index, rest) = inner.split_once(']')?;
                (Step::Index(index.parse().ok()?), rest)
            } else {
                let inner = rest.strip_prefix('.')?;
                let (key, rest) = inner.split_at(inner.find(['.', '[']).unwrap_or(inner.len()));
                (Step::Key(key.to_owned()), rest)
            };
            steps.push(step);
        }
        Some((key, Path(steps)))
    }

    /// `None` where the value has another shape.
    pub fn follow<'a>(&self, start: &'a RawValue) -> Option<&'a RawValue> {
        self.0.iter().try_fold(start, |value, step| match step {
            Step::Key(key) => Object::parse(value.get().as_bytes()).ok()?.get(key),
            Step::Index(index) => {
                let mut array = serde_json::Deserializer::from_str(value.get());
                array.deserialize_seq(Nth(*index)).ok()?
            }
        })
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
