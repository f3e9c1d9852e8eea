//! Variance, covariance, correlation and regression, in terms of comoments.

use super::call::Kind;
use super::functions::{Built, Invocation};
use crate::Type;
use crate::expr::Arithmetic::{Divide, Multiply, Subtract};
use crate::expr::{Comparison, Expr, TypeError};

/// The two arguments, each NULL unless both are there.
fn pair(it: &Invocation) -> Result<[Expr; 2], TypeError> {
    let (y, x) = (it.args[0].double(it.name)?, it.args[1].double(it.name)?);
    let with = |own: &Expr, other: &Expr| own.clone().only_if(other.clone().null_test().invert()?);
    Ok([with(&y, &x)?, with(&x, &y)?])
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

pub(super) fn correlation(it: &mut Invocation) -> Built {
    let [y, x] = pair(it)?;
    let products = it.accumulate(Kind::Comoment, [y.clone(), x.clone()])?;
    let [y, x] = [y, x].map(|side| it.accumulate(Kind::Comoment, [side]).map(Expr::sqrt));
    Expr::arithmetic(Divide, products, Expr::arithmetic(Multiply, y?, x?)?)
}

pub(super) fn slope(it: &mut Invocation) -> Built {
    let [y, x] = pair(it)?;
    let products = it.accumulate(Kind::Comoment, [y, x.clone()])?;
    Expr::arithmetic(Divide, products, it.accumulate(Kind::Comoment, [x])?)
}

pub(super) fn intercept(it: &mut Invocation) -> Built {
    let [y, x] = pair(it)?;
    let rise = Expr::arithmetic(Multiply, slope(it)?, it.mean(x.clone())?)?;
    let varies = is_not_zero(it.accumulate(Kind::Comoment, [x])?)?;
    Expr::arithmetic(Subtract, it.mean(y)?, rise)?.only_if(varies)
}
