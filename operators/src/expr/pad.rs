//! `lpad`, `rpad` and `repeat`.

use std::iter::repeat_n;

use super::functions::ScalarFunction;
use super::text::{MAX_BUILT_BYTES, Row, by_row};

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    by_row!("lpad", 3..=3, 0 | 2, written, |row, out| {
        parts(row).map(|(text, padding)| out.extend(padding.chain(text)))
    }),
    by_row!("rpad", 3..=3, 0 | 2, written, |row, out| {
        parts(row).map(|(text, padding)| out.extend(text.chain(padding)))
    }),
    by_row!("repeat", 2..=2, 0, written, |row, out| {
        let (text, count) = (row.text(0), usize::try_from(row.integer(1).max(0)).ok()?);
        let count = if text.is_empty() { 0 } else { count };
        (text.len().checked_mul(count)? <= MAX_BUILT_BYTES)
            .then(|| out.extend(repeat_n(text, count)))
    }),
];

/// As much of the text as fits, and what fills the rest.
fn parts(row: Row<'_>) -> Option<(impl Iterator<Item = char>, impl Iterator<Item = char>)> {
    let width = usize::try_from(row.integer(1).max(0)).ok()?;
    if width > MAX_BUILT_BYTES / char::MAX.len_utf8() {
        return None;
    }
    let (text, fill) = (row.text(0).chars().take(width), row.text(2));
    let missing = width - text.clone().count();
    (missing == 0 || !fill.is_empty()).then(|| (text, fill.chars().cycle().take(missing)))
}
