//! The columns that tell a query's rows apart within a window, so that a correction can tell a row
//! that has changed from one that has gone.

use fogline_operators::expr::{Expr, WindowBound};

use fogline_operators::over::{Ordered, OverFunction};

use super::{Job, Step};

impl Job {
    /// `None` unless the `query`-th query selects all the keys of the groups that its rows come from.
    pub fn row_key(&self, query: usize) -> Option<Vec<usize>> {
        let mut keys: Vec<Option<Vec<usize>>> = vec![None; self.nodes().len()];
        let mut last = None;
        for op in self.operators_of(query) {
            let node = self.node(op);
            let input = |input: usize| keys[node.inputs[input]].clone();
            let kept = |sources: Vec<Option<usize>>| {
                let place = |key| sources.iter().position(|&source| source == Some(key));
                input(0)?.into_iter().map(place).collect()
            };
            let plain = |keep: &[usize]| kept(keep.iter().copied().map(Some).collect());
            last = match &node.step {
                Step::Merge(aggregation) | Step::Aggregate(aggregation) => {
                    let columns = WindowBound::BOTH.len()..;
                    let marks = usize::from(aggregation.fill.is_some());
                    Some(columns.take(aggregation.keys.len() - marks).collect())
                }
                Step::Filter(filter) => plain(&filter.keep),
                Step::Lookup(lookup) => plain(&lookup.keep),
                Step::Project(project) => {
                    kept(project.columns.iter().map(Expr::as_column).collect())
                }
                Step::Over(Ordered {
                    call,
                    limit: Some(1),
                    ..
                }) if call.function == OverFunction::RowNumber && node.step.waits_for_the_end() => {
                    call.partition.iter().map(Expr::as_column).collect()
                }
                Step::Over(_) | Step::Sink { .. } => input(0),
                Step::Join(pairing) if pairing.condition.nearest.is_some() => input(0),
                Step::Join(pairing) => input(0).zip(input(1)).map(|(left, right)| {
                    let condition = &pairing.condition;
                    let is_equated = |key: &usize| {
                        let mut keys = condition.right_keys.iter();
                        !condition.keeps_right && keys.any(|own| own.as_column() == Some(*key))
                    };
                    let right = right.into_iter().filter(|key| !is_equated(key));
                    let width = pairing.sides[0].types.len();
                    left.into_iter()
                        .chain(right.map(|key| width + key))
                        .collect()
                }),
                Step::Source { .. } | Step::Partial(_) | Step::Union(_) | Step::Unnest(_) => None,
            };
            keys[op].clone_from(&last);
        }
        last
    }
}
