//! Finds in a join's condition how long each side's rows can still get partners.

use super::Condition;
use crate::expr::Expr;
use crate::{Timed, Type};

/// The latest time that a partner of a row can have.
pub struct Expiry {
    /// On that row's columns.
    pub time: Expr,
    /// How far that is after the row's own time, if it is the same for all rows.
    pub lag: Option<i64>,
}

/// The first time is at most the second plus so many microseconds.
type Bound = (Expr, Expr, i64);

impl Condition {
    /// For the rows of each side.
    pub fn expiries(&self, sides: &[Timed; 2]) -> [Option<Expiry>; 2] {
        let width = sides[0].types.len();
        let terms = self.rest.iter().flat_map(Expr::conjuncts);
        let mut bounds: Vec<_> = terms.flat_map(|term| of_term(&term)).collect();
        for (left, right) in self.left_keys.iter().zip(&self.right_keys) {
            let right = right.renumber(|column| width + column);
            bounds.extend([at_most(left, &right), at_most(&right, left)].concat());
        }
        [0, 1].map(|side| {
            let time = |side: usize| Some(side * width + sides[side].column?);
            let is_own = |column: &usize| (*column >= width) == (side == 1);
            let expiry = |(partner, limit, slack): &Bound| {
                if partner.as_column() != time(1 - side)
                    || !limit.columns().iter().all(is_own)
                    || limit.is_constant()
                {
                    return None;
                }
                let (base, shift) = unshifted(limit);
                let own = limit.renumber(|column| column - side * width);
                Some(Expiry {
                    time: own.shift(Expr::microseconds(*slack)).ok()?,
                    lag: (base.as_column() == time(side)).then(|| shift.saturating_add(*slack)),
                })
            };
            (bounds.iter().filter_map(expiry)).min_by_key(|expiry| expiry.lag.unwrap_or(i64::MAX))
        })
    }
}

fn of_term(term: &Expr) -> Vec<Bound> {
    match term.as_call() {
        Some(("<" | "<=", [low, high]) | (">" | ">=", [high, low])) => at_most(low, high),
        Some(("BETWEEN", [value, low, high])) => {
            [at_most(low, value), at_most(value, high)].concat()
        }
        _ => Vec::new(),
    }
}

/// What follows from `low <= high`.
fn at_most(low: &Expr, high: &Expr) -> Vec<Bound> {
    if low.ty() == Type::Timestamp {
        let (time, shift) = unshifted(low);
        return vec![(time.clone(), high.clone(), shift.saturating_neg())];
    }
    let (length, limit, sign) = match low.is_constant() {
        true => (high, low, -1.0),
        false => (low, high, 1.0),
    };
    let (length, is_absolute) = match uncast(length).as_call() {
        Some(("abs", [length])) if sign > 0.0 => (length, true),
        _ => (length, false),
    };
    let limit = limit
        .clone()
        .cast(Type::Double)
        .ok()
        .and_then(|limit| limit.as_double());
    let Some(((mut times, unit), limit)) =
        difference(length).zip(limit.filter(|limit| limit.is_finite()))
    else {
        return Vec::new();
    };
    let slack = (sign * limit * unit).ceil() as i64;
    times.swap(0, usize::from(sign < 0.0));
    let [later, earlier] = times.map(Expr::clone);
    let reversed = is_absolute.then(|| (earlier.clone(), later.clone(), slack));
    [(later, earlier, slack)]
        .into_iter()
        .chain(reversed)
        .collect()
}

/// The two times of `later - earlier`, and the microseconds in the unit of that.
fn difference(length: &Expr) -> Option<([&Expr; 2], f64)> {
    fn time(count: &Expr) -> Option<&Expr> {
        match count.as_call()? {
            ("epoch_us", [time]) => Some(time),
            _ => None,
        }
    }
    match uncast(length).as_call()? {
        ("-", [later, earlier]) => Some(([time(later)?, time(earlier)?], 1.0)),
        ("/", [length, divisor]) => {
            let (times, unit) = difference(length)?;
            Some((
                times,
                unit * divisor.as_double().filter(|&divisor| divisor > 0.0)?,
            ))
        }
        _ => None,
    }
}

/// Without a cast to a double, which keeps the order of values.
fn uncast(expr: &Expr) -> &Expr {
    match expr.as_call() {
        Some(("CAST", [value])) if expr.ty() == Type::Double => value,
        _ => expr,
    }
}

/// A time, and the constant microseconds that are added to it.
fn unshifted(expr: &Expr) -> (&Expr, i64) {
    if let Some(("add_microseconds", [time, length])) = expr.as_call()
        && let Some(length) = length.as_integer()
    {
        let (time, more) = unshifted(time);
        return (time, more.saturating_add(length));
    }
    (expr, 0)
}
