//! `+`, `-`, `*`, `/`, `//`, `%`, negation and `abs`.

use arrow_array::{ArrayRef, ArrowNativeTypeOp};

use super::cast::fit_integer;
use super::coerce::{coerce_all, common_type};
use super::display::Notation;
use super::evaluate::{Body, Call, Kernel};
use super::{Expr, TypeError, decimal, elapsed};
use crate::Type;
use crate::arrays::{map, map_pairs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Always in doubles, so dividing by zero gives an infinity or NaN.
    Divide,
    /// Truncates if both operands are integers.
    IntegerDivide,
    Remainder,
}

/// A kernel from its operation on doubles and the name of its checked operation on integers.
macro_rules! infix {
    ($name:literal, $checked:ident, $double:expr) => {
        &Kernel {
            name: $name,
            notation: Notation::Infix,
            body: Body::Strict(|call, arrays| match call.ty {
                Type::Integer { bits } => map_pairs(arrays, call.ty, |a: i64, b: i64| {
                    fit_integer(a.$checked(b)?, bits)
                }),
                Type::Decimal { precision, .. } => {
                    map_pairs(arrays, call.ty, |a: i128, b: i128| {
                        decimal::fit(a.$checked(b)?, precision)
                    })
                }
                _ => map_pairs::<f64, f64, f64>(arrays, call.ty, $double),
            }),
        }
    };
}

trait Remainder: Sized {
    /// As `checked_rem`, which however fails on `MIN % -1` although the answer is 0.
    fn remainder(self, divisor: Self) -> Option<Self>;
}

impl<T: ArrowNativeTypeOp> Remainder for T {
    fn remainder(self, divisor: T) -> Option<T> {
        (!divisor.is_zero()).then(|| self.mod_wrapping(divisor))
    }
}

impl Arithmetic {
    fn kernel(self) -> &'static Kernel {
        match self {
            Arithmetic::Add => infix!("+", checked_add, |a, b| Some(a + b)),
            Arithmetic::Subtract => infix!("-", checked_sub, |a, b| Some(a - b)),
            Arithmetic::Multiply => infix!("*", checked_mul, |a, b| Some(a * b)),
            Arithmetic::Divide => infix!("/", checked_div, |a, b| Some(a / b)),
            Arithmetic::IntegerDivide => {
                infix!("//", checked_div, |a, b| (b != 0.0).then(|| a / b))
            }
            Arithmetic::Remainder => infix!("%", remainder, |a, b| Some(a % b)),
        }
    }
}

static NEGATE: Kernel = Kernel {
    name: "-",
    notation: Notation::Prefix,
    body: Body::Strict(|call, arrays| {
        unary(call, &arrays[0], i64::checked_neg, i128::checked_neg, |a| {
            -a
        })
    }),
};

static ABS: Kernel = Kernel {
    name: "abs",
    notation: Notation::Function,
    body: Body::Strict(|call, arrays| {
        unary(
            call,
            &arrays[0],
            i64::checked_abs,
            i128::checked_abs,
            f64::abs,
        )
    }),
};

fn unary(
    call: &Call,
    array: &ArrayRef,
    integer: impl Fn(i64) -> Option<i64>,
    decimal: impl Fn(i128) -> Option<i128>,
    double: impl Fn(f64) -> f64,
) -> ArrayRef {
    match call.ty {
        Type::Integer { bits } => map(array, call.ty, |a| fit_integer(integer(a)?, bits)),
        Type::Decimal { .. } => map(array, call.ty, decimal),
        _ => map(array, call.ty, |a| Some(double(a))),
    }
}

impl Expr {
    pub fn arithmetic(op: Arithmetic, left: Expr, right: Expr) -> Result<Expr, TypeError> {
        if let Some(outcome) = elapsed::of_times(op, &left, &right) {
            return outcome;
        }
        let kernel = op.kernel();
        let operands = [left.numeric(kernel.name)?, right.numeric(kernel.name)?];
        let ty = match (op, common_type(&operands)?) {
            (Arithmetic::Divide, _) => Type::Double,
            (Arithmetic::Multiply, Type::Decimal { .. }) => return decimal_product(operands),
            (Arithmetic::Add | Arithmetic::Subtract, Type::Decimal { precision, scale }) => {
                Type::Decimal {
                    precision: (precision + 1).min(Type::MAX_PRECISION),
                    scale,
                }
            }
            // The widest decimal without a fraction stands in for a 128-bit integer.
            (Arithmetic::IntegerDivide, ty @ Type::Decimal { .. })
                if ty != Type::widest_decimal(0) =>
            {
                Type::Double
            }
            (_, ty) => ty,
        };
        Ok(Expr::call(kernel, coerce_all(operands, ty)?, ty))
    }

    pub fn negate(self) -> Result<Expr, TypeError> {
        let ty = self.ty;
        Ok(Expr::call(&NEGATE, vec![self.numeric("-")?], ty))
    }

    /// Unary `+`.
    pub fn affirm(self) -> Result<Expr, TypeError> {
        self.numeric("+")
    }
}

pub(super) fn abs(args: &[Expr]) -> Result<Expr, TypeError> {
    Ok(Expr::call(
        &ABS,
        vec![args[0].clone().numeric("abs")?],
        args[0].ty,
    ))
}

/// The factors keep their own scales, which add up.
fn decimal_product(factors: [Expr; 2]) -> Result<Expr, TypeError> {
    let (mut args, mut digits, mut places) = (Vec::new(), 0, 0);
    for factor in factors {
        let (precision, scale) = factor
            .ty
            .digits()
            .expect("only exact numbers meet in a decimal");
        args.push(factor.cast(Type::Decimal { precision, scale })?);
        digits += precision;
        places += scale;
    }
    if places > Type::MAX_PRECISION {
        return Err(TypeError::new(format!(
            "this product needs {places} decimal places, and the most is 38"
        ))
        .help("convert one factor with `CAST(... AS DOUBLE)`"));
    }
    let ty = Type::Decimal {
        precision: digits.min(Type::MAX_PRECISION),
        scale: places,
    };
    Ok(Expr::call(Arithmetic::Multiply.kernel(), args, ty))
}
