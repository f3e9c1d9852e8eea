//! Joins two streams within each window, once both have closed it.

use super::Condition;
use super::index::Index;
use crate::held::Held;
use crate::{Batch, Operator, OperatorError, Output, State, Timed};

/// The plan of a [`WindowJoin`]. The sides' time columns are one pair of its keys.
#[derive(Clone, Debug)]
pub struct Pairing {
    pub sides: [Timed; 2],
    pub condition: Condition,
}

pub struct WindowJoin {
    plan: Pairing,
    held: [Held; 2],
}

impl WindowJoin {
    pub fn new(plan: Pairing) -> Self {
        WindowJoin {
            held: plan.sides.clone().map(Held::new),
            plan,
        }
    }
}

impl Operator for WindowJoin {
    fn push(&mut self, input: usize, batch: &Batch, _: &mut Output) -> Result<(), OperatorError> {
        self.held[input].push(batch)
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let [left, right] = self
            .plan
            .sides
            .each_ref()
            .map(|side| side.clock.earliest(watermark));
        let frontier = left.min(right);
        let (left, right) = (
            self.held[0].release(frontier)?,
            self.held[1].release(frontier)?,
        );
        if left.is_none() && right.is_none() {
            return Ok(());
        }
        let Pairing { sides, condition } = &self.plan;
        let left = left.unwrap_or_else(|| Batch::of_no_rows(&sides[0].types));
        let right = right.unwrap_or_else(|| Batch::of_no_rows(&sides[1].types));
        let all: Vec<_> = (0..left.columns().len() + right.columns().len()).collect();
        Index::new(right, condition, &mut out.failures)?.join(&left, condition, &all, out)
    }

    fn snapshot(&self) -> Option<State> {
        let mut state = State::default();
        (0..2).for_each(|side| self.held[side].save(side, &mut state));
        Some(state)
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        (0..2).try_for_each(|side| self.held[side].load(side, &state))
    }

    fn start_after(&mut self, seen: i64) {
        self.held.iter_mut().for_each(|side| side.start_after(seen));
    }

    fn late_rows(&self) -> u64 {
        self.held[0]
            .late_rows()
            .saturating_add(self.held[1].late_rows())
    }

    fn state_bytes(&self) -> usize {
        self.held.iter().map(Held::bytes).sum()
    }
}
