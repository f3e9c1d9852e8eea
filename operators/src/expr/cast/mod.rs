//! `CAST` and `TRY_CAST`.

mod from_text;
mod nested;
mod to_text;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, new_null_array};
use arrow_buffer::BooleanBuffer;

pub use from_text::parse_boolean;
pub(super) use from_text::parse_exact;
pub use to_text::to_text;
pub(super) use to_text::{write_decimal, write_double, write_time};

use super::display::Notation;
use super::evaluate::{Body, Kernel};
use super::{Expr, TypeError, decimal};
use crate::arrays::{Native, booleans, map};
use crate::{DAY, Type};

static CAST: Kernel = Kernel {
    name: "CAST",
    notation: Notation::Cast,
    body: Body::Strict(|call, arrays| convert(&arrays[0], call.args[0].ty, call.ty)),
};

/// Lazy only so that its NULLs, which the query asked for, are not counted as failures.
static TRY_CAST: Kernel = Kernel {
    name: "TRY_CAST",
    notation: Notation::Cast,
    body: Body::Lazy(|call, evaluator, wanted| {
        Ok(convert(
            &evaluator.run(&call.args[0], wanted)?,
            call.args[0].ty,
            call.ty,
        ))
    }),
};

impl Expr {
    pub fn cast(self, to: Type) -> Result<Expr, TypeError> {
        self.cast_with(&CAST, to)
    }

    pub fn try_cast(self, to: Type) -> Result<Expr, TypeError> {
        self.cast_with(&TRY_CAST, to)
    }

    fn cast_with(self, kernel: &'static Kernel, to: Type) -> Result<Expr, TypeError> {
        if self.is_untyped_null() {
            return Ok(Expr::literal(new_null_array(&to.arrow(), 1), to));
        }
        if self.ty == to && !self.is_untyped() {
            return Ok(self);
        }
        if self.ty != to
            && let Some(cast) = nested::cast(&self, to, *kernel == TRY_CAST)
        {
            return cast;
        }
        let both = |family: fn(Type) -> bool| family(self.ty) && family(to);
        let possible = self.ty == to
            || both(|ty| matches!(ty, Type::Json | Type::Text))
            || both(|ty| ty.is_numeric() || matches!(ty, Type::Boolean | Type::Text))
            || both(|ty| matches!(ty, Type::Date | Type::Timestamp | Type::Text));
        if !possible {
            return Err(TypeError::new(format!(
                "cannot convert {} to {to}",
                self.ty
            )));
        }
        Ok(Expr::call(kernel, vec![self], to))
    }
}

/// `value`, if a signed integer of `bits` bits holds it.
pub(super) fn fit_integer(value: i64, bits: u8) -> Option<i64> {
    let spare = 64 - bits;
    (value << spare >> spare == value).then_some(value)
}

fn convert(array: &ArrayRef, from: Type, to: Type) -> ArrayRef {
    match (from, to) {
        (Type::Nested(_), _) | (_, Type::Text) => to_text(array, from),
        (Type::Text, _) => from_text::from_text(array.as_string(), to),
        (Type::Boolean, _) => {
            let bits = array.as_boolean().values().iter().map(i64::from).collect();
            from_integer(&i64::array(Type::INT, bits, array.nulls().cloned()), to)
        }
        (Type::Integer { .. }, _) => from_integer(array, to),
        (Type::Double, _) => from_double(array, to),
        (Type::Decimal { scale, .. }, _) => from_decimal(array, scale, to),
        (_, Type::Date) => map(array, to, |time: i64| {
            time.checked_sub(time.rem_euclid(DAY))
        }),
        _ => array.clone(),
    }
}

fn from_integer(array: &ArrayRef, to: Type) -> ArrayRef {
    match to {
        Type::Integer { bits } => map(array, to, |value| fit_integer(value, bits)),
        Type::Double => map(array, to, |value: i64| Some(value as f64)),
        Type::Decimal { precision, scale } => map(array, to, |value: i64| {
            decimal::fit(decimal::shift(value.into(), scale.into())?, precision)
        }),
        _ => is_not_zero::<i64>(array),
    }
}

fn from_double(array: &ArrayRef, to: Type) -> ArrayRef {
    const INTEGER_LIMIT: f64 = -(i64::MIN as f64);
    match to {
        Type::Integer { bits } => map(array, to, |value: f64| {
            let fits = (-INTEGER_LIMIT..INTEGER_LIMIT).contains(&value);
            fit_integer(fits.then(|| value.round_ties_even() as i64)?, bits)
        }),
        Type::Decimal { precision, scale } => {
            let unit = decimal::power_of_ten(scale) as f64;
            // `as` saturates, and a saturated value fits no precision.
            map(array, to, |value: f64| {
                decimal::fit(
                    (!value.is_nan()).then(|| (value * unit).round() as i128)?,
                    precision,
                )
            })
        }
        _ => is_not_zero::<f64>(array),
    }
}

fn from_decimal(array: &ArrayRef, from_scale: u8, to: Type) -> ArrayRef {
    let rescale =
        |value, scale: u8| decimal::shift(value, i64::from(scale) - i64::from(from_scale));
    match to {
        Type::Integer { bits } => map(array, to, |value| {
            fit_integer(rescale(value, 0)?.try_into().ok()?, bits)
        }),
        Type::Double => map(array, to, |value| {
            Some(decimal::to_double(value, from_scale))
        }),
        Type::Decimal { precision, scale } => map(array, to, |value| {
            decimal::fit(rescale(value, scale)?, precision)
        }),
        _ => is_not_zero::<i128>(array),
    }
}

fn is_not_zero<T: Native>(array: &ArrayRef) -> ArrayRef {
    let values = T::values(array);
    let verdicts = BooleanBuffer::collect_bool(values.len(), |row| values[row] != T::default());
    booleans(verdicts, array.nulls().cloned())
}
