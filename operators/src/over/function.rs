//! The functions that take `OVER`, each as a step from one row of a partition to the next.

use std::collections::VecDeque;

use arrow_array::ArrayRef;

use crate::Type;
use crate::expr::{Expr, TypeError};
use crate::value::Value;

/// A partition holds this many values for `lag`.
const MAX_LAG: i64 = 1000;

/// All that a function remembers of a partition's earlier rows.
pub(super) type Memory = VecDeque<Option<Value>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverFunction {
    RowNumber,
    Rank,
    DenseRank,
    /// Of a value and a default.
    Lag(usize),
    /// The last value that is not NULL. With `peers`, rows that tie with the current one count.
    LastValue {
        peers: bool,
    },
    /// Of a measurement, the process noise and the measurement noise.
    Kalman,
}

impl OverFunction {
    /// Each function's name, with its least and most arguments.
    pub const NAMES: [(&str, usize, usize); 6] = [
        ("row_number", 0, 0),
        ("rank", 0, 0),
        ("dense_rank", 0, 0),
        ("lag", 1, 3),
        ("last_value", 1, 1),
        ("kalman", 3, 3),
    ];

    /// One of [`NAMES`](Self::NAMES), and the arguments that it evaluates for each row.
    pub fn named(name: &str, args: Vec<Expr>, peers: bool) -> Result<(Self, Vec<Expr>), TypeError> {
        Ok(match name {
            "row_number" => (OverFunction::RowNumber, args),
            "rank" => (OverFunction::Rank, args),
            "dense_rank" => (OverFunction::DenseRank, args),
            "last_value" => (OverFunction::LastValue { peers }, args),
            "lag" => {
                let Some(offset @ 0..=MAX_LAG) = args.get(1).map_or(Some(1), Expr::as_integer)
                else {
                    return Err(TypeError::new(format!(
                        "`lag` needs a constant offset from 0 to {MAX_LAG}"
                    )));
                };
                let default = args
                    .get(2)
                    .cloned()
                    .unwrap_or_else(Expr::null)
                    .coerce(args[0].ty())?;
                (
                    OverFunction::Lag(offset as usize),
                    vec![args[0].clone(), default],
                )
            }
            _ => {
                let args: Vec<_> = args
                    .iter()
                    .map(|arg| arg.double(name))
                    .collect::<Result<_, _>>()?;
                let noise = |arg: &Expr| arg.as_double().filter(|noise| noise.is_finite());
                match (noise(&args[1]), noise(&args[2])) {
                    (Some(process), Some(sensor)) if process >= 0.0 && sensor > 0.0 => (OverFunction::Kalman, args),
                    _ => return Err(TypeError::new("`kalman` needs a constant process noise of 0 or more, and a constant measurement noise above 0".into())),
                }
            }
        })
    }

    pub fn name(self) -> String {
        match self {
            OverFunction::RowNumber => "row_number".into(),
            OverFunction::Rank => "rank".into(),
            OverFunction::DenseRank => "dense_rank".into(),
            OverFunction::Lag(offset) => format!("lag_{offset}"),
            OverFunction::LastValue { peers: true } => "last_value".into(),
            OverFunction::LastValue { peers: false } => "last_value_by_rows".into(),
            OverFunction::Kalman => "kalman".into(),
        }
    }

    /// Appends the result for each of `peers`: the next rows of a partition, which tie in its order.
    pub(super) fn step(
        self,
        memory: &mut Memory,
        args: &[ArrayRef],
        peers: &[usize],
        results: &mut Vec<Option<Value>>,
    ) {
        let mut count = |step: usize| {
            let before = memory
                .pop_back()
                .flatten()
                .and_then(|count| count.as_exact())
                .unwrap_or(0);
            memory.push_back(Some(Value::Exact(before + step as i128)));
            Some(Value::Exact(before + 1))
        };
        match self {
            OverFunction::RowNumber => results.extend(peers.iter().map(|_| count(1))),
            OverFunction::Rank => results.resize(results.len() + peers.len(), count(peers.len())),
            OverFunction::DenseRank => results.resize(results.len() + peers.len(), count(1)),
            OverFunction::Lag(offset) => results.extend(peers.iter().map(|&row| {
                memory.push_back(Value::at(&args[0], row));
                if memory.len() > offset {
                    memory.pop_front()?
                } else {
                    Value::at(&args[1], row)
                }
            })),
            OverFunction::LastValue { peers: together } => {
                for rows in peers.chunks(if together { peers.len() } else { 1 }) {
                    if let Some(last) = rows.iter().rev().find_map(|&row| Value::at(&args[0], row))
                    {
                        memory.clear();
                        memory.push_back(Some(last));
                    }
                    results.resize(
                        results.len() + rows.len(),
                        memory.front().cloned().flatten(),
                    );
                }
            }
            OverFunction::Kalman => {
                results.extend(peers.iter().map(|&row| kalman(memory, args, row)))
            }
        }
    }

    /// The type of its result, and of what it remembers.
    pub fn ty(self, args: &[Expr]) -> Type {
        args.first().map_or(Type::BIGINT, Expr::ty)
    }
}

/// A filter for a level that drifts at random. It remembers its estimate and that one's variance.
fn kalman(memory: &mut Memory, args: &[ArrayRef], row: usize) -> Option<Value> {
    let arg = |index: usize| Value::at(&args[index], row)?.as_double();
    let held = |index: usize| memory.get(index)?.as_ref()?.as_double();
    let (process, sensor) = (arg(1)?, arg(2)?);
    // One NaN would otherwise spoil every later estimate.
    let measured = arg(0).filter(|measured| measured.is_finite());
    let predicted = held(0).zip(held(1).map(|variance| variance + process));
    let (estimate, variance) = match (predicted, measured) {
        (Some((estimate, variance)), Some(measured)) => {
            let gain = variance / (variance + sensor);
            (
                estimate + gain * (measured - estimate),
                (1.0 - gain) * variance,
            )
        }
        (Some(predicted), None) => predicted,
        (None, measured) => (measured?, sensor),
    };
    memory.clear();
    memory.extend([estimate, variance].map(|value| Some(Value::double(value))));
    Some(Value::double(estimate))
}
