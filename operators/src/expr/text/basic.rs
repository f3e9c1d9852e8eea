//! Measuring, searching, cutting and joining text. Positions and lengths count code points, from 1.

use super::{MAX_BUILT_BYTES, Row, by_row, lower, written};
use crate::Type;
use crate::expr::display::Notation;
use crate::expr::evaluate::Kernel;
use crate::expr::functions::{ScalarFunction, call, function};
use crate::expr::{Arithmetic, Expr, TypeError, conditional, lists};

pub(in crate::expr) static FUNCTIONS: &[ScalarFunction] = &[
    function("concat", 1..=usize::MAX, concat),
    function("concat_ws", 2..=usize::MAX, concat_ws),
    by_row!("length", 1..=1, 0, Type::BIGINT, |row| Some(length(
        row.text(0)
    ))),
    by_row!("strlen", 1..=1, 0, Type::BIGINT, |row| Some(
        row.text(0).len() as i64
    )),
    by_row!("bit_length", 1..=1, 0, Type::BIGINT, |row| Some(
        row.text(0).len() as i64 * 8
    )),
    by_row!("strpos", 2..=2, 0.., Type::BIGINT, |row| {
        let found = row.text(0).split_once(row.text(1));
        Some(found.map_or(0, |(before, _)| length(before) + 1))
    }),
    by_row!("hamming", 2..=2, 0.., Type::BIGINT, |row| {
        let (a, b) = (row.text(0), row.text(1));
        let differences = a.chars().zip(b.chars()).filter(|(a, b)| a != b);
        (length(a) == length(b) && !a.is_empty()).then(|| differences.count() as i64)
    }),
    by_row!("contains", 2..=2, 0.., verdicts, |row| Some(
        row.text(0).contains(row.text(1))
    )),
    by_row!("starts_with", 2..=2, 0.., verdicts, |row| Some(
        row.text(0).starts_with(row.text(1))
    )),
    by_row!("ends_with", 2..=2, 0.., verdicts, |row| Some(
        row.text(0).ends_with(row.text(1))
    )),
    by_row!("lower", 1..=1, 0, written, |row, out| recase(
        row.text(0),
        str::make_ascii_lowercase,
        lower,
        out
    )),
    by_row!("upper", 1..=1, 0, written, |row, out| recase(
        row.text(0),
        str::make_ascii_uppercase,
        upper,
        out
    )),
    by_row!("reverse", 1..=1, 0, written, |row, out| put(
        row.text(0).chars().rev(),
        out
    )),
    by_row!("trim", 1..=2, 0.., slices, |row| row
        .text(0)
        .trim_matches(|c| trims(row, c))),
    by_row!("ltrim", 1..=2, 0.., slices, |row| row
        .text(0)
        .trim_start_matches(|c| trims(row, c))),
    by_row!("rtrim", 1..=2, 0.., slices, |row| row
        .text(0)
        .trim_end_matches(|c| trims(row, c))),
    by_row!("substring", 2..=3, 0, slices, substring),
    by_row!("split_part", 3..=3, 0 | 1, slices, split_part),
    by_row!("left", 2..=2, 0, slices, |row| {
        let (text, count) = (row.text(0), row.integer(1));
        between(
            text,
            0,
            if count < 0 {
                length(text) + count
            } else {
                count
            },
        )
    }),
    by_row!("right", 2..=2, 0, slices, |row| {
        let (text, count) = (row.text(0), row.integer(1));
        let start = if count < 0 {
            count.saturating_neg()
        } else {
            length(text) - count
        };
        between(text, start, i64::MAX)
    }),
    by_row!("replace", 3..=3, 0.., written, replace),
    by_row!("translate", 3..=3, 0.., written, translator()),
];

static CONCATENATE: Kernel = Kernel {
    notation: Notation::Infix,
    ..Kernel::text("||", |_, arrays| {
        written(arrays, |row, out| {
            let parts = || (0..arrays.len()).map(|arg| row.text(arg));
            (parts().map(str::len).sum::<usize>() <= MAX_BUILT_BYTES).then(|| out.extend(parts()))
        })
    })
};

fn put(chars: impl Iterator<Item = char>, out: &mut String) -> Option<()> {
    out.extend(chars);
    Some(())
}

fn recase(text: &str, ascii: fn(&mut str), any: fn(char) -> char, out: &mut String) -> Option<()> {
    if !text.is_ascii() {
        return put(text.chars().map(any), out);
    }
    out.push_str(text);
    ascii(out);
    Some(())
}

/// What a `trim` removes.
fn trims(row: Row, c: char) -> bool {
    if row.has(1) {
        row.text(1).contains(c)
    } else {
        c.is_whitespace() && !c.is_control()
    }
}

fn upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    match (mapped.next(), mapped.next()) {
        (Some(single), None) => single,
        _ if c == 'ß' => 'ẞ',
        _ => c,
    }
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// The code points from `start` up to `end`, counted from 0, as far as there are any.
fn between(text: &str, start: i64, end: i64) -> &str {
    let offset = |position: i64| {
        let found = text
            .char_indices()
            .nth(position.clamp(0, text.len() as i64) as usize);
        found.map_or(text.len(), |(offset, _)| offset)
    };
    &text[offset(start)..offset(end.max(start))]
}

/// Counts from 0. A negative position counts from the end.
fn index(text: &str, position: i64) -> i64 {
    if position < 0 {
        length(text) + position
    } else {
        position - 1
    }
}

/// A negative length reaches back.
fn substring(row: Row<'_>) -> &str {
    let text = row.text(0);
    let start = index(text, row.integer(1));
    let end = if row.has(2) {
        start.saturating_add(row.integer(2))
    } else {
        i64::MAX
    };
    between(text, start.min(end), start.max(end))
}

fn split_part(row: Row<'_>) -> &str {
    let (text, separator, position) = (row.text(0), row.text(1), row.integer(2));
    if let (&[byte], 1..) = (separator.as_bytes(), position) {
        let (mut ends, mut start) = (memchr::memchr_iter(byte, text.as_bytes()), 0);
        for _ in 1..position {
            let Some(end) = ends.next() else { return "" };
            start = end + 1;
        }
        return &text[start..ends.next().unwrap_or(text.len())];
    }
    // An empty separator also matches at both ends.
    let parts = || {
        text.split(separator)
            .filter(|part| !(separator.is_empty() && part.is_empty()))
    };
    let index = if position < 0 {
        parts().count() as i64 + position
    } else {
        position - 1
    };
    usize::try_from(index)
        .ok()
        .and_then(|index| parts().nth(index))
        .unwrap_or("")
}

fn replace(row: Row, out: &mut String) -> Option<()> {
    let (text, from, to) = (row.text(0), row.text(1), row.text(2));
    if from.is_empty() {
        return put(text.chars(), out);
    }
    let added = text.matches(from).count().saturating_mul(to.len());
    let parts = text.split(from).flat_map(|part| [to, part]).skip(1);
    (added <= MAX_BUILT_BYTES && text.len() <= MAX_BUILT_BYTES).then(|| out.extend(parts))
}

/// Keeps its table for as long as the rows ask for the same one.
fn translator<'a>() -> impl FnMut(Row<'a>, &mut String) -> Option<()> {
    let (mut asked, mut table) = (("", ""), foldhash::HashMap::default());
    move |row, out| {
        if asked != (row.text(1), row.text(2)) {
            asked = (row.text(1), row.text(2));
            table.clear();
            let mut to = asked.1.chars();
            for from in asked.0.chars() {
                table.entry(from).or_insert(to.next());
            }
        }
        let translate = |c| table.get(&c).copied().unwrap_or(Some(c));
        put(row.text(0).chars().filter_map(translate), out)
    }
}

/// As `||`, but it skips NULLs.
fn concat(args: &[Expr]) -> Result<Expr, TypeError> {
    let parts = args
        .iter()
        .map(|arg| conditional::coalesce(&[arg.clone().cast(Type::Text)?, Expr::text("")]));
    Expr::concatenate(parts.collect::<Result<_, _>>()?)
}

/// Puts the separator before each part that is not NULL, and cuts the first one off.
fn concat_ws(args: &[Expr]) -> Result<Expr, TypeError> {
    let separator = args[0].clone().cast(Type::Text)?;
    let parts = args[1..]
        .iter()
        .map(|part| Expr::concatenate(vec![separator.clone(), part.clone()]));
    let joined = concat(&parts.collect::<Result<Vec<_>, _>>()?)?;
    let cut = call("length", &[separator])?;
    let start = Expr::arithmetic(Arithmetic::Add, cut, Expr::native(1i64, Type::BIGINT))?;
    call("substring", &[joined, start])
}

impl Expr {
    /// `text[from:to]`. Both ends are included, and a negative one counts from the end.
    pub(in crate::expr) fn text_slice(
        self,
        from: Option<Expr>,
        to: Option<Expr>,
    ) -> Result<Expr, TypeError> {
        let or = |end: Option<Expr>, usual: i64| {
            end.unwrap_or_else(|| Expr::native(usual, Type::BIGINT))
        };
        let slice = by_row!("[:]", 3..=3, 0, slices, |row| {
            let (text, from, to) = (row.text(0), row.integer(1), row.integer(2));
            between(text, index(text, from), index(text, to).saturating_add(1))
        });
        slice.call(&[self, or(from, 1), or(to, -1)])
    }

    /// `||`, which takes any type.
    pub fn concatenate(parts: Vec<Expr>) -> Result<Expr, TypeError> {
        if parts.iter().any(|part| part.ty.item().is_some()) {
            return lists::concatenate(parts);
        }
        let parts = parts.into_iter().map(|part| part.cast(Type::Text));
        Ok(Expr::call(
            &CONCATENATE,
            parts.collect::<Result<_, _>>()?,
            Type::Text,
        ))
    }
}
