//! The step that each function takes from one row of a partition to the next.

use super::OverFunction;
use crate::over::Run;
use crate::over::partitions::Memory;
use crate::value::{NullableValues, Value};

impl OverFunction {
    /// Appends the result for each row of `run`.
    pub(in crate::over) fn step(
        self,
        memory: &mut Memory,
        args: &[NullableValues],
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
        let counts = |row: usize, ignore_nulls: bool| !ignore_nulls || !args[0].is_null(row);
        match self {
            OverFunction::RowNumber => results.extend(rows.map(|_| count(1))),
            OverFunction::Rank | OverFunction::DenseRank => {
                for peers in run.peers() {
                    let step = if self == OverFunction::Rank {
                        peers.len()
                    } else {
                        1
                    };
                    results.resize(results.len() + peers.len(), count(step));
                }
            }
            OverFunction::PercentRank | OverFunction::CumeDist => {
                let (total, mut before) = (run.rows.len(), 0);
                for peers in run.peers() {
                    let share = match self {
                        OverFunction::PercentRank => before as f64 / (total - 1).max(1) as f64,
                        _ => (before + peers.len()) as f64 / total as f64,
                    };
                    results.resize(results.len() + peers.len(), Some(Value::double(share)));
                    before += peers.len();
                }
            }
            OverFunction::Ntile(buckets) => results
                .extend((0..run.rows.len()).map(|index| {
                    Some(Value::Exact(ntile(index, run.rows.len(), buckets) as i128))
                })),
            OverFunction::Lag {
                offset,
                ignore_nulls,
            } => results.extend(rows.map(|row| {
                let skipped = !counts(row, ignore_nulls);
                if !skipped {
                    memory.push_back(args[0].value(row));
                }
                if memory.len() > offset {
                    memory.pop_front()?
                } else if skipped && memory.len() == offset {
                    memory.front()?.clone()
                } else {
                    args[1].value(row)
                }
            })),
            OverFunction::Lead {
                offset,
                ignore_nulls,
            } => {
                let counted: Vec<_> = rows
                    .clone()
                    .filter(|&row| counts(row, ignore_nulls))
                    .collect();
                let mut passed = 0;
                results.extend(rows.map(|row| {
                    passed += usize::from(counts(row, ignore_nulls));
                    match counted.get(passed + offset - 1) {
                        Some(&later) => args[0].value(later),
                        None => args[1].value(row),
                    }
                }));
            }
            OverFunction::NthValue {
                nth,
                ignore_nulls,
                peers,
            } => {
                for rows in run.steps(peers) {
                    let counted = rows
                        .iter()
                        .copied()
                        .filter(|&row| counts(row, ignore_nulls));
                    let value = nth_value(memory, nth, &args[0], counted);
                    results.resize(results.len() + rows.len(), value);
                }
            }
            OverFunction::FirstValue => results.extend(rows.map(|row| {
                if memory.is_empty() {
                    memory.push_back(args[0].value(row));
                }
                memory[0].clone()
            })),
            OverFunction::LastValue { peers } => {
                for rows in run.steps(peers) {
                    if let Some(last) = rows.iter().rev().find_map(|&row| args[0].value(row)) {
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
}

impl Run<'_> {
    /// Its rows one by one, or each with its `peers`.
    fn steps(&self, peers: bool) -> impl Iterator<Item = &[usize]> {
        self.peers()
            .flat_map(move |rows| rows.chunks(if peers { rows.len() } else { 1 }))
    }
}

/// The bucket, from 1, of the row at `index`. The first buckets take the rows that are left over.
fn ntile(index: usize, rows: usize, buckets: usize) -> usize {
    let (size, larger) = (rows / buckets, rows % buckets);
    1 + match index.checked_sub(larger * (size + 1)) {
        Some(past) => larger + past / size,
        None => index / (size + 1),
    }
}

/// Remembers the value once it has come, and how many of `rows` and those before them have counted.
fn nth_value(
    memory: &mut Memory,
    nth: usize,
    values: &NullableValues,
    rows: impl Iterator<Item = usize>,
) -> Option<Value> {
    memory.resize(2, None);
    let seen = memory[1].as_ref().and_then(Value::as_exact);
    let seen = seen
        .and_then(|seen| usize::try_from(seen).ok())
        .unwrap_or(0);
    for (place, row) in (seen..nth).zip(rows) {
        memory[0] = values.value(row).filter(|_| place + 1 == nth);
        memory[1] = Some(Value::Exact(place as i128 + 1));
    }
    memory[0].clone()
}

/// A filter for a level that drifts at random. It remembers its estimate and that one's variance.
fn kalman(memory: &mut Memory, args: &[NullableValues], row: usize) -> Option<Value> {
    let arg = |index: usize| args[index].value(row)?.as_double();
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
