//! The places where a length of time may stand: an `INTERVAL`, or one time less another.

use fogline_operators::expr::Expr;
use sqlparser::ast::{self, BinaryOperator};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::call_scalar;
use crate::error::{At, quoted};
use crate::names::start;
use crate::{Result, SqlError, interval};

impl Binder<'_> {
    /// A call that takes a length of time, or `None` for any other.
    pub(super) fn call_on_length(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        at: Location,
    ) -> Result<Option<Expr>> {
        let is_epoch = |part| {
            interval::constant_text(part).is_some_and(|part| part.eq_ignore_ascii_case("epoch"))
        };
        match (name, args) {
            ("epoch", &[time]) => self.epoch(time, at),
            ("date_part", &[part, time]) if is_epoch(part) => self.epoch(time, at),
            ("time_bucket", &[width, time]) => {
                let width = Expr::microseconds(interval::microseconds(bare(width))?);
                call_scalar(name, &[width, self.bind(time)?], at)
            }
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// A time plus or minus a length, or `None` for any other operation.
    pub(super) fn shift(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        at: Location,
    ) -> Result<Option<Expr>> {
        let (time, (count, unit), sign) = match (multiple(left), op, multiple(right)) {
            (_, BinaryOperator::Plus, Some(length)) => (left, length, 1),
            (Some(length), BinaryOperator::Plus, None) => (right, length, 1),
            (_, BinaryOperator::Minus, Some(length)) => (left, length, -1),
            _ => return Ok(None),
        };
        let unit = sign * interval::microseconds(unit)?;
        let length = match count {
            Some(count) => Expr::multiple(self.bind(count)?, unit).at(at)?,
            None => Expr::microseconds(unit),
        };
        self.bind(time)?.shift(length).at(at).map(Some)
    }

    pub(super) fn epoch(&mut self, arg: &ast::Expr, at: Location) -> Result<Expr> {
        match difference(arg) {
            Some((left, right)) => {
                Expr::epoch_of_difference(self.bind(left)?, self.bind(right)?).at(at)
            }
            None => call_scalar("epoch", &[self.bind(arg)?], at),
        }
    }

    /// One of the operands of a comparison: in microseconds, if any of `all` is an `INTERVAL`.
    pub(super) fn compared(&mut self, operand: &ast::Expr, all: &[&ast::Expr]) -> Result<Expr> {
        if !all.iter().copied().any(is_interval) {
            return self.bind(operand);
        }
        if is_interval(operand) {
            return interval::microseconds(bare(operand)).map(Expr::microseconds);
        }
        let at = start(operand);
        let Some((later, earlier)) = difference(operand) else {
            let message = format!("{} cannot be compared with an INTERVAL", quoted(operand));
            return Err(
                SqlError::new(message, at).help("only a difference of times can, such as `b - a`")
            );
        };
        Expr::elapsed(&self.bind(later)?, &self.bind(earlier)?).at(at)
    }
}

fn bare(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

fn is_interval(expr: &ast::Expr) -> bool {
    matches!(bare(expr), ast::Expr::Interval(_))
}

/// The parts of `n * INTERVAL ...`, or of an `INTERVAL` alone.
fn multiple(expr: &ast::Expr) -> Option<(Option<&ast::Expr>, &ast::Expr)> {
    match bare(expr) {
        ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Multiply,
            right,
        } => {
            let mut orders = [(left, right), (right, left)].into_iter();
            let (count, unit) = orders.find(|(_, unit)| is_interval(unit))?;
            Some((Some(count), bare(unit)))
        }
        other => is_interval(other).then_some((None, other)),
    }
}

fn difference(expr: &ast::Expr) -> Option<(&ast::Expr, &ast::Expr)> {
    match bare(expr) {
        ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Minus,
            right,
        } if multiple(right).is_none() => Some((left, right)),
        _ => None,
    }
}
