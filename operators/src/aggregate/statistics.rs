//! Means, variance, covariance, correlation and regression, in terms of sums and comoments.

use super::call::Kind;
use super::invocation::{Built, Invocation};
use crate::Type;
use crate::expr::Arithmetic::{Divide, Multiply, Subtract};
use crate::expr::{Comparison, Expr, ScalarFunction, TypeError};

/// The places of a regression's arguments.
pub(super) const Y: usize = 0;
pub(super) const X: usize = 1;

/// The two arguments, each NULL unless both are there.
pub(super) fn pair(it: &Invocation) -> Result<[Expr; 2], TypeError> {
    it.refuse_distinct()?;
    let (y, x) = (it.args[0].double(it.name)?, it.args[1].double(it.name)?);
    let with = |own: &Expr, other: &Expr| own.clone().only_if(other.clone().null_test().invert()?);
    Ok([with(&y, &x)?, with(&x, &y)?])
}

/// An accumulator of some `sides` of the rows that have both.
pub(super) fn of_pair(it: &mut Invocation, kind: Kind, sides: &[usize]) -> Built {
    let pair = pair(it)?;
    it.accumulate(kind, sides.iter().map(|&side| pair[side].clone()))
}

/// The comoment of one argument or two, and the number of rows in it.
fn comoment(it: &mut Invocation) -> Result<(Expr, Expr), TypeError> {
    if let [only] = it.args {
        let only = only.double(it.name)?;
        return Ok((
            it.accumulate(Kind::Comoment, [only.clone()])?,
            it.accumulate(Kind::Count, [only])?,
        ));
    }
    let [y, x] = pair(it)?;
    Ok((
        it.accumulate(Kind::Comoment, [y, x.clone()])?,
        it.accumulate(Kind::Count, [x])?,
    ))
}

fn is_not_zero(value: Expr) -> Built {
    Expr::compare(Comparison::NotEqual, value, Expr::native(0i64, Type::INT))
}

pub(super) fn population(it: &mut Invocation) -> Built {
    let (products, count) = comoment(it)?;
    Expr::arithmetic(Divide, products, count)
}

pub(super) fn sample(it: &mut Invocation) -> Built {
    let (products, count) = comoment(it)?;
    let freedom = Expr::arithmetic(Subtract, count, Expr::native(1i64, Type::INT))?;
    Expr::arithmetic(Divide, products, freedom.clone())?.only_if(is_not_zero(freedom)?)
}

pub(super) fn standard_error(it: &mut Invocation) -> Built {
    let (squares, count) = comoment(it)?;
    Expr::arithmetic(Divide, squares.sqrt(), count)
}

pub(super) fn correlation(it: &mut Invocation) -> Built {
    let products = of_pair(it, Kind::Comoment, &[Y, X])?;
    let [y, x] = [Y, X].map(|side| of_pair(it, Kind::Comoment, &[side]).map(Expr::sqrt));
    Expr::arithmetic(Divide, products, Expr::arithmetic(Multiply, y?, x?)?)
}

/// The share of the variance of `y` that the line explains, which is all of it if there is none.
pub(super) fn determination(it: &mut Invocation) -> Built {
    let correlation = correlation(it)?;
    let square = Expr::arithmetic(Multiply, correlation.clone(), correlation)?;
    let [y, x] = [Y, X].map(|side| is_not_zero(of_pair(it, Kind::Comoment, &[side])?));
    Expr::case(vec![(y?, square)], Expr::native(1.0, Type::Double))?.only_if(x?)
}

pub(super) fn slope(it: &mut Invocation) -> Built {
    let products = of_pair(it, Kind::Comoment, &[Y, X])?;
    Expr::arithmetic(Divide, products, of_pair(it, Kind::Comoment, &[X])?)
}

pub(super) fn intercept(it: &mut Invocation) -> Built {
    let [y, x] = pair(it)?;
    let rise = Expr::arithmetic(Multiply, slope(it)?, it.mean(x.clone())?)?;
    let varies = is_not_zero(it.accumulate(Kind::Comoment, [x])?)?;
    Expr::arithmetic(Subtract, it.mean(y)?, rise)?.only_if(varies)
}

pub(super) fn weighted_mean(it: &mut Invocation) -> Built {
    let [value, weight] = pair(it)?;
    let total = it.sum(Expr::arithmetic(Multiply, value, weight.clone())?)?;
    Expr::arithmetic(Divide, total, it.sum(weight)?)
}

pub(super) fn geometric_mean(it: &mut Invocation) -> Built {
    let call = |name: &str, arg: Expr| {
        let function = ScalarFunction::all()
            .iter()
            .find(|known| known.name == name);
        function.expect("it is built in").call(&[arg])
    };
    it.refuse_distinct()?;
    call("exp", it.mean(call("ln", it.double()?)?)?)
}
