//! Functions of numbers, and the distance between two places.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;

use super::evaluate::{Call, Kernel};
use super::functions::{self, ScalarFunction, function};
use super::text::{by_row, of_texts};
use super::{Arithmetic, Expr, TypeError};
use crate::Type;
use crate::arrays::{Native, booleans, collect, map, map_pairs, nulls_of};

/// The Earth's mean radius in metres.
const EARTH_RADIUS: f64 = 6_371_008.8;

/// A function of doubles, from what it gives for one value, for two, or for whole arrays.
macro_rules! maths {
    ($name:literal, |$a:ident, $b:ident| $value:expr) => {
        maths!($name, 2, Type::Double, |call, arrays| {
            map_pairs(arrays, call.ty, |$a: f64, $b: f64| Some($value))
        })
    };
    ($name:literal, $f:expr) => {
        maths!($name, 1, Type::Double, |_, arrays| apply(&arrays[0], $f))
    };
    ($name:literal, Type::Boolean, $f:expr) => {
        maths!($name, 1, Type::Boolean, |_, arrays| test(&arrays[0], $f))
    };
    ($name:literal, $arity:literal, $ty:expr, $body:expr) => {
        function($name, $arity..=$arity, |args| {
            static KERNEL: Kernel = Kernel::strict($name, $body);
            of_doubles(&KERNEL, args, $ty)
        })
    };
}

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    function("pi", 0..=0, |_| {
        Ok(Expr::native(std::f64::consts::PI, Type::Double))
    }),
    function("sqrt", 1..=1, |args| of_doubles(&SQRT, args, Type::Double)),
    function("log", 1..=2, log),
    maths!("cbrt", f64::cbrt),
    maths!("exp", f64::exp),
    maths!("ln", f64::ln),
    maths!("log2", f64::log2),
    maths!("log10", f64::log10),
    maths!("sin", f64::sin),
    maths!("cos", f64::cos),
    maths!("tan", f64::tan),
    maths!("cot", |x| x.tan().recip()),
    maths!("sinh", f64::sinh),
    maths!("cosh", f64::cosh),
    maths!("tanh", f64::tanh),
    maths!("asin", f64::asin),
    maths!("acos", f64::acos),
    maths!("atan", f64::atan),
    // The standard library's would need glibc 2.35.
    maths!("asinh", libm::asinh),
    maths!("acosh", libm::acosh),
    maths!("atanh", f64::atanh),
    maths!("radians", f64::to_radians),
    maths!("degrees", f64::to_degrees),
    maths!("even", |x| ((x.abs().ceil() / 2.0).ceil() * 2.0)
        .copysign(x)),
    maths!("pow", |base, exponent| base.powf(exponent)),
    maths!("atan2", |y, x| y.atan2(x)),
    maths!("fdiv", |x, y| (x / y).floor()),
    maths!("fmod", |x, y| x - y * (x / y).floor()),
    maths!("isnan", Type::Boolean, f64::is_nan),
    maths!("isinf", Type::Boolean, f64::is_infinite),
    maths!("isfinite", Type::Boolean, f64::is_finite),
    // The sign of a NaN depends on the processor.
    maths!("signbit", Type::Boolean, |x| x.is_sign_negative()
        && !x.is_nan()),
    maths!("sign", 1, Type::Integer { bits: 8 }, |call, arrays| {
        map(&arrays[0], call.ty, |x: f64| {
            Some(i64::from(x > 0.0) - i64::from(x < 0.0))
        })
    }),
    maths!("haversine", 4, Type::Double, haversine),
    by_row!("gcd", 2..=2, 2.., Type::BIGINT, |row| gcd(
        row.integer(0),
        row.integer(1)
    )),
    by_row!("lcm", 2..=2, 2.., Type::BIGINT, |row| {
        let (a, b) = (row.integer(0), row.integer(1));
        (a / gcd(a, b)?.max(1)).checked_mul(b)?.checked_abs()
    }),
    function("factorial", 1..=1, |args| {
        of_texts(&FACTORIAL, args, 0, Type::widest_decimal(0))
    }),
];

static SQRT: Kernel = Kernel::strict("sqrt", |_, arrays| apply(&arrays[0], f64::sqrt));
static COARSEN: Kernel = Kernel::strict("coarsen", |_, arrays| apply(&arrays[0], coarsen));
static FACTORIAL: Kernel = Kernel::strict("factorial", |call, arrays| {
    map(&arrays[0], call.ty, |n: i64| {
        (1..=i128::from(n))
            .try_fold(1, i128::checked_mul)
            .filter(|_| n >= 0)
    })
});

fn apply(array: &ArrayRef, f: impl Fn(f64) -> f64) -> ArrayRef {
    map(array, Type::Double, |value| Some(f(value)))
}

fn gcd(mut a: i64, mut b: i64) -> Option<i64> {
    while b != 0 {
        (a, b) = (b, a.wrapping_rem(b));
    }
    a.checked_abs()
}

fn haversine(call: &Call, arrays: &[ArrayRef]) -> ArrayRef {
    let columns = [0, 1, 2, 3].map(|index| f64::values(&arrays[index]));
    let distances = (0..arrays[0].len()).map(|row| {
        let [lat1, lon1, lat2, lon2] = columns.map(|degrees| degrees[row].to_radians());
        let hav = |angle: f64| (angle / 2.0).sin().powi(2);
        let central = hav(lat2 - lat1) + lat1.cos() * lat2.cos() * hav(lon2 - lon1);
        Some(2.0 * EARTH_RADIUS * central.clamp(0.0, 1.0).sqrt().asin())
    });
    collect(call.ty, distances, nulls_of(arrays).as_ref())
}

fn test(array: &ArrayRef, holds: fn(f64) -> bool) -> ArrayRef {
    let values = f64::values(array);
    booleans(
        BooleanBuffer::collect_bool(values.len(), |row| holds(values[row])),
        array.nulls().cloned(),
    )
}

/// Cuts to 8 significant bits, which loses under 0.8% and leaves 128 values for each doubling.
fn coarsen(value: f64) -> f64 {
    const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 8;
    f64::from_bits(value.to_bits() >> DROPPED_BITS << DROPPED_BITS)
}

/// `kernel` on `args` as doubles.
pub(super) fn of_doubles(
    kernel: &'static Kernel,
    args: &[Expr],
    ty: Type,
) -> Result<Expr, TypeError> {
    let args = args.iter().map(|arg| arg.double(kernel.name));
    Ok(Expr::call(kernel, args.collect::<Result<_, _>>()?, ty))
}

/// To base 10, or to the base that comes first.
fn log(args: &[Expr]) -> Result<Expr, TypeError> {
    let log10 = |index: usize| functions::call("log10", &args[index..=index]);
    match args.len() {
        1 => log10(0),
        _ => Expr::arithmetic(Arithmetic::Divide, log10(1)?, log10(0)?),
    }
}

impl Expr {
    /// The expression as a double, if it is a number as `user` needs.
    pub(crate) fn double(&self, user: &str) -> Result<Expr, TypeError> {
        self.clone().numeric(user)?.cast(Type::Double)
    }

    /// Of a double.
    pub(crate) fn sqrt(self) -> Expr {
        Expr::call(&SQRT, vec![self], Type::Double)
    }

    /// A double with so few digits that a tally of such values stays small.
    pub(crate) fn coarsen(self) -> Expr {
        Expr::call(&COARSEN, vec![self], Type::Double)
    }
}
