//! `printf` and `format`, which differ only in how their templates are spelled.

use std::fmt::Write;
use std::iter::repeat_n;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;

use super::template::{Field, Piece, Syntax};
use super::{MAX_BUILT_BYTES, Row, written};
use crate::Type;
use crate::expr::cast::write_double;
use crate::expr::evaluate::{Call, Evaluated, Kernel};
use crate::expr::functions::{ScalarFunction, function};
use crate::expr::{Expr, TypeError};

const DEFAULT_PRECISION: usize = 6;
/// The type of a sum of integers.
const HUGE: Type = Type::widest_decimal(0);

static PRINTF: Kernel = Kernel::text("printf", |call, arrays| run(Syntax::Percent, call, arrays));
static FORMAT: Kernel = Kernel::text("format", |call, arrays| run(Syntax::Braces, call, arrays));

pub(in crate::expr) static FUNCTIONS: &[ScalarFunction] = &[
    function("printf", 1..=usize::MAX, |args| {
        build(&PRINTF, Syntax::Percent, args)
    }),
    function("format", 1..=usize::MAX, |args| {
        build(&FORMAT, Syntax::Braces, args)
    }),
];

fn build(kernel: &'static Kernel, syntax: Syntax, args: &[Expr]) -> Result<Expr, TypeError> {
    let wrong = |why: String| TypeError::new(format!("`{}` {why}", kernel.name));
    let template = args[0]
        .as_text()
        .ok_or_else(|| wrong("needs a constant format".into()))?;
    let pieces = syntax.parse(template).map_err(|rest| {
        wrong(format!("cannot read its format at `{rest}`"))
            .help("docs/functions.md lists the specifiers")
    })?;
    for piece in pieces {
        let Piece::Field(Field { arg, kind, .. }) = piece else {
            continue;
        };
        let value = args
            .get(arg)
            .ok_or_else(|| wrong(format!("has no value {arg} for its format")))?;
        let kinds = match value.ty {
            Type::Boolean => "sdiuxXobc",
            Type::Integer { .. } | HUGE => "diuxXobc",
            Type::Double | Type::Decimal { .. } => "fFeEgG",
            _ => "s",
        };
        if let Some(kind) = kind.filter(|kind| !kinds.contains(*kind) && !value.is_untyped_null()) {
            return Err(wrong(format!("cannot write {} as `{kind}`", value.ty))
                .help("convert it with `CAST`"));
        }
    }
    let operands = args.iter().cloned().map(|arg| match arg.ty {
        Type::Boolean | Type::Integer { .. } | HUGE => Ok(arg),
        Type::Double | Type::Decimal { .. } => arg.cast(Type::Double),
        _ => arg.cast(Type::Text),
    });
    Ok(Expr::call(
        kernel,
        operands.collect::<Result<_, _>>()?,
        Type::Text,
    ))
}

fn run(syntax: Syntax, call: &Call, arrays: &[ArrayRef]) -> Evaluated {
    let pieces = call.args[0]
        .as_text()
        .and_then(|template| syntax.parse(template).ok());
    let mut body = String::new();
    written(arrays, |row, out| {
        for piece in pieces.as_ref()? {
            match piece {
                Piece::Plain(text) => out.push_str(text),
                Piece::Field(field) => {
                    body.clear();
                    let sign = field.write(syntax, call.args[field.arg].ty, row, &mut body)?;
                    field.pad(sign, &body, out);
                }
            }
            if out.len() > MAX_BUILT_BYTES {
                return None;
            }
        }
        Some(())
    })
}

/// What sets a number apart from text.
#[derive(Clone, Copy)]
struct Prefix {
    negative: bool,
    base: &'static str,
}

impl Field {
    /// Writes the value without its sign, and gives the prefix if it is a number.
    fn write(
        &self,
        syntax: Syntax,
        ty: Type,
        row: Row,
        body: &mut String,
    ) -> Option<Option<Prefix>> {
        let truth = || row.arrays[self.arg].as_boolean().value(row.row);
        let text = match ty {
            Type::Text => row.text(self.arg),
            Type::Boolean if matches!(self.kind, None | Some('s')) => {
                ["false", "true"][usize::from(truth())]
            }
            Type::Boolean => return self.integer(syntax, truth().into(), body),
            Type::Double => return self.double(row.native(self.arg), body).map(Some),
            HUGE => return self.integer(syntax, row.native(self.arg), body),
            _ => return self.integer(syntax, row.integer(self.arg).into(), body),
        };
        body.extend(text.chars().take(self.precision.unwrap_or(usize::MAX)));
        Some(None)
    }

    fn integer(&self, syntax: Syntax, value: i128, body: &mut String) -> Option<Option<Prefix>> {
        let is_unsigned = syntax == Syntax::Percent && !matches!(self.kind, Some('d' | 'i'));
        let value = match i64::try_from(value) {
            Ok(value) if is_unsigned => value.cast_unsigned().into(),
            _ => value,
        };
        let (size, least) = (value.unsigned_abs(), self.precision.unwrap_or(0));
        let (base, outcome) = match self.kind {
            Some('c') => {
                body.push(u8::try_from(value).ok().filter(u8::is_ascii)?.into());
                return Some(None);
            }
            Some('x') => ("0x", write!(body, "{size:0least$x}")),
            Some('X') => ("0X", write!(body, "{size:0least$X}")),
            Some('o') => (
                if size > 0 { "0" } else { "" },
                write!(body, "{size:0least$o}"),
            ),
            Some('b') => ("0b", write!(body, "{size:0least$b}")),
            _ => ("", write!(body, "{size:0least$}")),
        };
        outcome.ok()?;
        self.group(body);
        let base = if self.alternate { base } else { "" };
        Some(Some(Prefix {
            negative: value < 0,
            base,
        }))
    }

    fn double(&self, value: f64, body: &mut String) -> Option<Prefix> {
        let (size, places) = (value.abs(), self.precision.unwrap_or(DEFAULT_PRECISION));
        match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            kind if !size.is_finite() || (kind, self.precision) == (None, None) => {
                write_double(body, size).ok()?
            }
            Some('f') => write!(body, "{size:.places$}").ok()?,
            Some('e') => {
                let exponent = mantissa(size, places, body)?;
                write!(body, "e{exponent:+03}").ok()?;
            }
            kind => general(size, places.max(1), kind.is_some() && !self.alternate, body)?,
        }
        if self.kind.is_some_and(|kind| kind.is_ascii_uppercase()) {
            body.make_ascii_uppercase();
        }
        self.group(body);
        Some(Prefix {
            negative: value.is_sign_negative() && !value.is_nan(),
            base: "",
        })
    }

    /// Sets the thousands apart.
    fn group(&self, body: &mut String) {
        if let Some(separator) = self.thousands {
            let whole = body.bytes().take_while(u8::is_ascii_digit).count();
            for place in (1..whole.saturating_sub(2)).rev().step_by(3) {
                body.insert(place, separator);
            }
        }
    }

    fn pad(&self, prefix: Option<Prefix>, body: &str, out: &mut String) {
        let (sign, base) = match prefix {
            Some(Prefix {
                negative: true,
                base,
            }) => (Some('-'), base),
            Some(Prefix { base, .. }) => (self.plus, base),
            None => (None, ""),
        };
        let length = sign.iter().count() + base.len() + body.chars().count();
        let missing = self.width.saturating_sub(length);
        let (before, zeros) = match (self.align, prefix) {
            (None | Some('>'), Some(_)) if self.zeros => (0, missing),
            (Some('<'), _) | (None, None) => (0, 0),
            (Some('^'), _) => (missing / 2, 0),
            _ => (missing, 0),
        };
        let fill = |count| repeat_n(self.fill.unwrap_or(' '), count);
        out.extend(
            fill(before)
                .chain(sign)
                .chain(base.chars())
                .chain(repeat_n('0', zeros)),
        );
        out.push_str(body);
        out.extend(fill(missing - before - zeros));
    }
}

/// Writes the part of scientific notation before the `e`, and gives the exponent.
fn mantissa(size: f64, places: usize, body: &mut String) -> Option<i64> {
    write!(body, "{size:.places$e}").ok()?;
    let mark = body.rfind('e')?;
    let exponent = body[mark + 1..].parse().ok();
    body.truncate(mark);
    exponent
}

/// So many significant digits, with an exponent only if the number is very large or small.
fn general(size: f64, digits: usize, trim: bool, body: &mut String) -> Option<()> {
    let exponent = mantissa(size, digits - 1, body)?;
    let is_plain = (-4..digits as i64).contains(&exponent);
    if is_plain {
        body.clear();
        write!(body, "{size:.*}", (digits as i64 - 1 - exponent) as usize).ok()?;
    }
    if trim && body.contains('.') {
        body.truncate(body.trim_end_matches('0').trim_end_matches('.').len());
    }
    if !is_plain {
        write!(body, "e{exponent:+03}").ok()?;
    }
    Some(())
}
