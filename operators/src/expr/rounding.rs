//! `floor`, `ceil`, `trunc` and `round`.

use arrow_array::ArrayRef;

use super::cast::fit_integer;
use super::display::Notation;
use super::evaluate::{Body, Call, Kernel};
use super::{Expr, TypeError, decimal};
use crate::Type;
use crate::arrays::{map, map_pairs};

static FLOOR: Kernel = Kernel {
    name: "floor",
    notation: Notation::Function,
    body: Body::Strict(|call, arrays| to_whole(call, &arrays[0], f64::floor, i128::div_euclid)),
};

static CEIL: Kernel = Kernel {
    name: "ceil",
    notation: Notation::Function,
    body: Body::Strict(|call, arrays| {
        to_whole(call, &arrays[0], f64::ceil, |value, unit| {
            value / unit + i128::from(value % unit > 0)
        })
    }),
};

static TRUNC: Kernel = Kernel::strict("trunc", |call, arrays| {
    to_whole(call, &arrays[0], f64::trunc, |value, unit| value / unit)
});

static ROUND: Kernel = Kernel {
    name: "round",
    notation: Notation::Function,
    body: Body::Strict(run_round),
};

pub(super) fn floor(args: &[Expr]) -> Result<Expr, TypeError> {
    whole(&FLOOR, &args[0])
}

pub(super) fn ceil(args: &[Expr]) -> Result<Expr, TypeError> {
    whole(&CEIL, &args[0])
}

pub(super) fn trunc(args: &[Expr]) -> Result<Expr, TypeError> {
    match args[0].ty {
        Type::Integer { .. } => Ok(args[0].clone()),
        _ => whole(&TRUNC, &args[0]),
    }
}

fn whole(kernel: &'static Kernel, arg: &Expr) -> Result<Expr, TypeError> {
    let arg = arg.clone().numeric(kernel.name)?;
    Ok(match arg.ty {
        Type::Decimal { precision, .. } => Expr::call(
            kernel,
            vec![arg],
            Type::Decimal {
                precision,
                scale: 0,
            },
        ),
        _ => Expr::call(kernel, vec![arg.cast(Type::Double)?], Type::Double),
    })
}

fn to_whole(
    call: &Call,
    array: &ArrayRef,
    double: impl Fn(f64) -> f64,
    divide: impl Fn(i128, i128) -> i128,
) -> ArrayRef {
    match call.args[0].ty {
        Type::Decimal { scale, .. } => map(array, call.ty, |value| {
            Some(divide(value, decimal::power_of_ten(scale)))
        }),
        _ => map(array, call.ty, |value| Some(double(value))),
    }
}

pub(super) fn round(args: &[Expr]) -> Result<Expr, TypeError> {
    let value = args[0].clone().numeric("round")?;
    let places = args
        .get(1)
        .cloned()
        .unwrap_or_else(|| Expr::native(0i64, Type::INT));
    if !matches!(places.ty, Type::Integer { .. }) {
        return Err(TypeError::new(format!(
            "`round` needs a whole number of places, but this is {}",
            places.ty
        )));
    }
    let ty = match (value.ty, places.as_integer()) {
        (Type::Decimal { precision, scale }, Some(places)) => Type::Decimal {
            precision,
            scale: places.clamp(0, scale.into()) as u8,
        },
        (Type::Decimal { .. }, None) => {
            return Err(TypeError::new(
                "`round` of a DECIMAL needs a constant number of places".into(),
            ));
        }
        (ty, _) => ty,
    };
    Ok(Expr::call(&ROUND, vec![value, places], ty))
}

fn run_round(call: &Call, arrays: &[ArrayRef]) -> ArrayRef {
    match (call.args[0].ty, call.ty) {
        (Type::Decimal { scale: from, .. }, Type::Decimal { precision, scale }) => {
            map_pairs(arrays, call.ty, |value, places| {
                decimal::fit(round_exact(value, from, places, scale)?, precision)
            })
        }
        (_, Type::Integer { bits }) => map_pairs(arrays, call.ty, |value: i64, places| {
            fit_integer(
                round_exact(value.into(), 0, places, 0)?.try_into().ok()?,
                bits,
            )
        }),
        _ => map_pairs(arrays, call.ty, |value, places| {
            Some(round_double(value, places))
        }),
    }
}

/// Rounds a value of scale `from` to `places`, and gives it the scale `to`.
fn round_exact(value: i128, from: u8, places: i64, to: u8) -> Option<i128> {
    let places = places.clamp(i32::MIN.into(), from.into());
    decimal::shift(
        decimal::shift(value, places - i64::from(from))?,
        i64::from(to) - places,
    )
}

fn round_double(value: f64, places: i64) -> f64 {
    let power = 10f64.powf(places.unsigned_abs() as f64);
    let (rounded, on_overflow) = if places < 0 && value.is_finite() {
        ((value / power).round() * power, 0.0)
    } else {
        (round_product(value, power) / power, value)
    };
    if rounded.is_finite() {
        rounded
    } else {
        on_overflow
    }
}

/// A product can land on a half that the exact product falls short of, as 32.15 times 10 does.
fn round_product(value: f64, power: f64) -> f64 {
    let product = value * power;
    if product.fract().abs() == 0.5 && value.mul_add(power, -product) * product < 0.0 {
        product.trunc()
    } else {
        product.round()
    }
}
