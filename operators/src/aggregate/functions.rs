//! The aggregates that a query can name, as expressions on accumulators.

use std::ops::RangeInclusive;

use super::bits::Gate;
use super::call::Kind;
use super::extreme::End;
use super::invocation::{Built, Invocation};
use super::ordered;
use super::shape::Measure;
use super::statistics::{self as stats, X, Y};
use super::tally::Reading;
use crate::Type;
use crate::expr::Expr;

/// An aggregate as a query names it.
pub struct AggregateFunction {
    pub names: &'static [&'static str],
    pub arity: RangeInclusive<usize>,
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
        arity: arity..=arity,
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
    function(&["fsum", "kahan_sum", "sumkahan"], 1, |it| {
        it.of_double(Kind::Sum)
    }),
    function(&["favg"], 1, |it| it.mean(it.double()?)),
    function(&["weighted_avg", "wavg"], 2, stats::weighted_mean),
    function(&["product"], 1, |it| it.of_double(Kind::Product)),
    function(&["geomean", "geometric_mean"], 1, stats::geometric_mean),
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
    function(&["bit_and"], 1, |it| it.bits(Gate::And)),
    function(&["bit_or"], 1, |it| it.bits(Gate::Or)),
    function(&["bit_xor"], 1, |it| it.bits(Gate::Xor)),
    function(&["arg_min", "argmin", "min_by"], 2, |it| {
        ordered::arg_extreme(it, End::Least, 2)
    }),
    function(&["arg_max", "argmax", "max_by"], 2, |it| {
        ordered::arg_extreme(it, End::Greatest, 2)
    }),
    function(&["arg_min_null"], 2, |it| {
        ordered::arg_extreme(it, End::Least, 1)
    }),
    function(&["arg_max_null"], 2, |it| {
        ordered::arg_extreme(it, End::Greatest, 1)
    }),
    function(&["arg_min_nulls_last"], 2, |it| {
        ordered::arg_extreme(it, End::Least, 0)
    }),
    function(&["arg_max_nulls_last"], 2, |it| {
        ordered::arg_extreme(it, End::Greatest, 0)
    }),
    function(&["first", "arbitrary"], 1, ordered::first),
    function(&["last"], 1, ordered::last),
    function(&["any_value"], 1, ordered::any_value),
    function(&["mode"], 1, ordered::mode),
    AggregateFunction {
        names: &["string_agg", "group_concat", "listagg"],
        arity: 1..=2,
        build: ordered::string_agg,
    },
    function(&["mad"], 1, |it| match it.args[0].ty() {
        Type::Decimal { .. } => it.of_first(Kind::Tally(Reading::MedianDeviation)),
        _ => it.of_double(Kind::Tally(Reading::MedianDeviation)),
    }),
    function(&["entropy"], 1, |it| {
        it.of_first(Kind::Tally(Reading::Entropy))
    }),
    function(&["median"], 1, |it| match it.args[0].ty() {
        Type::Text | Type::Json | Type::Boolean => it.of_first(Kind::Tally(Reading::Discrete(0.5))),
        _ => it.interpolated(0.5),
    }),
    function(&["quantile_cont"], 2, |it| match it.is_descending() {
        true => it.interpolated(1.0 - it.share()?),
        false => it.interpolated(it.share()?),
    }),
    function(&["quantile_disc", "quantile"], 2, |it| {
        // DuckDB reverses only the long name.
        it.of_first(Kind::Tally(
            match it.is_descending() && it.name == "quantile_disc" {
                true => Reading::Descending(it.share()?),
                false => Reading::Discrete(it.share()?),
            },
        ))
    }),
    function(&["approx_quantile"], 2, |it| {
        it.refuse_distinct()?;
        let coarse = it.double()?.coarsen();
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
    function(&["regr_r2"], 2, stats::determination),
    function(&["regr_count"], 2, |it| {
        stats::of_pair(it, Kind::Count, &[X])
    }),
    function(&["regr_avgx"], 2, |it| it.mean(stats::pair(it)?[X].clone())),
    function(&["regr_avgy"], 2, |it| it.mean(stats::pair(it)?[Y].clone())),
    function(&["regr_sxx"], 2, |it| {
        stats::of_pair(it, Kind::Comoment, &[X])
    }),
    function(&["regr_syy"], 2, |it| {
        stats::of_pair(it, Kind::Comoment, &[Y])
    }),
    function(&["regr_sxy"], 2, |it| {
        stats::of_pair(it, Kind::Comoment, &[Y, X])
    }),
    function(&["sem"], 1, stats::standard_error),
    function(&["skewness"], 1, |it| {
        it.of_double(Kind::Shape(Measure::Skewness))
    }),
    function(&["kurtosis"], 1, |it| {
        it.of_double(Kind::Shape(Measure::Kurtosis))
    }),
    function(&["kurtosis_pop"], 1, |it| {
        it.of_double(Kind::Shape(Measure::PopulationKurtosis))
    }),
];

impl AggregateFunction {
    pub fn all() -> &'static [AggregateFunction] {
        FUNCTIONS
    }
}
