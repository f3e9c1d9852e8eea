//! The places where a length of time may stand: an `INTERVAL`, or one time less another.

use fogline_operators::Type;
use fogline_operators::expr::Expr;
use sqlparser::ast::{self, BinaryOperator, FunctionArguments, UnaryOperator};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::{call_scalar, plain_arguments};
use crate::error::{At, quoted};
use crate::interval::Length;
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
            ("time_bucket", [width, rest @ ..]) => self.time_bucket(bare(width), rest, at),
            ("date_add", &[time, length]) => {
                return self.shift(time, &BinaryOperator::Plus, length, at);
            }
            ("timezone", &[zone, time]) => self.at_time_zone(time, zone, at),
            _ => return Ok(None),
        }
        .map(Some)
    }

    /// `rest` is the time, and perhaps an origin or an offset.
    fn time_bucket(
        &mut self,
        width: &ast::Expr,
        rest: &[&ast::Expr],
        at: Location,
    ) -> Result<Expr> {
        let (times, offset) = match rest {
            [_, offset] if is_interval(offset) => (&rest[..1], Some(Length::of(bare(offset))?)),
            _ => (rest, None),
        };
        let (times, months) = (
            self.bind_all(times.iter().copied())?,
            interval::months(width)?,
        );
        let bucket = |times: &[Expr]| match months {
            Some(count) => Expr::month_bucket(count, times).at(at),
            None => {
                let size = Expr::microseconds(interval::microseconds(width)?);
                call_scalar("time_bucket", &[&[size], times].concat(), at)
            }
        };
        let time = times[0].clone();
        let start = match offset {
            None => return bucket(&times),
            Some(Length {
                months: 0,
                microseconds,
            }) if months.is_none() => {
                Expr::offset_bucket(interval::microseconds(width)?, time, microseconds).at(at)?
            }
            Some(offset) => moved(
                bucket(&[moved(time, None, offset.negated(), at)?])?,
                None,
                offset,
                at,
            )?,
        };
        match times[0].ty() {
            Type::Date => start.cast(Type::Date).at(at),
            _ => Ok(start),
        }
    }

    /// A time plus or minus a length, or `None` for any other operation.
    pub(super) fn shift(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        at: Location,
    ) -> Result<Option<Expr>> {
        let (time, term, subtracts) = match (multiple(left), op, multiple(right)) {
            (_, BinaryOperator::Plus, Some(term)) => (left, term, false),
            (Some(term), BinaryOperator::Plus, None) => (right, term, false),
            (_, BinaryOperator::Minus, Some(term)) => (left, term, true),
            _ => return Ok(None),
        };
        let (count, length) = match term {
            Multiple::Constant(interval) => (None, Length::of(interval)?),
            Multiple::Negated(interval) => (None, Length::of(interval)?.negated()),
            Multiple::Product(count, interval) => (Some(self.bind(count)?), Length::of(interval)?),
            Multiple::Units(count, unit) => {
                let count = self.bind(count)?;
                // DuckDB keeps the fraction only of seconds and milliseconds.
                let count = match (count.ty(), unit.microseconds) {
                    (Type::Integer { .. }, _) | (_, 1000 | 1_000_000) => count,
                    _ => call_scalar("trunc", &[count], at)?
                        .cast(Type::BIGINT)
                        .at(at)?,
                };
                (Some(count), unit)
            }
        };
        let length = if subtracts { length.negated() } else { length };
        moved(self.bind(time)?, count, length, at).map(Some)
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

/// By the months first, as in DuckDB.
fn moved(mut time: Expr, count: Option<Expr>, length: Length, at: Location) -> Result<Expr> {
    if length.months != 0 {
        let count = count.clone().unwrap_or_else(|| Expr::microseconds(1));
        time = time.add_months(count, length.months).at(at)?;
        if length.microseconds == 0 {
            return Ok(time);
        }
    }
    let microseconds = match count {
        Some(count) => Expr::multiple(count, length.microseconds).at(at)?,
        None => Expr::microseconds(length.microseconds),
    };
    time.shift(microseconds).at(at)
}

/// The ways to write a length by which a time moves.
enum Multiple<'a> {
    Constant(&'a ast::Expr),
    Negated(&'a ast::Expr),
    /// `n * INTERVAL ...`
    Product(&'a ast::Expr, &'a ast::Expr),
    /// `INTERVAL (n) DAY` or `to_days(n)`
    Units(&'a ast::Expr, Length),
}

fn multiple(expr: &ast::Expr) -> Option<Multiple<'_>> {
    let units =
        |count, unit: &str| Some(Multiple::Units(count, Length::parse(&format!("1 {unit}"))?));
    match bare(expr) {
        ast::Expr::BinaryOp {
            left,
            op: BinaryOperator::Multiply,
            right,
        } => {
            let mut orders = [(left, right), (right, left)].into_iter();
            let (count, unit) = orders.find(|(_, unit)| is_interval(unit))?;
            Some(Multiple::Product(count, bare(unit)))
        }
        ast::Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } if is_interval(expr) => Some(Multiple::Negated(bare(expr))),
        ast::Expr::Interval(ast::Interval {
            value,
            leading_field: Some(unit),
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }) if matches!(**value, ast::Expr::Nested(_)) => units(value, &unit.to_string()),
        ast::Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            filter: None,
            over: None,
            ..
        }) => match plain_arguments(&list.args, start(expr)).ok()?[..] {
            [count] => units(
                count,
                name.to_string().to_ascii_lowercase().strip_prefix("to_")?,
            ),
            _ => None,
        },
        other => is_interval(other).then_some(Multiple::Constant(other)),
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
