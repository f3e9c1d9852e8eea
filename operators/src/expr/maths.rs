//! Functions on doubles, and the distance between two places.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;

use super::evaluate::Kernel;
use super::{Arithmetic, Expr, TypeError};
use crate::Type;
use crate::arrays::{Native, booleans, collect, map, map_pairs, nulls_of};

/// The Earth's mean radius in metres.
const EARTH_RADIUS: f64 = 6_371_008.8;

macro_rules! unary {
    ($($kernel:ident $name:literal $function:expr;)*) => {$(
        pub(super) static $kernel: Kernel = Kernel::strict($name, |call, arrays| {
            map(&arrays[0], call.ty, |value: f64| Some($function(value)))
        });
    )*};
}

unary! {
    SQRT "sqrt" f64::sqrt;
    CBRT "cbrt" f64::cbrt;
    EXP "exp" f64::exp;
    LN "ln" f64::ln;
    LOG2 "log2" f64::log2;
    LOG10 "log10" f64::log10;
    SIN "sin" f64::sin;
    COS "cos" f64::cos;
    TAN "tan" f64::tan;
    SINH "sinh" f64::sinh;
    COSH "cosh" f64::cosh;
    TANH "tanh" f64::tanh;
    ASIN "asin" f64::asin;
    ACOS "acos" f64::acos;
    ATAN "atan" f64::atan;
    RADIANS "radians" f64::to_radians;
    DEGREES "degrees" f64::to_degrees;
    COARSEN "coarsen" coarsen;
}

pub(super) static POW: Kernel = Kernel::strict("pow", |call, arrays| {
    map_pairs(arrays, call.ty, |base: f64, exponent| {
        Some(base.powf(exponent))
    })
});
pub(super) static ATAN2: Kernel = Kernel::strict("atan2", |call, arrays| {
    map_pairs(arrays, call.ty, |y: f64, x| Some(y.atan2(x)))
});
pub(super) static SIGN: Kernel = Kernel::strict("sign", |call, arrays| {
    map(&arrays[0], call.ty, |value: f64| {
        Some(i64::from(value > 0.0) - i64::from(value < 0.0))
    })
});
pub(super) static IS_NAN: Kernel =
    Kernel::strict("isnan", |_, arrays| test(&arrays[0], f64::is_nan));
pub(super) static IS_INF: Kernel =
    Kernel::strict("isinf", |_, arrays| test(&arrays[0], f64::is_infinite));
pub(super) static IS_FINITE: Kernel =
    Kernel::strict("isfinite", |_, arrays| test(&arrays[0], f64::is_finite));

pub(super) static HAVERSINE: Kernel = Kernel::strict("haversine", |call, arrays| {
    let columns = [0, 1, 2, 3].map(|index| f64::values(&arrays[index]));
    let distances = (0..arrays[0].len()).map(|row| {
        let [lat1, lon1, lat2, lon2] = columns.map(|degrees| degrees[row].to_radians());
        let hav = |angle: f64| (angle / 2.0).sin().powi(2);
        let central = hav(lat2 - lat1) + lat1.cos() * lat2.cos() * hav(lon2 - lon1);
        Some(2.0 * EARTH_RADIUS * central.clamp(0.0, 1.0).sqrt().asin())
    });
    collect(call.ty, distances, nulls_of(arrays).as_ref())
});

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
pub(super) fn log(args: &[Expr]) -> Result<Expr, TypeError> {
    let log10 = |index: usize| of_doubles(&LOG10, &args[index..=index], Type::Double);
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
