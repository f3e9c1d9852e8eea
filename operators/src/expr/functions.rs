//! The scalar functions that a query can name.

use std::ops::RangeInclusive;

use super::{Expr, TypeError, arithmetic, conditional, rounding};

type Build = fn(&[Expr]) -> Result<Expr, TypeError>;

pub struct ScalarFunction {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    build: Build,
}

const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    build: Build,
) -> ScalarFunction {
    ScalarFunction { name, arity, build }
}

static FUNCTIONS: &[ScalarFunction] = &[
    function("abs", 1..=1, arithmetic::abs),
    function("ceil", 1..=1, rounding::ceil),
    function("ceiling", 1..=1, rounding::ceil),
    function("coalesce", 1..=usize::MAX, conditional::coalesce),
    function("floor", 1..=1, rounding::floor),
    function("ifnull", 2..=2, conditional::coalesce),
    function("nullif", 2..=2, conditional::nullif),
    function("round", 1..=2, rounding::round),
];

impl ScalarFunction {
    pub fn all() -> &'static [ScalarFunction] {
        FUNCTIONS
    }

    /// The function of `args`, whose number must be within `arity`.
    pub fn call(&self, args: &[Expr]) -> Result<Expr, TypeError> {
        (self.build)(args)
    }
}
