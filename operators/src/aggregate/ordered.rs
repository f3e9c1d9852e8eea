//! The aggregates whose answer depends on the order of rows.
//!
//! Rows have no order of their own. They go by the call's `ORDER BY`, then by time, then by value.

use arrow_array::cast::AsArray;

use super::call::Kind;
use super::directions::Directions;
use super::extreme::End;
use super::invocation::{Built, Invocation};
use super::sequence::Summary;
use crate::expr::{Expr, TypeError};
use crate::{Batch, Direction, Type};

type Key = (Expr, Direction);

/// Those of `leading` and the call's keys that can tell rows apart.
fn keys(it: &Invocation, leading: Option<Key>) -> Result<Vec<Key>, TypeError> {
    let mut keys: Vec<Key> = Vec::new();
    for key in leading.iter().chain(it.order).chain(it.ties) {
        if !key.0.is_constant() && keys.iter().all(|known| known.0 != key.0) {
            keys.push(key.clone());
        }
        // The value is one more.
        if keys.len() == Directions::MAX {
            let most = Directions::MAX - 1;
            let message = format!(
                "more than {most} keys in the order of `{}`, with the time",
                it.name
            );
            return Err(TypeError::new(message));
        }
    }
    Ok(keys)
}

fn split(keys: Vec<Key>) -> (Directions, Vec<Expr>) {
    let (exprs, directions): (_, Vec<_>) = keys.into_iter().unzip();
    (Directions::new(directions.into_iter()), exprs)
}

/// The first argument of the row at one `end` of `keys`, among those that have all of `needed`.
fn pick(it: &mut Invocation, end: End, mut keys: Vec<Key>, needed: &[Expr]) -> Built {
    keys.push((it.args[0].clone(), Direction::default()));
    for (_, direction) in keys.iter_mut().filter(|_| end == End::Greatest) {
        direction.descending ^= true;
        direction.nulls_first ^= true;
    }
    let counts = (needed.iter()).try_fold(Expr::boolean(true), |counts, arg| {
        counts.only_if(arg.clone().null_test().invert()?)
    })?;
    let (directions, args) = split(keys);
    it.accumulate(Kind::First(directions), args.into_iter().chain([counts]))
}

pub(super) fn first(it: &mut Invocation) -> Built {
    pick(it, End::Least, keys(it, None)?, &[])
}

pub(super) fn last(it: &mut Invocation) -> Built {
    pick(it, End::Greatest, keys(it, None)?, &[])
}

pub(super) fn any_value(it: &mut Invocation) -> Built {
    pick(it, End::Least, keys(it, None)?, it.args)
}

/// `arg_min` or `arg_max`, among the rows in which the last `needed` arguments are not NULL.
pub(super) fn arg_extreme(it: &mut Invocation, end: End, needed: usize) -> Built {
    if needed == 2 && it.order.is_empty() {
        return it.accumulate(Kind::ArgExtreme(end), it.args.to_vec());
    }
    let direction = Direction {
        descending: end == End::Greatest,
        nulls_first: false,
    };
    let keys = keys(it, Some((it.args[1].clone(), direction)))?;
    pick(it, End::Least, keys, &it.args[2 - needed..])
}

fn summarize(it: &mut Invocation, summary: Summary, own: Vec<Expr>) -> Built {
    let (directions, keys) = split(keys(it, None)?);
    it.accumulate(Kind::Sequence(summary, directions), [own, keys].concat())
}

pub(super) fn mode(it: &mut Invocation) -> Built {
    if it.distinct {
        // All values tie.
        return any_value(it);
    }
    summarize(it, Summary::Mode, it.args.to_vec())
}

pub(super) fn string_agg(it: &mut Invocation) -> Built {
    let mistake = || TypeError::new(format!("`{}` needs a constant separator", it.name));
    let separator = it.args.get(1).cloned().unwrap_or_else(|| Expr::text(","));
    let separator = separator.cast(Type::Text)?;
    let constant = separator
        .is_constant()
        .then(|| separator.evaluate(&Batch::new(Vec::new(), 1), &mut 0).ok());
    let constant = constant.flatten().ok_or_else(mistake)?;
    let length = constant
        .as_string::<i32>()
        .iter()
        .flatten()
        .map(str::len)
        .next();
    let text = it.args[0].clone().cast(Type::Text)?;
    let summary = Summary::Joined {
        separator: length.unwrap_or(0),
        distinct: it.distinct,
    };
    summarize(it, summary, vec![text, separator])?.only_if(Expr::boolean(length.is_some()))
}
