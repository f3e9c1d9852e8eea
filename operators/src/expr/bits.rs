//! Bitwise operators, for the status words that devices send.

use super::cast::fit_integer;
use super::coerce::{coerce_all, common_type};
use super::display::Notation;
use super::evaluate::{Body, Kernel};
use super::functions::{ScalarFunction, function};
use super::{Expr, TypeError};
use crate::Type;
use crate::arrays::{map, map_pairs};

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    function("xor", 2..=2, |args| {
        Expr::bitwise(Bitwise::Xor, args[0].clone(), args[1].clone())
    }),
    function("bit_count", 1..=1, |args| {
        unary(&BIT_COUNT, &args[0], Type::Integer { bits: 8 })
    }),
];

static BIT_COUNT: Kernel = Kernel::strict("bit_count", |call, arrays| {
    map(&arrays[0], call.ty, |value: i64| match call.args[0].ty {
        Type::Integer { bits } => Some(i64::from((value << (64 - bits)).count_ones())),
        _ => None,
    })
});
static COMPLEMENT: Kernel = Kernel {
    notation: Notation::Prefix,
    ..Kernel::strict("~", |call, arrays| {
        map(&arrays[0], call.ty, |value: i64| Some(!value))
    })
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bitwise {
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
}

/// A kernel from its operation on two integers of so many bits.
macro_rules! kernel {
    ($name:literal, $notation:ident, $operation:expr) => {
        &Kernel {
            name: $name,
            notation: Notation::$notation,
            body: Body::Strict(|call, arrays| {
                let operation: fn(i64, i64, u8) -> Option<i64> = $operation;
                map_pairs(arrays, call.ty, |a, b| match call.ty {
                    Type::Integer { bits } => operation(a, b, bits),
                    _ => None,
                })
            }),
        }
    };
}

impl Bitwise {
    fn kernel(self) -> &'static Kernel {
        match self {
            Bitwise::And => kernel!("&", Infix, |a, b, _| Some(a & b)),
            Bitwise::Or => kernel!("|", Infix, |a, b, _| Some(a | b)),
            Bitwise::Xor => kernel!("xor", Function, |a, b, _| Some(a ^ b)),
            Bitwise::ShiftLeft => kernel!("<<", Infix, shift_left),
            Bitwise::ShiftRight => kernel!(">>", Infix, |value, by, bits| {
                Some(if (0..bits.into()).contains(&by) {
                    value >> by
                } else {
                    0
                })
            }),
        }
    }
}

/// As in DuckDB, it fails on negative numbers and rather than lose a bit.
fn shift_left(value: i64, by: i64, bits: u8) -> Option<i64> {
    let shifted = u128::try_from(value).ok()? << u64::try_from(by).ok()?.min(64);
    fit_integer(shifted.try_into().ok()?, bits)
}

fn check_integer(kernel: &Kernel, ty: Type) -> Result<(), TypeError> {
    if !matches!(ty, Type::Integer { .. }) {
        let message = format!("`{}` needs integers, but this is {ty}", kernel.name);
        return Err(TypeError::new(message).help("convert it with `CAST(... AS BIGINT)`"));
    }
    Ok(())
}

fn unary(kernel: &'static Kernel, arg: &Expr, ty: Type) -> Result<Expr, TypeError> {
    check_integer(kernel, arg.ty)?;
    Ok(Expr::call(kernel, vec![arg.clone()], ty))
}

impl Expr {
    pub fn bitwise(op: Bitwise, left: Expr, right: Expr) -> Result<Expr, TypeError> {
        let (kernel, ty) = (op.kernel(), common_type([&left, &right])?);
        check_integer(kernel, ty)?;
        Ok(Expr::call(kernel, coerce_all([left, right], ty)?, ty))
    }

    /// `~`.
    pub fn complement(&self) -> Result<Expr, TypeError> {
        unary(&COMPLEMENT, self, self.ty)
    }
}
