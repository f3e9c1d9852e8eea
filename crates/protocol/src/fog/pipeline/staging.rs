//! Collects what one batch gives under a cut, apart from the fog's state.
//!
//! A step and a flush are one message each, and cover whole batches. So until a batch is known to
//! fit both, no partial takes any of it, and it can still be left to the cloud.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use fogline_operators::{Batch, OperatorError, Partial, PartialInput};

use crate::columns;
use crate::half::{Encoded, Half, MAX_PARTIAL_BYTES};
use crate::message::MAX_STEP_BYTES;
use fogline_plan::engine::{EngineError, OperatorRun, Product, Replica};
use fogline_plan::graph::{Job, OpId, OpSet, Step};

/// The most that one batch may add to a partial, whose flush must still fit a message.
const MAX_ADDED_BYTES: usize = MAX_STEP_BYTES - MAX_PARTIAL_BYTES;

/// What a cut made of a batch.
#[derive(Default)]
pub struct Prepared {
    /// What goes on the cut's arcs.
    pub sent: Encoded,
    pub additions: BTreeMap<OpId, Addition>,
    /// How often an expression failed and gave NULL.
    pub failures: u64,
}

/// What a batch adds to one partial.
#[derive(Default)]
pub struct Addition {
    inputs: Vec<PartialInput>,
    /// The most that all inputs so far could add.
    max_bytes: usize,
    /// Takes the inputs if there are cores to spare, or once they might be too much. That frees them,
    /// and shows what they do add.
    combined: Option<Partial>,
    rows: usize,
}

impl Addition {
    /// Whether it is still within its limit.
    fn push(&mut self, input: PartialInput, step: &Step) -> bool {
        self.max_bytes += input.max_bytes();
        self.rows += input.rows();
        self.inputs.push(input);
        self.max_bytes <= MAX_ADDED_BYTES || self.combine(step)
    }

    /// Aggregates the inputs by themselves, which leaves the fog's partial only their groups to add.
    /// Tells whether they are within the limit.
    pub fn combine(&mut self, step: &Step) -> bool {
        let Step::Partial(aggregation) = step else {
            unreachable!("only a partial evaluates input for one");
        };
        let combined = self
            .combined
            .get_or_insert_with(|| Partial::new(aggregation.clone()));
        let added = self
            .inputs
            .drain(..)
            .try_for_each(|input| combined.add(&input));
        added.is_ok() && combined.state_bytes() <= MAX_ADDED_BYTES
    }

    /// Whether its rows were combined, and had so many keys that it saved little.
    pub fn was_combined_in_vain(&self) -> bool {
        (self.combined.as_ref()).is_some_and(|combined| combined.groups() > self.rows / 4)
    }

    pub fn apply(self, partial: OpId, replica: &mut Replica) -> Result<(), EngineError> {
        match self.combined.and_then(|combined| combined.peek()) {
            Some(states) => replica.merge(partial, &states),
            None => self
                .inputs
                .iter()
                .try_for_each(|input| replica.add(partial, input)),
        }
    }
}

#[derive(Default)]
pub struct Staging {
    outputs: BTreeMap<OpId, Vec<Batch>>,
    /// What the step would take once decoded.
    step_bytes: usize,
    prepared: Prepared,
}

impl Staging {
    /// `step_bytes` are in the step already.
    pub fn new(step_bytes: usize) -> Self {
        Staging {
            step_bytes,
            ..Staging::default()
        }
    }

    /// Breaks off if the batch does not fit, or if an operator fails: only the cloud stops queries.
    pub fn take(&mut self, job: &Job, crossing: &OpSet, turn: OperatorRun) -> ControlFlow<()> {
        self.prepared.failures += turn.failures;
        let fits = match turn.product {
            Ok(Product::Rows(batches)) if crossing.contains(turn.op) => {
                self.step_bytes += batches.iter().map(columns::decoded_size).sum::<usize>();
                self.outputs.entry(turn.op).or_default().extend(batches);
                self.step_bytes <= MAX_STEP_BYTES
            }
            Ok(Product::ForPartial(input)) => {
                let addition = self.prepared.additions.entry(turn.op).or_default();
                addition.push(input, &job.node(turn.op).step)
            }
            other => other.is_ok(),
        };
        if fits {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    pub fn finish(mut self, half: &mut Half) -> Result<Prepared, OperatorError> {
        for (op, pieces) in self.outputs {
            let encoded = Batch::concat(&pieces)?.map(|batch| (op, half.encode(op, &batch)));
            self.prepared.sent.extend(encoded);
        }
        Ok(self.prepared)
    }
}
