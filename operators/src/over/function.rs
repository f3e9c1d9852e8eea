//! The functions that take `OVER`, each as a step from one row of a partition to the next.

use arrow_array::ArrayRef;

use super::partitions::Memory;
use super::{Frame, FrameBound, Framed, Run};
use crate::Type;
use crate::expr::{Expr, TypeError};
use crate::value::Value;

/// How many rows back `lag` or a frame may reach. A partition holds that many values.
pub const MAX_OFFSET: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OverFunction {
    RowNumber,
    Rank,
    DenseRank,
    /// Of a value and a default.
    Lag(usize),
    Lead(usize),
    FirstValue,
    /// The last value that is not NULL. With `peers`, rows that tie with the current one count.
    LastValue {
        peers: bool,
    },
    /// Of a measurement, the process noise and the measurement noise.
    Kalman,
    Aggregate(Framed),
}

impl OverFunction {
    /// Each function's name, with its least and most arguments. Aggregates have their own list.
    pub const NAMES: [(&str, usize, usize); 8] = [
        ("row_number", 0, 0),
        ("rank", 0, 0),
        ("dense_rank", 0, 0),
        ("lag", 1, 3),
        ("lead", 1, 3),
        ("first_value", 1, 1),
        ("last_value", 1, 1),
        ("kalman", 3, 3),
    ];

    /// One of [`NAMES`](Self::NAMES), and the arguments that it evaluates for each row.
    pub fn named(
        name: &str,
        args: Vec<Expr>,
        frame: Frame,
    ) -> Result<(Self, Vec<Expr>), TypeError> {
        Ok(match name {
            // SQL gives these no use for a frame.
            "row_number" => (OverFunction::RowNumber, args),
            "rank" => (OverFunction::Rank, args),
            "dense_rank" => (OverFunction::DenseRank, args),
            "lag" | "lead" => {
                let Some(offset @ 0..=MAX_OFFSET) = args.get(1).map_or(Some(1), Expr::as_integer)
                else {
                    return Err(TypeError::new(format!(
                        "`{name}` needs a constant offset from 0 to {MAX_OFFSET}"
                    )));
                };
                let default = args
                    .get(2)
                    .cloned()
                    .unwrap_or_else(Expr::null)
                    .coerce(args[0].ty())?;
                let function = if name == "lag" {
                    OverFunction::Lag
                } else {
                    OverFunction::Lead
                };
                (function(offset as usize), vec![args[0].clone(), default])
            }
            _ if !frame.is_running() => {
                return Err(TypeError::new(format!(
                    "`{name}` takes no frame but `UNBOUNDED PRECEDING` to `CURRENT ROW`"
                ))
                .help("`arg_min(x, time)` and `arg_max(x, time)` take any frame"));
            }
            "first_value" => (OverFunction::FirstValue, args),
            "last_value" => (
                OverFunction::LastValue {
                    peers: frame.end == FrameBound::Peers,
                },
                args,
            ),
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

    /// Stored state is found again by its hash, so it must not change.
    pub fn name(self) -> String {
        match self {
            OverFunction::RowNumber => "row_number".into(),
            OverFunction::Rank => "rank".into(),
            OverFunction::DenseRank => "dense_rank".into(),
            OverFunction::Lag(offset) => format!("lag_{offset}"),
            OverFunction::Lead(offset) => format!("lead_{offset}"),
            OverFunction::FirstValue => "first_value".into(),
            OverFunction::LastValue { peers: true } => "last_value".into(),
            OverFunction::LastValue { peers: false } => "last_value_by_rows".into(),
            OverFunction::Kalman => "kalman".into(),
            OverFunction::Aggregate(framed) => {
                let Frame { start, end } = framed.frame;
                format!("{}[{start} to {end}]", framed.call(&[]).name())
            }
        }
    }

    /// Whether it needs a partition that ends, and so cannot go along event time.
    pub fn needs_window(self) -> bool {
        match self {
            OverFunction::Lead(_) => true,
            OverFunction::Aggregate(Framed { frame, .. }) => {
                !frame.is_running() && !frame.is_trailing()
            }
            _ => false,
        }
    }

    /// Whether its frame is a length of time.
    pub fn goes_by_time(self) -> bool {
        matches!(self, OverFunction::Aggregate(framed) if framed.frame.goes_by_time())
    }

    /// Appends the result for each row of `run`.
    pub(super) fn step(
        self,
        memory: &mut Memory,
        args: &[ArrayRef],
        run: &Run,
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
        let rows = run.rows.iter().copied();
        match self {
            OverFunction::RowNumber => results.extend(rows.map(|_| count(1))),
            OverFunction::Rank | OverFunction::DenseRank => {
                for peers in &run.peers {
                    let step = if self == OverFunction::Rank {
                        peers.len()
                    } else {
                        1
                    };
                    results.resize(results.len() + peers.len(), count(step));
                }
            }
            OverFunction::Lag(offset) => results.extend(rows.map(|row| {
                memory.push_back(Value::at(&args[0], row));
                if memory.len() > offset {
                    memory.pop_front()?
                } else {
                    Value::at(&args[1], row)
                }
            })),
            OverFunction::Lead(offset) => results.extend(rows.enumerate().map(|(index, row)| {
                match run.rows.get(index + offset) {
                    Some(&later) => Value::at(&args[0], later),
                    None => Value::at(&args[1], row),
                }
            })),
            OverFunction::FirstValue => results.extend(rows.map(|row| {
                if memory.is_empty() {
                    memory.push_back(Value::at(&args[0], row));
                }
                memory[0].clone()
            })),
            OverFunction::LastValue { peers: together } => {
                let steps = run.peers.iter();
                for rows in
                    steps.flat_map(|peers| peers.chunks(if together { peers.len() } else { 1 }))
                {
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
            OverFunction::Kalman => results.extend(rows.map(|row| kalman(memory, args, row))),
            OverFunction::Aggregate(_) => unreachable!("an aggregate takes all runs at once"),
        }
    }

    /// The type of its result.
    pub(super) fn ty(self, args: &[Expr]) -> Type {
        match self {
            OverFunction::Aggregate(framed) => framed.call(args).ty(),
            _ => args.first().map_or(Type::BIGINT, Expr::ty),
        }
    }

    /// Of one entry in a partition's memory.
    pub(super) fn memory_types(self, args: &[Expr]) -> Vec<Type> {
        match self {
            OverFunction::Aggregate(framed) => framed.memory_types(args),
            _ => vec![self.ty(args)],
        }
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
