//! The few accumulators that all aggregates come down to.

use std::iter::repeat_n;

use super::Accumulator;
use super::arg_extreme::ArgExtreme;
use super::bits::{Bits, Gate};
use super::comoment::Comoment;
use super::count::Count;
use super::directions::Directions;
use super::distinct::Distinct;
use super::double_sum::DoubleSum;
use super::exact_sum::ExactSum;
use super::extreme::{self, End};
use super::first::First;
use super::hyperloglog::HyperLogLog;
use super::product::Product;
use super::sequence::{Sequence, Summary};
use super::shape::{Measure, Shape};
use super::tally::{self, Reading};
use crate::Type;
use crate::expr::Expr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Count,
    Sum,
    Extreme(End),
    ArgExtreme(End),
    Comoment,
    Tally(Reading),
    HyperLogLog,
    Product,
    Bits(Gate),
    Shape(Measure),
    First(Directions),
    Sequence(Summary, Directions),
}

impl Kind {
    /// Whether `DISTINCT` has to take repeats out before they reach it.
    pub(super) fn counts_repeats(self) -> bool {
        !matches!(
            self,
            Kind::Extreme(_)
                | Kind::ArgExtreme(_)
                | Kind::HyperLogLog
                | Kind::Bits(Gate::And | Gate::Or)
                | Kind::First(_)
                | Kind::Sequence(..)
        )
    }
}

/// One accumulator and the expressions that feed it.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    pub(crate) kind: Kind,
    /// Whether each value of its one argument counts only once.
    pub(crate) distinct: bool,
    pub args: Vec<Expr>,
}

impl AggregateCall {
    /// `count(*)`.
    pub fn row_count() -> Self {
        AggregateCall {
            kind: Kind::Count,
            distinct: false,
            args: Vec::new(),
        }
    }

    /// Stored state is found again by its hash, so it must not change.
    pub fn name(&self) -> String {
        let suffix = |distinct| if distinct { "_distinct" } else { "" };
        let name: String = match self.kind {
            Kind::Count => "count".into(),
            Kind::Sum => "sum".into(),
            Kind::Extreme(End::Least) => "min".into(),
            Kind::Extreme(End::Greatest) => "max".into(),
            Kind::ArgExtreme(End::Least) => "arg_min".into(),
            Kind::ArgExtreme(End::Greatest) => "arg_max".into(),
            Kind::Comoment => "comoment".into(),
            Kind::Tally(Reading::Distinct) => "count_distinct".into(),
            Kind::Tally(Reading::Discrete(share)) => format!("quantile_disc[{share}]"),
            Kind::Tally(Reading::Descending(share)) => format!("quantile_disc[{share} desc]"),
            Kind::Tally(Reading::Continuous(share)) => format!("quantile_cont[{share}]"),
            Kind::Tally(Reading::MedianDeviation) => "mad".into(),
            Kind::Tally(Reading::Entropy) => "entropy".into(),
            Kind::HyperLogLog => "approx_count_distinct".into(),
            Kind::Product => "product".into(),
            Kind::Bits(Gate::And) => "bit_and".into(),
            Kind::Bits(Gate::Or) => "bit_or".into(),
            Kind::Bits(Gate::Xor) => "bit_xor".into(),
            Kind::Shape(Measure::Skewness) => "skewness".into(),
            Kind::Shape(Measure::Kurtosis) => "kurtosis".into(),
            Kind::Shape(Measure::PopulationKurtosis) => "kurtosis_pop".into(),
            Kind::First(directions) => format!("first{directions}"),
            Kind::Sequence(Summary::Mode, directions) => format!("mode{directions}"),
            Kind::Sequence(Summary::Joined { distinct, .. }, directions) => {
                format!("string_agg{}{directions}", suffix(distinct))
            }
        };
        name + suffix(self.distinct)
    }

    /// The type of the finished value.
    pub fn ty(&self) -> Type {
        match self.kind {
            Kind::Count | Kind::Tally(Reading::Distinct) | Kind::HyperLogLog => Type::BIGINT,
            Kind::Sum => match self.args[0].ty().digits() {
                Some((_, scale)) => Type::widest_decimal(scale),
                None => Type::Double,
            },
            Kind::Comoment | Kind::Product | Kind::Shape(_) | Kind::Tally(Reading::Entropy) => {
                Type::Double
            }
            Kind::First(_) => self.args[self.args.len() - 2].ty(),
            Kind::Extreme(_)
            | Kind::ArgExtreme(_)
            | Kind::Tally(_)
            | Kind::Bits(_)
            | Kind::Sequence(..) => self.args[0].ty(),
        }
    }

    /// What to append to the call's name for each column of its state, and that column's type.
    pub fn state_columns(&self) -> Vec<(&'static str, Type)> {
        match (self.kind, self.ty()) {
            _ if self.lists_values() => vec![("", Type::Bytes)],
            (Kind::Sum, Type::Double) => vec![("", Type::Double), (".error", Type::Double)],
            (Kind::Sum, ty) => vec![("", ty), (".overflowed", Type::Boolean)],
            (Kind::ArgExtreme(_), ty) => vec![("", ty), (".by", self.args[1].ty())],
            (Kind::Comoment, _) => Comoment::state_columns(self.args.len()),
            (Kind::Product, ty) => vec![("", ty), (".exponent", Type::BIGINT)],
            (Kind::Shape(_), ty) => Shape::STATE.map(|name| (name, ty)).into(),
            (Kind::First(_), _) => {
                let names = repeat_n(".by", self.args.len() - 2).chain(["", ".found"]);
                names.zip(self.args.iter().map(Expr::ty)).collect()
            }
            (_, ty) => vec![("", ty)],
        }
    }

    /// Whether its state grows with the values that it has seen, and is read out as bytes.
    pub(crate) fn lists_values(&self) -> bool {
        self.distinct
            || matches!(
                self.kind,
                Kind::Tally(_) | Kind::HyperLogLog | Kind::Sequence(..)
            )
    }

    pub(super) fn accumulator(&self) -> Box<dyn Accumulator> {
        match (self.kind, self.ty()) {
            _ if self.distinct => Box::new(Distinct::new(AggregateCall {
                distinct: false,
                ..self.clone()
            })),
            (Kind::Count, _) => Box::<Count>::default(),
            (Kind::Sum, Type::Double) => Box::<DoubleSum>::default(),
            (Kind::Sum, ty) => Box::new(ExactSum::new(ty)),
            (Kind::Extreme(end), ty) => extreme::accumulator(end, ty),
            (Kind::ArgExtreme(end), ty) => Box::new(ArgExtreme::new(end, [ty, self.args[1].ty()])),
            (Kind::Comoment, _) => Box::new(Comoment::new(self.args.len())),
            (Kind::Tally(reading), _) => tally::accumulator(reading, self.args[0].ty()),
            (Kind::HyperLogLog, _) => Box::<HyperLogLog>::default(),
            (Kind::Product, _) => Box::<Product>::default(),
            (Kind::Bits(gate), _) => Box::new(Bits::new(gate)),
            (Kind::Shape(measure), _) => Box::new(Shape::new(measure)),
            (Kind::First(directions), _) => Box::new(First::new(
                directions,
                self.args.iter().map(Expr::ty).collect(),
            )),
            (Kind::Sequence(summary, directions), ty) => {
                Box::new(Sequence::new(summary, directions, ty))
            }
        }
    }
}
