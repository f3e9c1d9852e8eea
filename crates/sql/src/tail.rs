//! The end of a `SELECT`: the functions with `OVER`, then `QUALIFY`, then the selected columns.

use fogline_operators::expr::Expr;
use fogline_operators::over::{Ordered, OverCall, OverFunction};
use fogline_operators::{Direction, Timed, Type};
use sqlparser::tokenizer::Location;

use super::bind::as_over;
use super::relation::Relation;
use super::select::Outputs;
use super::{Result, SqlError};
use fogline_plan::graph::Plan;

/// Expressions on the rows or groups, in which the n-th of `overs` stands as a column of its own.
#[derive(Default)]
pub(super) struct Tail {
    pub outputs: Outputs,
    pub qualify: Option<Expr>,
    pub overs: Vec<(OverCall, Location)>,
    /// The keys of `DISTINCT ON` and of `ORDER BY`.
    pub distinct_on: Vec<Expr>,
    pub order: Vec<(Expr, Direction)>,
}

impl Tail {
    pub(super) fn of(outputs: Outputs) -> Tail {
        Tail {
            outputs,
            ..Tail::default()
        }
    }

    /// Replaces each expression, the selected columns first.
    pub(super) fn map(&mut self, mut f: impl FnMut(&Expr) -> Result<Expr>) -> Result<()> {
        let outputs = self.outputs.iter_mut().map(|(_, expr)| expr);
        let overs = self.overs.iter_mut().flat_map(|(call, _)| call.exprs_mut());
        let keys = (self.order.iter_mut().map(|(key, _)| key)).chain(&mut self.distinct_on);
        for expr in outputs.chain(&mut self.qualify).chain(overs).chain(keys) {
            *expr = f(expr)?;
        }
        Ok(())
    }

    /// Plans the functions and `QUALIFY`, and leaves the other expressions to read the rows that it gives.
    pub(super) fn plan(&mut self, plan: &mut Plan, rows: Relation) -> Result<Relation> {
        if self.overs.is_empty() {
            return Ok(rows);
        }
        let rows = self.narrow(plan, &rows)?;
        self.plan_narrowed(plan, rows)
    }

    /// Keeps the rows of each partition whose `places` in the tail's order pass a test, in that order.
    pub(super) fn keep_places(
        &mut self,
        plan: &mut Plan,
        rows: &Relation,
        partition: Vec<Expr>,
        places: impl FnOnce(Expr) -> Result<Option<Expr>>,
        at: Location,
    ) -> Result<Relation> {
        let time = rows.time_order().filter(|_| self.order.is_empty());
        let time = time.map(|time| (time, Direction::default()));
        let call = OverCall {
            function: OverFunction::RowNumber,
            args: Vec::new(),
            partition,
            order: self.order.iter().cloned().chain(time).collect(),
        };
        self.overs = vec![(call, at)];
        let rows = self.narrow(plan, rows)?;
        self.qualify = places(Expr::column(rows.fields.len(), Type::BIGINT))?;
        self.plan_narrowed(plan, rows)
    }

    fn plan_narrowed(&mut self, plan: &mut Plan, mut rows: Relation) -> Result<Relation> {
        let (tie_columns, overs) = (rows.fields.len(), std::mem::take(&mut self.overs));
        // A frame can measure a time even after an earlier function has held its rows back.
        let at_first = rows.clone();
        for (call, at) in &overs {
            let first =
                (call.order.first()).filter(|(_, Direction { descending, .. })| !descending);
            let is_by_time = first.is_some_and(|(key, _)| at_first.clock_of(key).is_some());
            if call.function.goes_by_time() && !(is_by_time && call.order.len() == 1) {
                return Err(SqlError::new(
                    "`RANGE` with an INTERVAL needs the order of event time",
                    *at,
                )
                .help("write `ORDER BY` with the event time or a window bound alone, ascending"));
            }
            let in_window = call.partition.iter().find_map(|key| rows.timed(plan, key));
            let in_time = first.filter(|_| in_window.is_none() && !call.function.needs_window());
            let in_time = in_time.and_then(|(key, _)| rows.timed(plan, key));
            let windowed = in_time.is_none();
            let input = in_window.or(in_time).unwrap_or_else(|| {
                rows.stop_clocks();
                Timed::at_end(plan.schema(rows.op).types())
            });
            let is_top = windowed && call.function == OverFunction::RowNumber && overs.len() == 1;
            let limit = (self.qualify.as_ref().filter(|_| is_top))
                .and_then(|qualify| qualify.upper_bound(tie_columns));
            rows.clocks.retain(|(_, clock)| clock.follows(&input.clock));
            rows.op = plan.over(
                rows.op,
                Ordered {
                    call: call.clone(),
                    input,
                    windowed,
                    tie_columns,
                    limit: limit.and_then(|limit| usize::try_from(limit).ok()),
                },
            );
        }
        Ok(rows.filter(plan, self.qualify.take()))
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
