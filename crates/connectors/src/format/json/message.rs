//! Takes a message apart one object at a time, so that a large one is never decoded all at once.

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::framer::{Framer, has_plain_lines};
use super::repair;

/// The texts of a message's objects, which are not yet known to be valid.
pub struct Objects {
    rest: Bytes,
    framing: Framing,
}

enum Framing {
    /// One object, which may span lines.
    Whole,
    /// Objects that each start a line.
    Lines(Framer),
    /// `rest` starts with the `[` or the comma ahead of an item.
    Array,
}

impl Objects {
    pub fn of(message: Bytes) -> Self {
        let mut has_lines = false;
        if message.starts_with(b"{") && has_plain_lines(&message, b'\n', |_| has_lines = true) {
            return match has_lines {
                true => Objects {
                    rest: message,
                    framing: Framing::Lines(Framer::new(b'\n')),
                },
                false => Objects::whole(message),
            };
        }
        let is_one_value = |text: &[u8]| serde_json::from_slice::<IgnoredAny>(text).is_ok();
        let was_one_value = is_one_value(&message);
        let repaired = (!was_one_value)
            .then(|| repair::repaired(&message))
            .flatten();
        let is_one = repaired.as_deref().map_or(was_one_value, is_one_value);
        let message = repaired.map_or(message, Bytes::from);
        let text = message.trim_ascii();
        let framing = match text {
            [b'[', ..] if is_one => Framing::Array,
            _ if !is_one && text.contains(&b'\n') => Framing::Lines(Framer::new(b'\n')),
            _ => Framing::Whole,
        };
        Objects {
            rest: message.slice_ref(text),
            framing,
        }
    }

    /// The message as one item, whatever it holds.
    pub fn whole(message: Bytes) -> Self {
        Objects {
            rest: message,
            framing: Framing::Whole,
        }
    }

    /// Whether there may be more than one item.
    pub fn is_list(&self) -> bool {
        !matches!(self.framing, Framing::Whole)
    }

    pub fn is_finished(&self) -> bool {
        match self.framing {
            Framing::Whole | Framing::Lines(_) => self.rest.is_empty(),
            Framing::Array => self
                .rest
                .get(1..)
                .is_none_or(|rest| matches!(rest.trim_ascii_start(), [] | [b']'])),
        }
    }
}

impl Iterator for Objects {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        if self.is_finished() {
            return None;
        }
        let rest = std::mem::take(&mut self.rest);
        let (object, after) = match &mut self.framing {
            Framing::Whole => return Some(rest),
            Framing::Lines(framer) => {
                let (object, after) = rest.split_at(framer.measure(&rest).bytes);
                (object.strip_suffix(b"\n").unwrap_or(object), after)
            }
            Framing::Array => {
                let mut items =
                    serde_json::Deserializer::from_slice(&rest[1..]).into_iter::<IgnoredAny>();
                let Some(Ok(_)) = items.next() else {
                    return Some(rest);
                };
                let (item, after) = rest[1..].split_at(items.byte_offset());
                (item, after.trim_ascii_start())
            }
        };
        self.rest = rest.slice_ref(after);
        Some(rest.slice_ref(object))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_an_object_some_lines_or_an_array() {
        let cases: [(&str, &[&str]); 10] = [
            (" \n", &[]),
            ("[ ]", &[]),
            ("{\n \"a\": 1\n}\n", &["{\n \"a\": 1\n}"]),
            ("{}\n\noops\n{}\n", &["{}", "", "oops", "{}"]),
            ("[{\"a\": [1]} ,\n7,{} ]", &["{\"a\": [1]}", "\n7", "{}"]),
            ("[{}, oops]", &["[{}, oops]"]),
            ("{\n \"a\": 1\n}\n{\n}", &["{\n \"a\": 1\n}", "{\n}"]),
            ("{\n a: [\n  {}\n ]\n}", &["{\n a: [\n  {}\n ]\n}"]),
            ("[1]\n{}", &["[1]", "{}"]),
            ("{\n\"a\": NaN}", &["{\n\"a\": \"NaN\"}"]),
        ];
        for (message, expected) in cases {
            assert_eq!(
                Objects::of(message.into()).collect::<Vec<_>>(),
                expected,
                "{message}"
            );
        }
    }
}
