//! The casts that SQL inserts unasked.

use super::cast::fit_integer;
use super::{Expr, TypeError};
use crate::{Column, Type};

impl Expr {
    /// As [`cast`](Self::cast), but a constant that does not convert is a mistake in the query.
    pub fn coerce(self, ty: Type) -> Result<Expr, TypeError> {
        let written = self.is_untyped().then(|| self.clone());
        let converted = self.cast(ty)?;
        match written {
            Some(written) if converted.value().is_none() => Err(TypeError::new(format!(
                "{} is not a valid {ty}",
                written.show(&|_| String::new())
            ))),
            _ => Ok(converted),
        }
    }

    /// The expression itself, if it is a number as `user` needs.
    pub(crate) fn numeric(self, user: &str) -> Result<Expr, TypeError> {
        if self.ty.is_numeric() {
            return Ok(self);
        }
        let error = TypeError::new(format!("`{user}` needs a number, but this is {}", self.ty));
        Err(match self.ty {
            Type::Text | Type::Json | Type::Boolean => {
                error.help("convert it with `CAST(... AS DOUBLE)`")
            }
            _ => error,
        })
    }

    /// The expression as a truth value. A number is true unless it is 0.
    pub fn condition(self) -> Result<Expr, TypeError> {
        if self.ty == Type::Boolean || self.ty.is_numeric() || self.is_untyped() {
            return self.coerce(Type::Boolean);
        }
        Err(TypeError::new(format!(
            "a condition must be BOOLEAN, but this is {}",
            self.ty
        ))
        .help("compare it with something, or use `IS NOT NULL`"))
    }
}

/// The type in which all of `exprs` can meet.
pub fn common_type<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Result<Type, TypeError> {
    let mut exprs: Vec<_> = exprs
        .into_iter()
        .filter(|expr| !expr.is_untyped_null())
        .collect();
    // Those that adapt come last, and quoted text, which adapts to anything, last of all.
    exprs.sort_by_key(|expr| (expr.is_untyped(), expr.ty == Type::Text));
    let Some((first, rest)) = exprs.split_first() else {
        return Ok(Type::INT);
    };
    rest.iter().try_fold(first.ty, |common, expr| {
        let fits = match (common, expr.as_integer()) {
            (Type::Integer { bits }, Some(value)) => fit_integer(value, bits).is_some(),
            _ => expr.ty == Type::Text || expr.ty.item().and(common.item()).is_some(),
        };
        if fits && expr.is_untyped() {
            return Ok(common);
        }
        wider(common, expr.ty).ok_or_else(|| {
            TypeError::new(format!("cannot mix {common} and {}", expr.ty))
                .help("convert one of them with `CAST`")
        })
    })
}

pub(super) fn coerce_all(
    exprs: impl IntoIterator<Item = Expr>,
    ty: Type,
) -> Result<Vec<Expr>, TypeError> {
    exprs.into_iter().map(|expr| expr.coerce(ty)).collect()
}

/// Structs must have the same fields, in any order.
fn wider_nested(a: Type, b: Type) -> Option<Type> {
    if let Some(item) = a.item() {
        return Type::list(wider(item, b.item()?)?).ok();
    }
    let fields = a
        .fields()
        .filter(|own| Some(own.len()) == b.fields().map(<[_]>::len))?;
    let field =
        |Column { name, ty }: &Column| Some(Column::new(name, wider(*ty, b.field(name)?.ty)?));
    Type::structure(fields.iter().map(field).collect::<Option<_>>()?).ok()
}

fn wider(a: Type, b: Type) -> Option<Type> {
    match (a, b) {
        _ if a == b => Some(a),
        (Type::Json, _) | (_, Type::Json) => Some(Type::Json),
        (Type::Nested(_), Type::Nested(_)) => wider_nested(a, b),
        (Type::Integer { bits: a }, Type::Integer { bits: b }) => {
            Some(Type::Integer { bits: a.max(b) })
        }
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Some(Type::Timestamp),
        (Type::Boolean, number) | (number, Type::Boolean) => number.is_numeric().then_some(number),
        (Type::Double, number) | (number, Type::Double) => {
            number.is_numeric().then_some(Type::Double)
        }
        _ => {
            let ((precision_a, scale_a), (precision_b, scale_b)) = (a.digits()?, b.digits()?);
            let scale = scale_a.max(scale_b);
            let whole = (precision_a - scale_a).max(precision_b - scale_b);
            Some(Type::Decimal {
                precision: (whole + scale).min(Type::MAX_PRECISION),
                scale,
            })
        }
    }
}
