//! `GROUP BY` and `HAVING`.

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::{Type, Window};
use sqlparser::ast::{self, GroupByExpr, Select, Value};
use sqlparser::tokenizer::Location;

use super::bind::Binder;
use super::error::{At, quoted};
use super::names::start;
use super::parse::WINDOW_SPELLING;
use super::relation::Relation;
use super::select::Outputs;
use super::{Result, SqlError};
use crate::graph::Plan;

/// A merge's first columns are its window's bounds.
const FIRST_KEY: usize = WindowBound::BOTH.len();

/// An aggregation, with the rest of its `SELECT` as expressions on the merge's columns.
pub(super) struct Grouping {
    aggregation: Aggregation,
    having: Option<Expr>,
    outputs: Outputs,
}

impl Grouping {
    /// `None` if `select`, whose bound columns are `outputs`, does not aggregate.
    pub(super) fn bind(
        select: &Select,
        outputs: &Outputs,
        binder: &mut Binder,
        at: Location,
    ) -> Result<Option<Grouping>> {
        let written = keys(&select.group_by, outputs, binder, at)?;
        let aggregates = outputs.iter().any(|(_, expr)| binder.has_aggregate(expr));
        if written.is_empty() && select.having.is_none() && !aggregates {
            return Ok(None);
        }
        let (window, time) = window(&written, at)?;
        let having = match &select.having {
            Some(condition) => Some(
                binder
                    .per_group(condition, &written)?
                    .condition()
                    .at(start(condition))?,
            ),
            None => None,
        };

        let mut keys = Vec::new();
        for key in written {
            if bound_of(&key, window, &time).is_none() && !key.is_constant() && !keys.contains(&key)
            {
                keys.push(key);
            }
        }
        let aggregation = Aggregation {
            window,
            time,
            keys,
            calls: binder.calls.clone(),
        };
        let regroup = |expr: &Expr| regroup(expr, &aggregation, binder, at);
        let outputs = outputs
            .iter()
            .map(|(name, expr)| Ok((name.clone(), regroup(expr)?)));
        Ok(Some(Grouping {
            outputs: outputs.collect::<Result<_>>()?,
            having: having.as_ref().map(regroup).transpose()?,
            aggregation,
        }))
    }

    pub(super) fn plan(self, plan: &mut Plan, rows: &Relation) -> (Relation, Outputs) {
        let groups = Relation {
            op: plan.aggregate(rows.op, self.aggregation),
            fields: Vec::new(),
            event_time: None,
        };
        (groups.filter(plan, self.having), self.outputs)
    }
}

fn keys(
    clause: &GroupByExpr,
    outputs: &Outputs,
    binder: &mut Binder,
    at: Location,
) -> Result<Vec<Expr>> {
    let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = clause;
    if let Some(modifier) = modifiers.first() {
        return Err(SqlError::unsupported(quoted(modifier), at));
    }
    match clause {
        GroupByExpr::All(_) => {
            let exprs = outputs.iter().map(|(_, expr)| expr);
            Ok(exprs
                .filter(|expr| !binder.has_aggregate(expr))
                .cloned()
                .collect())
        }
        GroupByExpr::Expressions(keys, _) => keys
            .iter()
            .map(|written| key(written, outputs, binder))
            .collect(),
    }
}

/// An expression, or the position of a selected column.
fn key(written: &ast::Expr, outputs: &Outputs, binder: &mut Binder) -> Result<Expr> {
    let at = start(written);
    if let ast::Expr::Value(constant) = written
        && let Value::Number(digits, _) = &constant.value
    {
        let position = digits
            .parse::<usize>()
            .ok()
            .and_then(|position| position.checked_sub(1));
        let (_, expr) = position
            .and_then(|index| outputs.get(index))
            .ok_or_else(|| {
                SqlError::new(format!("`SELECT` has no column {digits}"), at)
                    .help(format!("positions go from 1 to {}", outputs.len()))
            })?;
        binder.charge(expr.size(), at)?;
        return binder.without_aggregate(expr.clone(), "`GROUP BY`", at);
    }
    binder.per_row(written, "`GROUP BY`")
}

/// The window that the keys name, and the time that it goes by.
fn window(keys: &[Expr], at: Location) -> Result<(Window, Expr)> {
    let (_, window, time) = keys.iter().find_map(Expr::as_window_bound).ok_or_else(|| {
        SqlError::new(
            "a stream never ends, so an aggregate needs a window in its `GROUP BY`",
            at,
        )
        .help(WINDOW_SPELLING)
    })?;
    Ok((window, time.clone()))
}

fn bound_of(expr: &Expr, window: Window, time: &Expr) -> Option<WindowBound> {
    let (bound, own_window, own_time) = expr.as_window_bound()?;
    (own_window == window && own_time == time).then_some(bound)
}

/// Turns an expression on rows and aggregate calls into one on the merge's columns.
fn regroup(expr: &Expr, aggregation: &Aggregation, binder: &Binder, at: Location) -> Result<Expr> {
    let Aggregation {
        window, time, keys, ..
    } = aggregation;
    let mut ungrouped = None;
    let regrouped = expr.rewrite(&mut |part| {
        if let Some(bound) = bound_of(part, *window, time) {
            return Some(Expr::column(bound as usize, Type::Timestamp));
        }
        if let Some(key) = keys.iter().position(|key| key == part) {
            return Some(Expr::column(FIRST_KEY + key, part.ty()));
        }
        let call = binder.as_call(part);
        if call.is_none() && (part.as_column().is_some() || part.as_window_bound().is_some()) {
            ungrouped.get_or_insert_with(|| part.clone());
        }
        Some(Expr::column(FIRST_KEY + keys.len() + call?, part.ty()))
    });
    let Some(column) = ungrouped else {
        return Ok(regrouped);
    };
    let (name, at) = binder.first_read(&column).unwrap_or(("a column", at));
    Err(SqlError::new(
        format!("`{name}` is neither in `GROUP BY` nor inside an aggregate"),
        at,
    )
    .help(format!(
        "add it to `GROUP BY`, or use an aggregate such as `max({name})`"
    )))
}
