//! The aggregates that a query can name, as expressions on accumulators.

use super::AggregateCall;
use super::call::Kind;
use super::extreme::End;
use super::statistics as stats;
use super::tally::Reading;
use crate::Type;
use crate::expr::{Arithmetic, Expr, TypeError};

pub(super) type Built = Result<Expr, TypeError>;

/// One use of an aggregate function.
pub struct Invocation<'a> {
    pub name: &'a str,
    pub args: &'a [Expr],
    /// `FILTER (WHERE ...)`.
    pub filter: Option<&'a Expr>,
    /// Adds a call to an aggregation and gives an expression for its finished value.
    pub register: &'a mut dyn FnMut(AggregateCall) -> Expr,
}

impl Invocation<'_> {
    pub(super) fn accumulate<const N: usize>(&mut self, kind: Kind, args: [Expr; N]) -> Built {
        // Every accumulator skips NULLs, which is all that a filter needs.
        let args = args.into_iter().map(|arg| match self.filter {
            Some(filter) => arg.only_if(filter.clone()),
            None => Ok(arg),
        });
        let args = args.collect::<Result<_, _>>()?;
        Ok((self.register)(AggregateCall { kind, args }))
    }

    fn of_first(&mut self, kind: Kind) -> Built {
        self.accumulate(kind, [self.args[0].clone()])
    }

    fn sum(&mut self, arg: Expr) -> Built {
        let arg = match arg.ty() {
            Type::Boolean => arg.cast(Type::INT)?,
            _ => arg.numeric(self.name)?,
        };
        self.accumulate(Kind::Sum, [arg])
    }

    /// A sum and a count, which it shares with the query's own.
    pub(super) fn mean(&mut self, arg: Expr) -> Built {
        Expr::arithmetic(
            Arithmetic::Divide,
            self.sum(arg.clone())?,
            self.accumulate(Kind::Count, [arg])?,
        )
    }

    fn extreme(&mut self, end: End, arg: Expr) -> Built {
        let ty = arg.ty();
        let held = if ty == Type::Boolean { Type::INT } else { ty };
        self.accumulate(Kind::Extreme(end), [arg.cast(held)?])?
            .cast(ty)
    }

    fn arg_extreme(&mut self, end: End) -> Built {
        self.accumulate(
            Kind::ArgExtreme(end),
            [self.args[0].clone(), self.args[1].clone()],
        )
    }

    fn share(&self) -> Result<f64, TypeError> {
        let share = self.args[1].double(self.name)?.as_double();
        share
            .filter(|share| (0.0..=1.0).contains(share))
            .ok_or_else(|| {
                TypeError::new(format!(
                    "`{}` needs a constant quantile from 0 to 1",
                    self.name
                ))
            })
    }

    fn interpolated(&mut self, share: f64) -> Built {
        let arg = self.args[0].clone();
        let arg = match arg.ty() {
            Type::Decimal { .. } => arg,
            Type::Date | Type::Timestamp => arg.cast(Type::Timestamp)?,
            _ => arg.double(self.name)?,
        };
        self.accumulate(Kind::Tally(Reading::Continuous(share)), [arg])
    }
}

/// An aggregate as a query names it.
pub struct AggregateFunction {
    pub names: &'static [&'static str],
    pub arity: usize,
    /// Its value, given `arity` arguments.
    pub build: fn(&mut Invocation) -> Built,
}

const fn function(
    names: &'static [&'static str],
    arity: usize,
    build: fn(&mut Invocation) -> Built,
) -> AggregateFunction {
    AggregateFunction {
        names,
        arity,
        build,
    }
}

static FUNCTIONS: &[AggregateFunction] = &[
    function(&["count"], 1, |it| it.of_first(Kind::Count)),
    function(&["count_if", "countif"], 1, |it| {
        it.sum(it.args[0].clone().condition()?)
    }),
    function(&["sum"], 1, |it| it.sum(it.args[0].clone())),
    function(&["avg", "mean"], 1, |it| it.mean(it.args[0].clone())),
    function(&["min"], 1, |it| it.extreme(End::Least, it.args[0].clone())),
    function(&["max"], 1, |it| {
        it.extreme(End::Greatest, it.args[0].clone())
    }),
    function(&["bool_and"], 1, |it| {
        it.extreme(End::Least, it.args[0].clone().condition()?)
    }),
    function(&["bool_or"], 1, |it| {
        it.extreme(End::Greatest, it.args[0].clone().condition()?)
    }),
    function(&["arg_min", "argmin", "min_by"], 2, |it| {
        it.arg_extreme(End::Least)
    }),
    function(&["arg_max", "argmax", "max_by"], 2, |it| {
        it.arg_extreme(End::Greatest)
    }),
    function(&["median"], 1, |it| match it.args[0].ty() {
        Type::Text | Type::Boolean => it.of_first(Kind::Tally(Reading::Discrete(0.5))),
        _ => it.interpolated(0.5),
    }),
    function(&["quantile_cont"], 2, |it| it.interpolated(it.share()?)),
    function(&["quantile_disc", "quantile"], 2, |it| {
        it.of_first(Kind::Tally(Reading::Discrete(it.share()?)))
    }),
    function(&["approx_quantile"], 2, |it| {
        let coarse = it.args[0].double(it.name)?.coarsen();
        it.accumulate(Kind::Tally(Reading::Discrete(it.share()?)), [coarse])?
            .cast(it.args[0].ty())
    }),
    function(&["approx_count_distinct"], 1, |it| {
        it.of_first(Kind::HyperLogLog)
    }),
    function(&["var_samp", "variance"], 1, stats::sample),
    function(&["var_pop"], 1, stats::population),
    function(&["stddev_samp", "stddev"], 1, |it| {
        stats::sample(it).map(Expr::sqrt)
    }),
    function(&["stddev_pop"], 1, |it| {
        stats::population(it).map(Expr::sqrt)
    }),
    function(&["covar_samp"], 2, stats::sample),
    function(&["covar_pop"], 2, stats::population),
    function(&["corr"], 2, stats::correlation),
    function(&["regr_slope"], 2, stats::slope),
    function(&["regr_intercept"], 2, stats::intercept),
];

static COUNT_DISTINCT: AggregateFunction = function(&["count"], 1, |it| {
    it.of_first(Kind::Tally(Reading::Distinct))
});

impl AggregateFunction {
    pub fn all() -> &'static [AggregateFunction] {
        FUNCTIONS
    }

    /// The function with `DISTINCT` before its argument, if there is one.
    pub fn distinct(&'static self) -> Option<&'static AggregateFunction> {
        match self.names[0] {
            "count" => Some(&COUNT_DISTINCT),
            "min" | "max" | "approx_count_distinct" => Some(self),
            _ => None,
        }
    }
}
