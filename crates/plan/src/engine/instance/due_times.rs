//! Gives every row that leaves an operator with state its due time, in an extra first column that
//! the later operators carry to the sink. A row that has passed no state has `i64::MIN` there.

use std::iter::once;

use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::{Batch, LazyBatch, Operator, OperatorError, Output, State, Type};

use crate::engine::stage::Stage;
use crate::graph::{Emission, Job, OpId, Step};

/// The step of `op`, for rows with that column if it has no state.
pub(super) fn widened(job: &Job, op: OpId) -> Step {
    let shift = |expr: &mut Expr| *expr = expr.renumber(|column| column + 1);
    let carry = |keep: &mut Vec<usize>| {
        *keep = once(0)
            .chain(keep.iter().map(|column| column + 1))
            .collect();
    };
    let mut step = job.node(op).step.clone();
    match &mut step {
        Step::Filter(filter) => {
            shift(&mut filter.predicate);
            carry(&mut filter.keep);
        }
        Step::Project(project) => {
            project.columns.iter_mut().for_each(shift);
            project.columns.insert(0, Expr::column(0, Type::Timestamp));
        }
        Step::Lookup(lookup) => {
            let condition = &mut lookup.condition;
            let tested = condition.left_keys.iter_mut().chain(&mut condition.rest);
            tested.for_each(shift);
            carry(&mut lookup.keep);
        }
        Step::Unnest(unnest) => {
            unnest.lists.iter_mut().for_each(shift);
            carry(&mut unnest.keep);
        }
        Step::Union(union) => union.columns.iter_mut().for_each(carry),
        _ => {}
    }
    step
}

/// A lane's rows as `op` takes them.
pub(super) fn entering(job: &Job, op: OpId, rows: &Batch) -> Batch {
    if job.node(op).step.is_checkpointed() {
        return rows.clone();
    }
    Batch::of_integers(Type::Timestamp, vec![i64::MIN; rows.rows()]).beside(rows)
}

pub(super) fn stamping(job: &Job, op: OpId, stage: Stage) -> Stage {
    let node = job.node(op);
    match (stage, Emission::of(&node.step)) {
        (Stage::Operator(operator), Some(emission)) => {
            let is_lane = |&input: &OpId| input < job.replicable().ops().len();
            Stage::Operator(Box::new(Stamping {
                operator,
                step: node.step.clone(),
                emission,
                from_lane: node.inputs.iter().map(is_lane).collect(),
            }))
        }
        (stage, _) => stage,
    }
}

struct Stamping {
    operator: Box<dyn Operator>,
    step: Step,
    emission: Emission,
    /// For each input.
    from_lane: Vec<bool>,
}

impl Stamping {
    fn stamp(&self, out: &mut Output) {
        for rows in &mut out.batches {
            let times = match &self.step {
                Step::Join(pairing) => pairing.release_times(rows).into(),
                Step::Over(ordered) => ordered.input.times(rows),
                _ => rows.integers(WindowBound::End as usize).into(),
            };
            let mut last = None;
            let due = |&time: &i64| {
                last.take_if(|(known, _)| *known != time);
                last.get_or_insert_with(|| (time, self.emission.due(time)))
                    .1
            };
            let dues = times.iter().map(due).collect();
            *rows = Batch::of_integers(Type::Timestamp, dues).beside(rows);
        }
    }
}

impl Operator for Stamping {
    fn push(&mut self, input: usize, batch: &Batch, out: &mut Output) -> Result<(), OperatorError> {
        let rows = batch.columns_from(usize::from(!self.from_lane[input]));
        self.operator.push(input, &rows, out)
    }

    fn advance(&mut self, watermark: i64, out: &mut Output) -> Result<(), OperatorError> {
        let advanced = self.operator.advance(watermark, out);
        advanced.map(|()| self.stamp(out))
    }

    fn expect_end(&mut self) {
        self.operator.expect_end();
    }

    fn resume(&mut self, out: &mut Output) -> Result<(), OperatorError> {
        self.operator.resume(out).map(|()| self.stamp(out))
    }

    fn snapshot(&self) -> Option<State> {
        self.operator.snapshot()
    }

    fn lazy_snapshot(&self) -> Option<State<LazyBatch>> {
        self.operator.lazy_snapshot()
    }

    fn restore(&mut self, state: State) -> Result<(), OperatorError> {
        self.operator.restore(state)
    }

    fn start_after(&mut self, seen: i64) {
        self.operator.start_after(seen);
    }

    fn closed(&self) -> i64 {
        self.operator.closed()
    }

    fn next_due(&self) -> i64 {
        self.operator.next_due()
    }

    fn state_bytes(&self) -> usize {
        self.operator.state_bytes()
    }
}
