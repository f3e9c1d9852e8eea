//! Joins the rows of two streams that a watermark releases together.

use super::asof::Latest;
use super::index::Index;
use super::probe::Probe;
use super::{Pairing, Scope};
use crate::due::Due;
use crate::expr::evaluate_all;
use crate::held::Held;
use crate::{Batch, Operator, OperatorError, Output, State};

pub(super) struct WindowJoin {
    plan: Pairing,
    held: [Held; 2],
    /// What the last watermark released, until all its pairs are out.
    due: Due<2>,
    probe: Option<Probe>,
    /// For an `ASOF` join, what it remembers of the right rows that were released before.
    latest: Option<Latest>,
}

impl WindowJoin {
    pub(super) fn new(plan: Pairing) -> Self {
        WindowJoin {
            held: plan.sides.clone().map(Held::new),
            due: Due::default(),
            probe: None,
            latest: matches!(plan.scope, Scope::AsOf).then(|| Latest::new(&plan)),
            plan,
        }
    }
}

impl Operator for WindowJoin {
    fn push(&mut self, input: usize, batch: &Batch, _: &mut Output) -> Result<(), OperatorError> {
        self.held[input].push(batch)
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let frontier = self.plan.frontier(watermark);
        self.due = Due::new([
            self.held[0].release(frontier)?,
            self.held[1].release(frontier)?,
        ]);
        self.resume(out)
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        let Pairing {
            sides, condition, ..
        } = &self.plan;
        let start = |[left, right]: [Batch; 2], failures: &mut u64| {
            let keys = evaluate_all(&condition.left_keys, &left, failures)?;
            let index = match &mut self.latest {
                Some(latest) => latest.index(&keys, right, failures)?,
                None => Index::new(right, condition, failures)?,
            };
            Ok(Probe::new(index.into(), left, &keys, condition))
        };
        if self.probe.is_none() {
            self.probe = self.due.next(sides, &mut out.failures, start)?;
        }
        if let Some(probe) = self.probe.take() {
            let all: Vec<_> = (0..sides[0].types.len() + sides[1].types.len()).collect();
            self.probe = probe.emit_piece(condition, &all, out)?;
        }
        out.has_more = self.probe.is_some() || !self.due.is_empty();
        Ok(())
    }

    fn snapshot(&self) -> Option<State> {
        let mut state = State::default();
        (0..2).for_each(|side| self.held[side].save(side, &mut state));
        self.latest
            .iter()
            .for_each(|latest| latest.save(&mut state));
        Some(state)
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        self.latest
            .iter_mut()
            .try_for_each(|latest| latest.load(&state))?;
        (0..2).try_for_each(|side| self.held[side].load(side, &state))
    }

    fn start_after(&mut self, seen: i64) {
        self.held.iter_mut().for_each(|side| side.start_after(seen));
    }

    fn closed(&self) -> i64 {
        self.held[0].closed().max(self.held[1].closed())
    }

    fn next_due(&self) -> i64 {
        self.held[0].next_due().min(self.held[1].next_due())
    }

    fn state_bytes(&self) -> usize {
        let held = self.held.iter().map(Held::bytes);
        held.chain(self.latest.as_ref().map(Latest::bytes)).sum()
    }
}
