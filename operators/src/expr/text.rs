//! Functions on text. Positions and lengths count code points, from 1.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};

use super::display::Notation;
use super::evaluate::{Evaluated, Kernel};
use super::{Arithmetic, Expr, TypeError, conditional};
use crate::Type;
use crate::arrays::{MAX_TEXT_BYTES, Native, check_piece, collect};

/// The longest text that `replace`, padding and `||` make, which nested calls would otherwise multiply.
pub(super) const MAX_BUILT_BYTES: usize = 1 << 20;

/// One row of a call's arguments, none of which is NULL.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    arrays: &'a [ArrayRef],
    row: usize,
}

impl<'a> Row<'a> {
    pub(super) fn text(self, arg: usize) -> &'a str {
        self.arrays[arg].as_string::<i32>().value(self.row)
    }

    pub(super) fn integer(self, arg: usize) -> i64 {
        i64::values(&self.arrays[arg])[self.row]
    }

    pub(super) fn has(self, arg: usize) -> bool {
        arg < self.arrays.len()
    }

    /// What a `trim` removes.
    fn trims(self, c: char) -> bool {
        if self.has(1) {
            self.text(1).contains(c)
        } else {
            c.is_whitespace() && !c.is_control()
        }
    }
}

fn rows(arrays: &[ArrayRef]) -> impl ExactSizeIterator<Item = Option<Row<'_>>> {
    (0..arrays[0].len()).map(|row| {
        arrays
            .iter()
            .all(|array| array.is_valid(row))
            .then_some(Row { arrays, row })
    })
}

pub(super) fn texts<'a>(
    arrays: &'a [ArrayRef],
    f: impl Fn(Row<'a>) -> Option<Cow<'a, str>>,
) -> Evaluated {
    let mut built = StringBuilder::new();
    for row in rows(arrays) {
        let text = row.and_then(&f);
        let bytes = built.values_slice().len() + text.as_deref().map_or(0, str::len);
        check_piece(bytes, arrays[0].len())?;
        built.append_option(text.filter(|_| bytes <= MAX_TEXT_BYTES));
    }
    Ok(Arc::new(built.finish()))
}

fn slices<'a>(arrays: &'a [ArrayRef], f: impl Fn(Row<'a>) -> &'a str) -> Evaluated {
    texts(arrays, |row| Some(f(row).into()))
}

fn counts(arrays: &[ArrayRef], f: impl Fn(Row) -> usize) -> ArrayRef {
    collect(
        Type::BIGINT,
        rows(arrays).map(|row| Some(f(row?) as i64)),
        None,
    )
}

pub(super) fn verdicts(arrays: &[ArrayRef], mut f: impl FnMut(Row) -> Option<bool>) -> ArrayRef {
    Arc::new(BooleanArray::from_iter(rows(arrays).map(|row| f(row?))))
}

/// One code point for one, as in DuckDB.
pub(super) fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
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

/// A negative start counts from the end, and a negative length reaches back.
fn substring(row: Row<'_>) -> &str {
    let (text, position) = (row.text(0), row.integer(1));
    let start = if position < 0 {
        length(text) + position
    } else {
        position - 1
    };
    let end = if row.has(2) {
        start.saturating_add(row.integer(2))
    } else {
        i64::MAX
    };
    between(text, start.min(end), start.max(end))
}

fn split_part(row: Row<'_>) -> &str {
    let (text, separator, position) = (row.text(0), row.text(1), row.integer(2));
    // An empty separator also matches at both ends.
    let parts = text
        .split(separator)
        .filter(|part| !(separator.is_empty() && part.is_empty()));
    let parts: Vec<_> = parts.collect();
    let index = if position < 0 {
        parts.len() as i64 + position
    } else {
        position - 1
    };
    usize::try_from(index)
        .ok()
        .and_then(|index| parts.get(index))
        .unwrap_or(&"")
}

fn replace(row: Row<'_>) -> Option<Cow<'_, str>> {
    let (text, from, to) = (row.text(0), row.text(1), row.text(2));
    if from.is_empty() {
        return Some(text.into());
    }
    let added = text.matches(from).count().saturating_mul(to.len());
    (added <= MAX_BUILT_BYTES && text.len() <= MAX_BUILT_BYTES)
        .then(|| text.replace(from, to).into())
}

pub(super) static LENGTH: Kernel = Kernel::strict("length", |_, arrays| {
    counts(arrays, |row| row.text(0).chars().count())
});
pub(super) static STRPOS: Kernel = Kernel::strict("strpos", |_, arrays| {
    counts(arrays, |row| {
        row.text(0)
            .split_once(row.text(1))
            .map_or(0, |(before, _)| before.chars().count() + 1)
    })
});
pub(super) static LOWER: Kernel = Kernel::text("lower", |_, arrays| {
    texts(arrays, |row| Some(row.text(0).chars().map(lower).collect()))
});
pub(super) static UPPER: Kernel = Kernel::text("upper", |_, arrays| {
    texts(arrays, |row| Some(row.text(0).chars().map(upper).collect()))
});
pub(super) static REVERSE: Kernel = Kernel::text("reverse", |_, arrays| {
    texts(arrays, |row| Some(row.text(0).chars().rev().collect()))
});
pub(super) static TRIM: Kernel = Kernel::text("trim", |_, arrays| {
    slices(arrays, |row| row.text(0).trim_matches(|c| row.trims(c)))
});
pub(super) static LTRIM: Kernel = Kernel::text("ltrim", |_, arrays| {
    slices(arrays, |row| {
        row.text(0).trim_start_matches(|c| row.trims(c))
    })
});
pub(super) static RTRIM: Kernel = Kernel::text("rtrim", |_, arrays| {
    slices(arrays, |row| row.text(0).trim_end_matches(|c| row.trims(c)))
});
pub(super) static SUBSTRING: Kernel =
    Kernel::text("substring", |_, arrays| slices(arrays, substring));
pub(super) static SPLIT_PART: Kernel =
    Kernel::text("split_part", |_, arrays| slices(arrays, split_part));
pub(super) static REPLACE: Kernel = Kernel::text("replace", |_, arrays| texts(arrays, replace));
pub(super) static LEFT: Kernel = Kernel::text("left", |_, arrays| {
    slices(arrays, |row| {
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
    })
});
pub(super) static RIGHT: Kernel = Kernel::text("right", |_, arrays| {
    slices(arrays, |row| {
        let (text, count) = (row.text(0), row.integer(1));
        between(
            text,
            if count < 0 {
                count.saturating_neg()
            } else {
                length(text) - count
            },
            i64::MAX,
        )
    })
});
pub(super) static CONTAINS: Kernel = Kernel::strict("contains", |_, arrays| {
    verdicts(arrays, |row| Some(row.text(0).contains(row.text(1))))
});
pub(super) static STARTS_WITH: Kernel = Kernel::strict("starts_with", |_, arrays| {
    verdicts(arrays, |row| Some(row.text(0).starts_with(row.text(1))))
});
pub(super) static ENDS_WITH: Kernel = Kernel::strict("ends_with", |_, arrays| {
    verdicts(arrays, |row| Some(row.text(0).ends_with(row.text(1))))
});

static CONCATENATE: Kernel = Kernel {
    notation: Notation::Infix,
    ..Kernel::text("||", |_, arrays| {
        texts(arrays, |row| {
            let parts = || (0..arrays.len()).map(|arg| row.text(arg));
            (parts().map(str::len).sum::<usize>() <= MAX_BUILT_BYTES).then(|| parts().collect())
        })
    })
};

/// `kernel` on `args`, of which the first `texts` must be text and the others whole numbers.
pub(super) fn of_texts(
    kernel: &'static Kernel,
    args: &[Expr],
    texts: usize,
    ty: Type,
) -> Result<Expr, TypeError> {
    of_mixed(kernel, args, |index| index < texts, ty)
}

/// `kernel` on `args`, which must be text where `is_text` and whole numbers elsewhere.
pub(super) fn of_mixed(
    kernel: &'static Kernel,
    args: &[Expr],
    is_text: impl Fn(usize) -> bool,
    ty: Type,
) -> Result<Expr, TypeError> {
    let args = args.iter().enumerate().map(|(index, arg)| {
        let (wanted, fits) = if is_text(index) {
            (Type::Text, arg.ty == Type::Text)
        } else {
            (Type::BIGINT, matches!(arg.ty, Type::Integer { .. }))
        };
        if fits || arg.is_untyped_null() {
            return arg.clone().cast(wanted);
        }
        Err(TypeError::new(format!(
            "`{}` needs {wanted}, but this is {}",
            kernel.name, arg.ty
        ))
        .help("convert it with `CAST`"))
    });
    Ok(Expr::call(kernel, args.collect::<Result<_, _>>()?, ty))
}

/// As `||`, but it skips NULLs.
pub(super) fn concat(args: &[Expr]) -> Result<Expr, TypeError> {
    let parts = args
        .iter()
        .map(|arg| conditional::coalesce(&[arg.clone().cast(Type::Text)?, Expr::text("")]));
    Expr::concatenate(parts.collect::<Result<_, _>>()?)
}

/// Puts the separator before each part that is not NULL, and cuts the first one off.
pub(super) fn concat_ws(args: &[Expr]) -> Result<Expr, TypeError> {
    let separator = args[0].clone().cast(Type::Text)?;
    let parts = args[1..]
        .iter()
        .map(|part| Expr::concatenate(vec![separator.clone(), part.clone()]));
    let joined = concat(&parts.collect::<Result<Vec<_>, _>>()?)?;
    let cut = of_texts(&LENGTH, &[separator], 1, Type::BIGINT)?;
    let start = Expr::arithmetic(Arithmetic::Add, cut, Expr::native(1i64, Type::BIGINT))?;
    of_texts(&SUBSTRING, &[joined, start], 1, Type::Text)
}

impl Expr {
    /// `||`, which takes any type.
    pub fn concatenate(parts: Vec<Expr>) -> Result<Expr, TypeError> {
        let parts = parts.into_iter().map(|part| part.cast(Type::Text));
        Ok(Expr::call(
            &CONCATENATE,
            parts.collect::<Result<_, _>>()?,
            Type::Text,
        ))
    }
}
