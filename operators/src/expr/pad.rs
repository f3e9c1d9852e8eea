//! `lpad` and `rpad`.

use super::evaluate::Kernel;
use super::text::{MAX_BUILT_BYTES, Row, of_mixed, texts};
use super::{Expr, TypeError};
use crate::Type;

static LPAD: Kernel = Kernel::text("lpad", |_, arrays| {
    texts(arrays, |row| {
        parts(row).map(|(text, padding)| (padding + &text).into())
    })
});
static RPAD: Kernel = Kernel::text("rpad", |_, arrays| {
    texts(arrays, |row| {
        parts(row).map(|(text, padding)| (text + &padding).into())
    })
});

/// As much of the text as fits, and what fills the rest.
fn parts(row: Row) -> Option<(String, String)> {
    let width = usize::try_from(row.integer(1).max(0)).ok()?;
    if width > MAX_BUILT_BYTES / char::MAX.len_utf8() {
        return None;
    }
    let text: String = row.text(0).chars().take(width).collect();
    let missing = width - text.chars().count();
    let padding: String = row.text(2).chars().cycle().take(missing).collect();
    (missing == 0 || !padding.is_empty()).then_some((text, padding))
}

pub(super) fn left(args: &[Expr]) -> Result<Expr, TypeError> {
    of_mixed(&LPAD, args, |index| index != 1, Type::Text)
}

pub(super) fn right(args: &[Expr]) -> Result<Expr, TypeError> {
    of_mixed(&RPAD, args, |index| index != 1, Type::Text)
}
