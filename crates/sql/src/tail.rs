//! The end of a `SELECT`: the functions with `OVER`, then `QUALIFY`, then the selected columns.

use fogline_operators::Direction;
use fogline_operators::expr::Expr;
use fogline_operators::over::{Ordered, OverCall, OverFunction};
use sqlparser::tokenizer::Location;

use super::bind::as_over;
use super::relation::Relation;
use super::select::Outputs;
use super::{Result, SqlError};
use fogline_plan::graph::Plan;

/// Expressions on the rows or groups, in which the n-th of `overs` stands as a column of its own.
pub(super) struct Tail {
    pub outputs: Outputs,
    pub qualify: Option<Expr>,
    pub overs: Vec<(OverCall, Location)>,
}

impl Tail {
    /// Replaces each expression, the selected columns first.
    pub(super) fn map(&mut self, mut f: impl FnMut(&Expr) -> Result<Expr>) -> Result<()> {
        let outputs = self.outputs.iter_mut().map(|(_, expr)| expr);
        let overs = self.overs.iter_mut().flat_map(|(call, _)| call.exprs_mut());
        for expr in outputs.chain(&mut self.qualify).chain(overs) {
            *expr = f(expr)?;
        }
        Ok(())
    }

    pub(super) fn plan(mut self, plan: &mut Plan, rows: Relation) -> Result<(Relation, Outputs)> {
        if self.overs.is_empty() {
            return Ok((rows, self.outputs));
        }
        let mut rows = self.narrow(plan, &rows)?;
        let tie_columns = rows.fields.len();
        // A frame can measure a time even after an earlier function has held its rows back.
        let at_first = rows.clone();
        for (call, at) in &self.overs {
            let in_window = call.partition.iter().find_map(|key| rows.timed(plan, key));
            let in_time = call
                .order
                .first()
                .filter(|(_, Direction { descending, .. })| !descending);
            let is_by_time = in_time.is_some_and(|(key, _)| at_first.clock_of(key).is_some());
            let (windowed, in_time) = (
                in_window.is_some(),
                in_time.and_then(|(key, _)| rows.timed(plan, key)),
            );
            let input = in_window.or(in_time).ok_or_else(|| {
                SqlError::new("a stream never ends, so `OVER` needs a window or the order of event time", *at)
                    .help("write `PARTITION BY window_end`, or start `ORDER BY` with the event time, ascending")
            })?;
            if call.function.needs_window() && !windowed {
                return Err(SqlError::new("a stream never ends, so `lead` and this frame need a window", *at)
                    .help("add `window_end` to `PARTITION BY`, or look back with `lag` or `ROWS 9 PRECEDING`"));
            }
            if call.function.goes_by_time() && !(is_by_time && call.order.len() == 1) {
                return Err(SqlError::new(
                    "`RANGE` with an INTERVAL needs the order of event time",
                    *at,
                )
                .help("write `ORDER BY` with the event time or a window bound alone, ascending"));
            }
            let is_top =
                windowed && call.function == OverFunction::RowNumber && self.overs.len() == 1;
            let limit = self
                .qualify
                .as_ref()
                .filter(|_| is_top)
                .and_then(|qualify| qualify.upper_bound(tie_columns));
            let limit = limit.and_then(|limit| usize::try_from(limit).ok());
            rows.clocks.retain(|(_, clock)| clock.follows(&input.clock));
            rows.op = plan.over(
                rows.op,
                Ordered {
                    call: call.clone(),
                    input,
                    windowed,
                    tie_columns,
                    limit,
                },
            );
        }
        Ok((rows.filter(plan, self.qualify), self.outputs))
    }

    /// Projects just the columns that are read, since they will be held and saved, and makes the
    /// expressions read those. Each function's column follows them.
    fn narrow(&mut self, plan: &mut Plan, rows: &Relation) -> Result<Relation> {
        let mut columns = Outputs::new();
        self.map(|expr| {
            Ok(expr.rewrite(&mut |part| {
                let name = match (part.as_column(), part.as_window_bound()) {
                    _ if as_over(part).is_some() => return None,
                    (Some(column), _) => &plan.schema(rows.op).columns[column].name,
                    (None, bound) => bound?.0.name(),
                };
                let index = columns
                    .iter()
                    .position(|(_, known)| known == part)
                    .unwrap_or_else(|| {
                        columns.push((name.to_owned(), part.clone()));
                        columns.len() - 1
                    });
                Some(Expr::column(index, part.ty()))
            }))
        })?;
        self.map(|expr| {
            Ok(expr
                .rewrite(&mut |part| Some(Expr::column(columns.len() + as_over(part)?, part.ty()))))
        })?;
        Ok(rows.materialize(plan, columns))
    }
}
