//! `floor`, `ceil`, `trunc`, `round` and `round_even`.

use arrow_array::ArrayRef;

use super::cast::fit_integer;
use super::evaluate::{Call, Kernel};
use super::functions::{ScalarFunction, function};
use super::{Expr, TypeError, decimal};
use crate::Type;
use crate::arrays::{map, map_pairs};

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    function("floor", 1..=1, |args| whole(&FLOOR, &args[0])),
    function("ceil", 1..=1, |args| whole(&CEIL, &args[0])),
    function("round", 1..=2, |args| to_places(&ROUND, args)),
    function("round_even", 2..=2, |args| to_places(&ROUND_EVEN, args)),
    function("trunc", 1..=2, |args| match args {
        [arg] if matches!(arg.ty, Type::Integer { .. }) => Ok(arg.clone()),
        [arg] => whole(&TRUNC, arg),
        _ => to_places(&TRUNC, args),
    }),
];

static FLOOR: Kernel = Kernel::strict("floor", |call, arrays| {
    to_whole(call, &arrays[0], f64::floor, i128::div_euclid)
});
static CEIL: Kernel = Kernel::strict("ceil", |call, arrays| {
    to_whole(call, &arrays[0], f64::ceil, |value, unit| {
        value / unit + i128::from(value % unit > 0)
    })
});
static TRUNC: Kernel = Kernel::strict("trunc", |call, arrays| match arrays {
    [array] => to_whole(call, array, f64::trunc, |value, unit| value / unit),
    _ => run_round(call, arrays, Mode::TowardZero),
});
static ROUND: Kernel = Kernel::strict("round", |call, arrays| {
    run_round(call, arrays, Mode::HalfAway)
});
static ROUND_EVEN: Kernel = Kernel::strict("round_even", |call, arrays| {
    run_round(call, arrays, Mode::HalfEven)
});

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    HalfAway,
    HalfEven,
    TowardZero,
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

fn to_places(kernel: &'static Kernel, args: &[Expr]) -> Result<Expr, TypeError> {
    let name = kernel.name;
    let value = args[0].clone().numeric(name)?;
    let places = args
        .get(1)
        .cloned()
        .unwrap_or_else(|| Expr::native(0i64, Type::INT));
    if !matches!(places.ty, Type::Integer { .. }) {
        return Err(TypeError::new(format!(
            "`{name}` needs a whole number of places, but this is {}",
            places.ty
        )));
    }
    let ty = match (value.ty, places.as_integer()) {
        (Type::Decimal { precision, scale }, Some(places)) => {
            // 995 rounds to 1000. A fraction that is dropped leaves room for that digit.
            let carries =
                scale == 0 && (-i64::from(precision)..0).contains(&places) && *kernel != TRUNC;
            Type::Decimal {
                precision: (precision + u8::from(carries)).min(Type::MAX_PRECISION),
                scale: places.clamp(0, scale.into()) as u8,
            }
        }
        (Type::Decimal { .. }, None) => {
            return Err(TypeError::new(format!(
                "`{name}` of a DECIMAL needs a constant number of places"
            )));
        }
        (ty, _) => ty,
    };
    Ok(Expr::call(kernel, vec![value, places], ty))
}

fn run_round(call: &Call, arrays: &[ArrayRef], mode: Mode) -> ArrayRef {
    match (call.args[0].ty, call.ty) {
        (Type::Decimal { scale: from, .. }, Type::Decimal { precision, scale }) => {
            map_pairs(arrays, call.ty, |value, places| {
                decimal::fit(round_exact(value, from, places, scale, mode)?, precision)
            })
        }
        (_, Type::Integer { bits }) => map_pairs(arrays, call.ty, |value: i64, places| {
            fit_integer(
                round_exact(value.into(), 0, places, 0, mode)?
                    .try_into()
                    .ok()?,
                bits,
            )
        }),
        _ => map_pairs(arrays, call.ty, |value, places| {
            Some(round_double(value, places, mode))
        }),
    }
}

/// Rounds a value of scale `from` to `places`, and gives it the scale `to`.
fn round_exact(value: i128, from: u8, places: i64, to: u8, mode: Mode) -> Option<i128> {
    let places = places.clamp(i32::MIN.into(), from.into());
    let Some(unit) = decimal::shift(1, i64::from(from) - places) else {
        return Some(0);
    };
    let (kept, rest) = (value / unit, (value % unit).abs());
    let is_half = rest == unit - rest;
    let carries = match mode {
        Mode::TowardZero => false,
        Mode::HalfEven if is_half => kept % 2 != 0,
        _ => rest >= unit - rest,
    };
    decimal::shift(
        kept + value.signum() * i128::from(carries),
        i64::from(to) - places,
    )
}

fn round_double(value: f64, places: i64, mode: Mode) -> f64 {
    let power = 10f64.powf(places.unsigned_abs() as f64);
    let (rounded, on_overflow) = if places < 0 && value.is_finite() {
        (round_product(value / power, 1.0, mode) * power, 0.0)
    } else {
        (round_product(value, power, mode) / power, value)
    };
    if rounded.is_finite() {
        rounded
    } else {
        on_overflow
    }
}

/// A product can land on a half that the exact product falls short of, as 32.15 times 10 does.
fn round_product(value: f64, power: f64, mode: Mode) -> f64 {
    let product = value * power;
    let excess = (product.fract().abs() == 0.5).then(|| value.mul_add(power, -product) * product);
    match (mode, excess) {
        (Mode::TowardZero, _) => product.trunc(),
        (_, Some(excess)) if excess < 0.0 => product.trunc(),
        (Mode::HalfEven, Some(0.0)) => product.round_ties_even(),
        _ => product.round(),
    }
}
