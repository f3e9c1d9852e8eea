//! Quantiles of a multiset, whose entries `value` turns into the values that they stand for.

use super::multiset::{Multiset, Ranks};
use crate::value::{Double, Value};

pub(super) fn discrete<T: Copy + Ord>(ranks: &Ranks<T>, share: f64, descending: bool) -> Option<T> {
    // The share is written in decimal, so 100 × 0.07 must be 7 and not a hair more.
    let reached = ranks.total() * share * (1.0 - 2.0 * f64::EPSILON);
    let place = reached.ceil().max(1.0);
    ranks.nth(if descending {
        ranks.total() - place
    } else {
        place - 1.0
    })
}

pub(super) fn continuous<T: Copy + Ord>(
    ranks: &Ranks<T>,
    share: f64,
    value: impl Fn(T) -> Value,
) -> Option<Value> {
    let position = (ranks.total() - 1.0) * share;
    let (low, high) = (ranks.nth(position.floor())?, ranks.nth(position.ceil())?);
    let weight = position.fract();
    Some(match (value(low), value(high)) {
        (low, high) if low == high => low,
        (Value::Exact(low), Value::Exact(high)) => {
            let step = (high as f64 - low as f64) * weight;
            // The sum is cut towards zero, as in DuckDB.
            let whole = low.saturating_add(step as i128);
            Value::Exact(whole.saturating_add((whole < 0 && step.fract() > 0.0).into()))
        }
        (low, high) => {
            Value::double(low.as_double()? * (1.0 - weight) + high.as_double()? * weight)
        }
    })
}

/// The median of the values' distances from their median.
pub(super) fn median_deviation<T: Copy + Ord>(
    set: &mut Multiset<T>,
    value: impl Fn(T) -> Value,
) -> Option<Value> {
    fn median<D: Copy + Ord>(
        distances: impl Iterator<Item = Option<(D, u64)>>,
        value: fn(D) -> Value,
    ) -> Option<Value> {
        continuous(&Multiset::of(distances.flatten()).ranks(), 0.5, value)
    }
    let middle = continuous(&set.ranks(), 0.5, &value)?;
    let counts = set.counts().map(|(entry, times)| (value(entry), times));
    match middle {
        Value::Exact(middle) => {
            let distance = |value: i128| value.saturating_sub(middle).saturating_abs();
            let distances = counts.map(|(value, times)| Some((distance(value.as_exact()?), times)));
            median(distances, Value::Exact)
        }
        _ => {
            let middle = middle.as_double()?;
            let distance = |value: f64| Double((value - middle).abs());
            let distances =
                counts.map(|(value, times)| Some((distance(value.as_double()?), times)));
            median(distances, Value::Double)
        }
    }
}
