//! The few accumulators that all aggregates come down to.

use super::Accumulator;
use super::arg_extreme::ArgExtreme;
use super::comoment::Comoment;
use super::count::Count;
use super::double_sum::DoubleSum;
use super::exact_sum::ExactSum;
use super::extreme::{self, End};
use super::hyperloglog::HyperLogLog;
use super::tally::{Reading, Tally};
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
}

/// One accumulator and the expressions that feed it.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    pub(crate) kind: Kind,
    pub args: Vec<Expr>,
}

impl AggregateCall {
    /// `count(*)`.
    pub fn row_count() -> Self {
        AggregateCall {
            kind: Kind::Count,
            args: Vec::new(),
        }
    }

    /// Stored state is found again by its hash, so it must not change.
    pub fn name(&self) -> String {
        match self.kind {
            Kind::Count => "count".into(),
            Kind::Sum => "sum".into(),
            Kind::Extreme(End::Least) => "min".into(),
            Kind::Extreme(End::Greatest) => "max".into(),
            Kind::ArgExtreme(End::Least) => "arg_min".into(),
            Kind::ArgExtreme(End::Greatest) => "arg_max".into(),
            Kind::Comoment => "comoment".into(),
            Kind::Tally(Reading::Distinct) => "count_distinct".into(),
            Kind::Tally(Reading::Discrete(share)) => format!("quantile_disc[{share}]"),
            Kind::Tally(Reading::Continuous(share)) => format!("quantile_cont[{share}]"),
            Kind::HyperLogLog => "approx_count_distinct".into(),
        }
    }

    /// The type of the finished value.
    pub fn ty(&self) -> Type {
        match self.kind {
            Kind::Count | Kind::Tally(Reading::Distinct) | Kind::HyperLogLog => Type::BIGINT,
            Kind::Sum => match self.args[0].ty().digits() {
                Some((_, scale)) => Type::widest_decimal(scale),
                None => Type::Double,
            },
            Kind::Extreme(_) | Kind::ArgExtreme(_) | Kind::Comoment | Kind::Tally(_) => {
                self.args[0].ty()
            }
        }
    }

    /// What to append to the call's name for each column of its state, and that column's type.
    pub fn state_columns(&self) -> Vec<(&'static str, Type)> {
        match (self.kind, self.ty()) {
            (Kind::Sum, Type::Double) => vec![("", Type::Double), (".error", Type::Double)],
            (Kind::Sum, ty) => vec![("", ty), (".overflowed", Type::Boolean)],
            (Kind::ArgExtreme(_), ty) => vec![("", ty), (".by", self.args[1].ty())],
            (Kind::Comoment, _) => Comoment::state_columns(self.args.len()),
            (Kind::Tally(_) | Kind::HyperLogLog, _) => vec![("", Type::Bytes)],
            (Kind::Count | Kind::Extreme(_), ty) => vec![("", ty)],
        }
    }

    /// Whether its state grows with the values that it has seen, and is read out as bytes.
    pub(crate) fn lists_values(&self) -> bool {
        matches!(self.kind, Kind::Tally(_) | Kind::HyperLogLog)
    }

    pub(super) fn accumulator(&self) -> Box<dyn Accumulator> {
        match (self.kind, self.ty()) {
            (Kind::Count, _) => Box::<Count>::default(),
            (Kind::Sum, Type::Double) => Box::<DoubleSum>::default(),
            (Kind::Sum, ty) => Box::new(ExactSum::new(ty)),
            (Kind::Extreme(end), ty) => extreme::accumulator(end, ty),
            (Kind::ArgExtreme(end), ty) => Box::new(ArgExtreme::new(end, [ty, self.args[1].ty()])),
            (Kind::Comoment, _) => Box::new(Comoment::new(self.args.len())),
            (Kind::Tally(reading), _) => Box::new(Tally::new(reading, self.args[0].ty())),
            (Kind::HyperLogLog, _) => Box::<HyperLogLog>::default(),
        }
    }
}
