//! Functions that work a row at a time, most of them on text, and what they share.

pub(super) mod basic;
pub(super) mod codes;
pub(super) mod format;
mod template;

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, StringArray};

use super::evaluate::{Evaluated, Kernel};
use super::{Expr, TypeError};
use crate::arrays::{MAX_TEXT_BYTES, Native, check_piece, collect, nulls_of};
use crate::{OperatorError, Type};

/// The longest text that `replace`, padding and `||` make, which nested calls would otherwise multiply.
pub(super) const MAX_BUILT_BYTES: usize = 1 << 20;

/// One row of a call's arguments, none of which is NULL.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    arrays: &'a [ArrayRef],
    /// The first arguments, where they are text, so that no row has to find that out.
    texts: [Option<&'a StringArray>; 2],
    row: usize,
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub(super) fn text(self, arg: usize) -> &'a str {
        let known = self.texts.get(arg).copied().flatten();
        (known.unwrap_or_else(|| self.arrays[arg].as_string())).value(self.row)
    }

    pub(super) fn integer(self, arg: usize) -> i64 {
        self.native(arg)
    }

    pub(super) fn native<T: Native>(self, arg: usize) -> T {
        T::values(&self.arrays[arg])[self.row]
    }

    pub(super) fn has(self, arg: usize) -> bool {
        arg < self.arrays.len()
    }
}

fn rows(arrays: &[ArrayRef]) -> impl ExactSizeIterator<Item = Option<Row<'_>>> {
    let nulls = nulls_of(arrays);
    let texts = [0, 1].map(|arg| arrays.get(arg)?.as_string_opt());
    (0..arrays[0].len()).map(move |row| {
        let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        is_valid.then_some(Row { arrays, texts, row })
    })
}

#[inline]
pub(super) fn append(
    built: &mut StringBuilder,
    text: Option<&str>,
    rows: usize,
) -> Result<(), OperatorError> {
    let bytes = built.values_slice().len() + text.map_or(0, str::len);
    check_piece(bytes, rows)?;
    built.append_option(text.filter(|_| bytes <= MAX_TEXT_BYTES));
    Ok(())
}

pub(super) fn texts<'a>(
    arrays: &'a [ArrayRef],
    mut f: impl FnMut(Row<'a>) -> Option<Cow<'a, str>>,
) -> Evaluated {
    let mut built = StringBuilder::new();
    for row in rows(arrays) {
        append(&mut built, row.and_then(&mut f).as_deref(), arrays[0].len())?;
    }
    Ok(Arc::new(built.finish()))
}

pub(super) fn slices<'a>(arrays: &'a [ArrayRef], f: impl Fn(Row<'a>) -> &'a str) -> Evaluated {
    texts(arrays, |row| Some(f(row).into()))
}

/// What `write` puts into an empty buffer for each row, so that no row needs an allocation.
pub(super) fn written<'a>(
    arrays: &'a [ArrayRef],
    mut write: impl FnMut(Row<'a>, &mut String) -> Option<()>,
) -> Evaluated {
    let (mut built, mut text) = (StringBuilder::new(), String::new());
    for row in rows(arrays) {
        text.clear();
        let outcome = row.and_then(|row| write(row, &mut text));
        append(&mut built, outcome.map(|()| &*text), arrays[0].len())?;
    }
    Ok(Arc::new(built.finish()))
}

pub(super) fn integers<'a>(
    arrays: &'a [ArrayRef],
    ty: Type,
    mut f: impl FnMut(Row<'a>) -> Option<i64>,
) -> ArrayRef {
    collect(ty, rows(arrays).map(|row| f(row?)), None)
}

pub(super) fn verdicts<'a>(
    arrays: &'a [ArrayRef],
    mut f: impl FnMut(Row<'a>) -> Option<bool>,
) -> ArrayRef {
    Arc::new(BooleanArray::from_iter(rows(arrays).map(|row| f(row?))))
}

/// A function from its name, its arity, a pattern for the positions of the arguments that are
/// texts and not whole numbers, its kind of result, and what it does with one row.
macro_rules! by_row {
    (@ $name:literal, $arity:expr, $texts:pat, $ty:expr, $form:ident, $body:expr) => {
        $crate::expr::functions::function($name, $arity, |args| {
            use $crate::expr::evaluate::Kernel;
            static KERNEL: Kernel = Kernel::$form($name, $body);
            $crate::expr::text::of_mixed(&KERNEL, args, |index| matches!(index, $texts), $ty)
        })
    };
    ($name:literal, $arity:expr, $texts:pat, verdicts, $f:expr) => {
        by_row!(@ $name, $arity, $texts, $crate::Type::Boolean, strict, |_, arrays| {
            $crate::expr::text::verdicts(arrays, $f)
        })
    };
    ($name:literal, $arity:expr, $texts:pat, $texts_by:ident, $f:expr) => {
        by_row!(@ $name, $arity, $texts, $crate::Type::Text, text, |_, arrays| {
            $crate::expr::text::$texts_by(arrays, $f)
        })
    };
    ($name:literal, $arity:expr, $texts:pat, $ty:expr, $f:expr) => {
        by_row!(@ $name, $arity, $texts, $ty, strict, |call, arrays| {
            $crate::expr::text::integers(arrays, call.ty, $f)
        })
    };
}
pub(super) use by_row;

/// One code point for one, as in DuckDB.
pub(super) fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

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
            (Type::Text, matches!(arg.ty, Type::Text | Type::Json))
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
