//! Moves conditions below joins, unions, `unnest` and aggregates, so that rows are dropped before a cut.
//!
//! A condition passes a filter or a projection only on its way to one of those. Otherwise it stays
//! where it was written, and queries go on sharing all that comes before it.

use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::over::OverFunction::{DenseRank, Rank, RowNumber};
use fogline_operators::{Filter, Type};

use super::{Node, OpId, Plan, Step};

impl Plan {
    /// The rows of `input` for which `predicate` is true, with the same columns.
    pub fn filter(&mut self, input: OpId, predicate: Expr) -> OpId {
        let conditions = predicate.conjuncts();
        let (op, moved) = self.push_below(input, &conditions);
        let staying = conditions
            .into_iter()
            .zip(&moved)
            .filter(|(_, moved)| !**moved);
        let Some(predicate) = Expr::conjunction(staying.map(|(condition, _)| condition).collect())
        else {
            return op;
        };
        let schema = self.schema(op).clone();
        let keep = (0..schema.columns.len()).collect();
        self.add(Step::Filter(Filter { predicate, keep }), vec![op], schema)
    }

    /// A copy of `op` whose inputs already meet some of `conditions`, and which ones those are.
    pub(super) fn push_below(&mut self, op: OpId, conditions: &[Expr]) -> (OpId, Vec<bool>) {
        let mut moved = vec![false; conditions.len()];
        let Node {
            mut step,
            mut inputs,
            schema,
            ..
        } = self.nodes[op].clone();
        // It would otherwise hold every row for ever. The conditions stay, and drop the last ties.
        if let Step::Over(ordered) = &mut step
            && ordered.input.clock.is_at_end()
            && matches!(ordered.call.function, RowNumber | Rank | DenseRank)
        {
            let limits = conditions
                .iter()
                .filter_map(|own| own.upper_bound(schema.columns.len() - 1));
            let limits = limits.map(|limit| usize::try_from(limit).unwrap_or(0));
            ordered.limit = limits.chain(ordered.limit).min();
        }
        for (side, input) in inputs.iter_mut().enumerate() {
            let movable = conditions
                .iter()
                .enumerate()
                .filter_map(|(index, condition)| {
                    Some((index, self.on_input(op, side, condition)?))
                });
            let (indexes, lowered): (Vec<_>, Vec<_>) = movable.unzip();
            let taken = match step {
                _ if lowered.is_empty() => continue,
                Step::Filter(_) | Step::Project(_) | Step::Merge(_) => {
                    let (below, taken) = self.push_below(*input, &lowered);
                    *input = below;
                    taken
                }
                _ => {
                    let predicate = Expr::conjunction(lowered).expect("there is a condition");
                    *input = self.filter(*input, predicate);
                    vec![true; indexes.len()]
                }
            };
            indexes
                .into_iter()
                .zip(taken)
                .for_each(|(index, taken)| moved[index] |= taken);
        }
        (self.add(step, inputs, schema), moved)
    }

    /// A condition on the `side`-th input of `op` that has the effect of `condition` on its output.
    fn on_input(&self, op: OpId, side: usize, condition: &Expr) -> Option<Expr> {
        let mut possible = true;
        let lowered = condition.rewrite(&mut |part| {
            let source = self.source_of(op, side, part.as_column()?, part.ty());
            possible &= source.is_some();
            source
        });
        // A constant says nothing of the rows that an outer join makes up for its other side.
        possible
            .then_some(lowered)
            .filter(|lowered| !lowered.is_constant())
    }

    /// What `column` of `op` is on its `side`-th input, if rows may be dropped there by it.
    fn source_of(&self, op: OpId, side: usize, column: usize, ty: Type) -> Option<Expr> {
        let node = &self.nodes[op];
        let at = |column| Expr::column(column, ty);
        let left_width = self.schema(node.inputs[0]).columns.len();
        let bounds = WindowBound::BOTH.len();
        // A key of 0.0 also stands for -0.0, which a condition could tell apart. Computed columns
        // are not written out, since that could grow without bound.
        let copied = |expr: &Expr| expr.as_column().map(at);
        let key = |expr: &Expr| copied(expr).filter(|_| ty != Type::Double);
        match &node.step {
            Step::Filter(_) | Step::Union(_) => Some(at(column)),
            Step::Project(project) => copied(&project.columns[column]),
            Step::Lookup(_) | Step::Unnest(_) => (column < left_width).then(|| at(column)),
            Step::Join(join) if side == 0 => {
                (column < left_width && !join.condition.keeps_right).then(|| at(column))
            }
            Step::Join(join) => column
                .checked_sub(left_width)
                .filter(|_| !join.condition.keeps_left && join.condition.nearest.is_none())
                .map(at),
            // The rows that a condition drops still tell how far gaps are filled.
            Step::Merge(aggregation) | Step::Aggregate(aggregation)
                if aggregation.fill.is_some() =>
            {
                None
            }
            // A partial's output has one pane where its merge's has two bounds.
            Step::Merge(aggregation) => (bounds..bounds + aggregation.keys.len())
                .contains(&column)
                .then(|| at(column - 1)),
            Step::Partial(aggregation) => key(aggregation.keys.get(column.checked_sub(1)?)?),
            Step::Aggregate(aggregation) => {
                key(aggregation.keys.get(column.checked_sub(bounds)?)?)
            }
            Step::Source { .. } | Step::Over(_) | Step::Sink { .. } => None,
        }
    }
}
