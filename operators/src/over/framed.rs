//! An aggregate with `OVER`, or a value that is picked from each frame.
//!
//! Along event time, a running aggregate remembers its state for each partition, and one with a
//! trailing frame remembers the arguments of the rows that are still within reach.

use std::ops::Range;

use super::frame::{Frame, FrameBound, Position};
use super::function::pick::{Pick, nulls_suffix};
use super::partitions::Partitions;
use super::{OverCall, OverFunction, Run};
use crate::aggregate::{AggregateCall, Kind, RangeTotals};
use crate::arrays::{MAX_TEXT_BYTES, Native};
use crate::expr::{Expr, TypeError};
use crate::value::{NullableValues, Value};
use crate::{Batch, OperatorError, Type};

/// An aggregate that lists its values works out only this many frames at a time.
const LISTED_FRAMES: usize = 64;

/// What is made of each frame.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Reduction {
    Aggregate { kind: Kind, distinct: bool },
    Value { pick: Pick, ignore_nulls: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Framed {
    reduction: Reduction,
    pub(super) frame: Frame,
}

impl OverCall {
    /// This partition and order, with `aggregate` as the function.
    pub fn of_aggregate(&self, aggregate: AggregateCall, frame: Frame) -> Result<Self, TypeError> {
        let frame = match frame {
            // Without an order, all rows tie.
            Frame::DEFAULT if self.order.is_empty() => Frame {
                end: FrameBound::Unbounded,
                ..frame
            },
            _ => frame,
        };
        let is_small = matches!(
            (frame.start, frame.end),
            (FrameBound::Unbounded, FrameBound::Unbounded)
                | (FrameBound::Rows(_), FrameBound::Rows(_))
        );
        if aggregate.lists_values() && !is_small {
            let message = "with `OVER`, an aggregate that keeps its values needs a whole partition or a number of rows";
            return Err(TypeError::new(message.into())
                .help("leave out `ORDER BY`, or add a frame such as `ROWS 9 PRECEDING`"));
        }
        Ok(OverCall {
            function: OverFunction::Aggregate(Framed {
                reduction: Reduction::Aggregate {
                    kind: aggregate.kind,
                    distinct: aggregate.distinct,
                },
                frame,
            }),
            args: aggregate.args,
            ..self.clone()
        })
    }
}

/// The frames of the new rows, once each partition's remembered rows and new ones are lined up.
#[derive(Default)]
struct Frames {
    /// Neighbours with the same frame share it.
    ranges: Vec<Range<usize>>,
    /// For each frame, the index of its run.
    runs: Vec<usize>,
    /// For each new row, the index of its frame.
    choices: Vec<usize>,
}

impl Framed {
    /// `frame` is not a running one.
    pub(super) fn picking(pick: Pick, ignore_nulls: bool, frame: Frame) -> Self {
        let reduction = Reduction::Value { pick, ignore_nulls };
        Framed { reduction, frame }
    }

    fn call(self, args: &[Expr]) -> Option<AggregateCall> {
        let Reduction::Aggregate { kind, distinct } = self.reduction else {
            return None;
        };
        let args = args.to_vec();
        Some(AggregateCall {
            kind,
            distinct,
            args,
        })
    }

    /// Stored state is found again by its hash, so it must not change.
    pub(super) fn name(self) -> String {
        match self.reduction {
            Reduction::Aggregate { .. } => self.call(&[]).iter().map(AggregateCall::name).collect(),
            Reduction::Value {
                pick: Pick::Nth(nth),
                ignore_nulls,
            } => format!("nth_value_{nth}{}", nulls_suffix(ignore_nulls)),
            Reduction::Value {
                pick: Pick::Last,
                ignore_nulls,
            } => format!("last_value{}", nulls_suffix(ignore_nulls)),
        }
    }

    pub(super) fn ty(self, args: &[Expr]) -> Type {
        self.call(args)
            .map_or_else(|| args[0].ty(), |call| call.ty())
    }

    /// Of one entry in a partition's memory.
    pub(super) fn memory_types(self, args: &[Expr]) -> Vec<Type> {
        if let Some(call) = self.call(args).filter(|_| self.frame.is_running()) {
            let columns = call.state_columns();
            return columns.into_iter().map(|(_, ty)| ty).collect();
        }
        let time = self.frame.goes_by_time().then_some(Type::Timestamp);
        args.iter().map(Expr::ty).chain(time).collect()
    }

    /// The result for each row of `runs`. `inputs` has the arguments, then the time if the frame
    /// goes by one.
    pub(super) fn apply(
        self,
        args: &[Expr],
        inputs: Batch,
        runs: &[Run],
        partitions: &mut Partitions,
        failures: &mut u64,
    ) -> Result<Vec<Option<Value>>, OperatorError> {
        let remembered = partitions.recall(runs.iter().map(|run| run.partition))?;
        // A running aggregate's state stands for rows, but is none itself.
        let no_rows = (inputs.slice(0, 0), vec![0..0; runs.len()]);
        let is_running = self.frame.is_running();
        let (history, spans) = if is_running { &no_rows } else { &remembered };
        let rows = line_up(history.clone(), spans, inputs, runs)?;
        let times = rows.columns().get(args.len()).map_or(&[][..], i64::values);

        let (mut frames, mut slides, mut start) = (Frames::default(), Vec::new(), 0);
        for (index, (run, span)) in runs.iter().zip(spans).enumerate() {
            let first = start + span.len();
            let end = first + run.rows.len();
            let at = Position {
                row: first,
                peers: first..first,
                partition: start..end,
                times,
            };
            let reached = frames.add_run(self.frame, index, run, at);
            if self.frame.is_trailing() {
                let spent = reached.min(first) - start;
                slides.push((run.partition, spent, reached.max(first)..end));
            }
            start = end;
        }

        let inputs = Batch::new(rows.columns()[..args.len()].to_vec(), rows.rows());
        let values = match self.reduction {
            Reduction::Value { pick, ignore_nulls } => {
                pick.values(&inputs.columns()[0], ignore_nulls, &frames.ranges)
            }
            Reduction::Aggregate { kind, distinct } => {
                let args = args.to_vec();
                let call = AggregateCall {
                    kind,
                    distinct,
                    args,
                };
                frames.totals(&call, &inputs, failures, |totals| match is_running {
                    true => frames.carry(totals, &remembered, runs, partitions),
                    false => Ok(()),
                })?
            }
        };
        // Only now that nothing can fail, since the caller may try again with fewer rows.
        let columns = NullableValues::all(rows.columns());
        for (partition, spent, reached) in slides {
            partitions.slide(partition, spent, &columns, reached);
        }
        Ok(frames
            .choices
            .iter()
            .map(|&frame| values[frame].clone())
            .collect())
    }
}

/// For each run, its span of `history` and then its rows of `inputs`.
fn line_up(
    history: Batch,
    spans: &[Range<usize>],
    inputs: Batch,
    runs: &[Run],
) -> Result<Batch, OperatorError> {
    let first_input = history.rows();
    let order = runs.iter().zip(spans).flat_map(|(run, span)| {
        span.clone()
            .chain(run.rows.iter().map(move |row| first_input + row))
    });
    let both = Batch::concat(&[history, inputs])?.expect("there are two batches");
    both.take(&order.collect::<Vec<_>>())
}

impl Frames {
    /// Adds the frames of the `index`-th run, whose first row is `at`. Gives the last one's start.
    fn add_run(&mut self, frame: Frame, index: usize, run: &Run, mut at: Position) -> usize {
        for peers in run.peers() {
            at.peers = at.peers.end..at.peers.end + peers.len();
            for row in at.peers.clone() {
                at.row = row;
                let range = frame.range(&at);
                if self.ranges.last() != Some(&range) {
                    self.ranges.push(range);
                    self.runs.push(index);
                }
                self.choices.push(self.ranges.len() - 1);
            }
        }
        frame.range(&at).start
    }

    /// The aggregate's value for each frame. `adjust` sees the totals before they are finished.
    fn totals(
        &self,
        call: &AggregateCall,
        args: &Batch,
        failures: &mut u64,
        mut adjust: impl FnMut(&mut RangeTotals) -> Result<(), OperatorError>,
    ) -> Result<Vec<Option<Value>>, OperatorError> {
        let at_once = if call.lists_values() {
            LISTED_FRAMES
        } else {
            usize::MAX
        };
        let (mut values, mut choices, mut text) = (Vec::new(), self.choices.iter().peekable(), 0);
        for ranges in self.ranges.chunks(at_once) {
            let mut totals = RangeTotals::new(call, args, ranges)?;
            adjust(&mut totals)?;
            let finished = totals.finish(failures);
            let finished = NullableValues::of(&finished);
            values.extend((0..ranges.len()).map(|frame| finished.value(frame)));
            // `string_agg` gives each row the text of its whole frame, which is the square of the input.
            while let Some(&frame) = choices.next_if(|&&frame| frame < values.len()) {
                text += values[frame].as_ref().map_or(0, Value::heap_bytes);
                if text > MAX_TEXT_BYTES && matches!(call.kind, Kind::Sequence(..)) {
                    return Err(OperatorError::TooMuchText);
                }
            }
        }
        Ok(values)
    }

    /// Adds each partition's earlier state to all its running totals, and remembers the last.
    fn carry(
        &self,
        totals: &mut RangeTotals,
        (states, spans): &(Batch, Vec<Range<usize>>),
        runs: &[Run],
        partitions: &mut Partitions,
    ) -> Result<(), OperatorError> {
        let frames = self.runs.iter().enumerate();
        let earlier = frames.filter_map(|(frame, &run)| Some((frame, spans[run].clone().next()?)));
        let (owners, rows): (Vec<_>, Vec<_>) = earlier.unzip();
        totals.merge(&owners, &states.take(&rows)?)?;
        let states = totals.state();
        let states = NullableValues::all(&states);
        for (index, (run, span)) in runs.iter().zip(spans).enumerate() {
            let end = self.runs.partition_point(|&other| other <= index);
            partitions.slide(run.partition, span.len(), &states, end - 1..end);
        }
        Ok(())
    }
}
