//! Aggregates a share of the stream into mergeable state per pane and key.

use std::sync::Arc;

use crate::aggregate::{Aggregation, Groups};
use crate::expr::evaluate_all;
use crate::window::align;
use crate::{Batch, OperatorError, Type, arrays};

/// Not an [`Operator`](crate::Operator): its output waits for a flush, not for the watermark, and
/// its state is never checkpointed.
pub struct Partial {
    aggregation: Arc<Aggregation>,
    // The pane is one more key, because a flush takes all panes at once.
    groups: Groups,
}

impl Partial {
    pub fn new(aggregation: Arc<Aggregation>) -> Self {
        let groups = aggregation.groups(1);
        Partial {
            aggregation,
            groups,
        }
    }

    pub fn push(&mut self, batch: &Batch, failures: &mut u64) -> Result<(), OperatorError> {
        let Aggregation {
            window,
            time,
            keys,
            calls,
            ..
        } = &*self.aggregation;
        let pane = window.pane();
        let times = time.evaluate(batch, failures)?;
        let mut columns = vec![arrays::map(&times, Type::Timestamp, |time| {
            Some(align(time, pane))
        })];
        columns.extend(evaluate_all(keys, batch, failures)?);
        let arguments = calls
            .iter()
            .map(|call| evaluate_all(&call.args, batch, failures));
        let arguments: Vec<_> = arguments.collect::<Result<_, _>>()?;
        self.groups.update(&columns, &arguments, batch.rows())
    }

    /// The state of every open pane: the pane, the keys, then each aggregate's state columns.
    pub fn peek(&self) -> Option<Batch> {
        (self.groups() > 0).then(|| Batch::new(self.groups.state(), self.groups()))
    }

    /// As [`peek`](Self::peek), but starts afresh.
    pub fn flush(&mut self) -> Option<Batch> {
        let state = self.peek()?;
        *self = Partial::new(self.aggregation.clone());
        Some(state)
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }

    pub fn state_bytes(&self) -> usize {
        self.groups.bytes()
    }
}
