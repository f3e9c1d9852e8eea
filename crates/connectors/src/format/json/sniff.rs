//! Tells JSON from CSV by the start of a file, whose first lines may be comments or damaged.

use super::decoder::Object;
use super::{framer, repair};
use crate::format::csv;
use crate::format::layout::Layout;

pub enum Shape {
    Objects,
    /// One array of objects.
    Array,
}

/// `None` if `text` is not the start of JSON.
pub fn sniff(text: &[u8], line_end: u8, layout: &Layout) -> Option<Shape> {
    if opens_array(text) {
        return Some(Shape::Array);
    }
    if opens_object(text) {
        return Some(Shape::Objects);
    }
    memchr::memchr(b'{', text)?;
    let repaired = repair::repaired(text);
    let (objects, others): (Vec<_>, Vec<_>) =
        framer::records(repaired.as_deref().unwrap_or(text), line_end)
            .partition(|record| Object::parse(record).is_ok());
    let shape = if others.iter().any(|record| opens_array(record)) && objects.is_empty() {
        Shape::Array
    } else {
        objects.first().map(|_| Shape::Objects)?
    };
    // A line of CSV can be JSON too, if it is a title or the file has one column.
    (!csv::has_columns(&others.concat(), line_end, layout)).then_some(shape)
}

fn opens_object(text: &[u8]) -> bool {
    text.trim_ascii_start().starts_with(b"{")
}

fn opens_array(text: &[u8]) -> bool {
    let items = text.trim_ascii_start().strip_prefix(b"[");
    items.is_some_and(opens_object)
}
