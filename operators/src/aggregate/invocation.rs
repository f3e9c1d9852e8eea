//! One use of an aggregate function, and the accumulators that it asks for.

use super::AggregateCall;
use super::bits::Gate;
use super::call::Kind;
use super::extreme::End;
use super::tally::Reading;
use crate::expr::{Arithmetic, Expr, TypeError};
use crate::{Direction, Type};

pub(super) type Built = Result<Expr, TypeError>;

/// One use of an aggregate function.
pub struct Invocation<'a> {
    pub name: &'a str,
    pub args: &'a [Expr],
    pub distinct: bool,
    /// The call's `ORDER BY`.
    pub order: &'a [(Expr, Direction)],
    /// What orders the rows that tie in `order`: their time, or the order of `OVER`.
    pub ties: &'a [(Expr, Direction)],
    /// `FILTER (WHERE ...)`.
    pub filter: Option<&'a Expr>,
    /// Adds a call to an aggregation and gives an expression for its finished value.
    pub register: &'a mut dyn FnMut(AggregateCall) -> Expr,
}

impl Invocation<'_> {
    pub(super) fn accumulate(&mut self, kind: Kind, args: impl IntoIterator<Item = Expr>) -> Built {
        // Every accumulator skips NULLs, which is all that a filter needs.
        let args = args.into_iter().map(|arg| match self.filter {
            Some(filter) => arg.only_if(filter.clone()),
            None => Ok(arg),
        });
        let args = args.collect::<Result<_, _>>()?;
        let (kind, distinct) = match kind {
            Kind::Count if self.distinct => (Kind::Tally(Reading::Distinct), false),
            _ => (kind, self.distinct && kind.counts_repeats()),
        };
        Ok((self.register)(AggregateCall {
            kind,
            distinct,
            args,
        }))
    }

    /// For a function whose accumulators do not see its arguments as they are.
    pub(super) fn refuse_distinct(&self) -> Result<(), TypeError> {
        if self.distinct {
            let message = format!("`DISTINCT` in `{}` is not supported", self.name);
            return Err(TypeError::new(message));
        }
        Ok(())
    }

    pub(super) fn double(&self) -> Built {
        self.args[0].double(self.name)
    }

    pub(super) fn of_double(&mut self, kind: Kind) -> Built {
        self.accumulate(kind, [self.double()?])
    }

    pub(super) fn of_first(&mut self, kind: Kind) -> Built {
        self.accumulate(kind, [self.args[0].clone()])
    }

    pub(super) fn sum(&mut self, arg: Expr) -> Built {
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

    pub(super) fn extreme(&mut self, end: End, arg: Expr) -> Built {
        let ty = arg.ty();
        let held = if ty == Type::Boolean { Type::INT } else { ty };
        self.accumulate(Kind::Extreme(end), [arg.cast(held)?])?
            .cast(ty)
    }

    pub(super) fn bits(&mut self, gate: Gate) -> Built {
        match self.args[0].ty() {
            Type::Integer { .. } => self.of_first(Kind::Bits(gate)),
            ty => {
                let message = format!("`{}` needs an integer, but this is {ty}", self.name);
                Err(TypeError::new(message).help("convert it with `CAST(... AS BIGINT)`"))
            }
        }
    }

    pub(super) fn share(&self) -> Result<f64, TypeError> {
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

    /// Whether a quantile counts from the top. In DuckDB it does with one key, if that descends.
    pub(super) fn is_descending(&self) -> bool {
        matches!(self.order, [(_, direction)] if direction.descending)
    }

    pub(super) fn interpolated(&mut self, share: f64) -> Built {
        let arg = self.args[0].clone();
        let arg = match arg.ty() {
            Type::Decimal { .. } => arg,
            Type::Date | Type::Timestamp => arg.cast(Type::Timestamp)?,
            _ => arg.double(self.name)?,
        };
        self.accumulate(Kind::Tally(Reading::Continuous(share)), [arg])
    }
}
