//! `GROUP BY` and `HAVING`.

use fogline_operators::aggregate::Aggregation;
use fogline_operators::expr::{Bucket, Expr, WindowBound};
use fogline_operators::{Clock, Type, Window, Zone};
use sqlparser::ast::{self, GroupByExpr, Value, ValueWithSpan};
use sqlparser::tokenizer::Location;

use super::bind::{Binder, as_over};
use super::error::quoted;
use super::names::start;
use super::parse::WINDOW_SPELLING;
use super::planner::Planner;
use super::relation::Relation;
use super::select::Outputs;
use super::tail::Tail;
use super::window::{refuse_overlapping_bounds, refuse_ungrouped};
use super::{Result, SqlError};

/// A merge's first columns are its window's bounds.
const FIRST_KEY: usize = WindowBound::BOTH.len();

/// An aggregation, and its `HAVING` as an expression on the merge's columns.
pub(super) struct Grouping {
    aggregation: Aggregation,
    having: Option<Expr>,
}

impl Grouping {
    /// Replaces each expression that reads the rows.
    pub(super) fn map(&mut self, f: &dyn Fn(&Expr) -> Expr) {
        self.aggregation = self.aggregation.map_exprs(f);
    }

    /// `None` if the `SELECT` does not aggregate. Otherwise `tail` now reads the merge's columns.
    pub(super) fn bind(
        mut written: Vec<Expr>,
        mut having: Option<Expr>,
        tail: &mut Tail,
        binder: &Binder,
        at: Location,
    ) -> Result<Option<Grouping>> {
        if written.is_empty() && having.is_none() && !binder.aggregates {
            return Ok(None);
        }
        let fill = binder.input.fill;
        let mut found = window(&written, binder.input);
        if fill.is_some()
            && found
                .as_ref()
                .is_none_or(|(window, ..)| *window == Window::INSTANT)
        {
            return Err(
                SqlError::new("`fill` needs a window in `GROUP BY`", at).help(WINDOW_SPELLING)
            );
        }
        if found.is_none() {
            refuse_ungrouped(binder.input, at)?;
            if let Some((bucket, start)) = written
                .iter()
                .find_map(|key| Some((key.clone(), bucket_start(key, binder.input)?)))
            {
                let respell = |expr: &Expr| {
                    expr.rewrite(&mut |part| (*part == bucket).then(|| start.clone()))
                };
                (written.iter_mut().chain(&mut having)).for_each(|expr| *expr = respell(expr));
                tail.map(|expr| Ok(respell(expr)))?;
                found = window(&written, binder.input);
            }
        }
        let (window, time, clock) =
            found.unwrap_or((Window::INSTANT, Expr::no_time(), Clock::default().at_end()));
        // Unlike no key at all, a constant one makes no group of no rows.
        let constant = written.first().filter(|_| time.is_constant()).cloned();
        let mut keys = Vec::new();
        for key in written {
            // What follows from the window's bounds alone divides no window.
            let rest = key.rewrite(&mut |part| {
                bound_of(part, window, &time).and_then(|_| Expr::null().cast(part.ty()).ok())
            });
            if !rest.is_constant() && !keys.contains(&key) {
                refuse_overlapping_bounds(&key, "an expression in `GROUP BY`", at)?;
                keys.push(key);
            }
        }
        keys.extend(constant.filter(|_| keys.is_empty()));
        keys.extend(fill.map(|_| Expr::boolean(true)));
        for arg in binder.calls.iter().flat_map(|call| &call.args) {
            refuse_overlapping_bounds(arg, "an aggregate", at)?;
        }
        let aggregation = Aggregation {
            window,
            time,
            clock,
            keys,
            calls: binder.calls.clone(),
            fill,
        };
        let regroup = |expr: &Expr| regroup(expr, &aggregation, binder, at);
        tail.map(regroup)?;
        Ok(Some(Grouping {
            having: having.as_ref().map(regroup).transpose()?,
            aggregation,
        }))
    }
}

impl Planner {
    pub(super) fn group(
        &mut self,
        Grouping {
            aggregation,
            having,
        }: Grouping,
        rows: &Relation,
    ) -> Relation {
        let Aggregation {
            window,
            time,
            clock,
            keys,
            ..
        } = &aggregation;
        let timed = (FIRST_KEY..).zip(keys);
        let timed = timed.filter_map(|(column, key)| Some((column, rows.clock_of(key)?)));
        let clocks = if time.is_constant() {
            timed.map(|(column, own)| (column, own.at_end())).collect()
        } else if *window == Window::INSTANT && keys.contains(time) {
            timed.filter(|(_, own)| own.follows(clock)).collect()
        } else {
            let bounds = WindowBound::BOTH.into_iter();
            bounds
                .filter_map(|bound| Some((bound as usize, clock.bound(*window, bound)?)))
                .collect()
        };
        let (input, aggregation) = self.with_marks(rows.op, aggregation);
        let op = self.plan.aggregate(input, aggregation);
        Relation::new(op, Vec::new(), clocks).filter(&mut self.plan, having)
    }
}

pub(super) fn keys(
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
            let has_calls = !binder.calls.is_empty();
            Ok(exprs
                .filter(|expr| binder.is_per_row(expr) && !(has_calls && expr.is_constant()))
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
    let Some(expr) = by_position(written, outputs)? else {
        return binder.per_row(written, "`GROUP BY`");
    };
    binder.charge(expr.size(), start(written))?;
    binder.only_per_row(expr.clone(), "`GROUP BY`", start(written))
}

/// The selected column that `written` names, if that is a number.
pub(super) fn by_position<'a>(
    written: &ast::Expr,
    outputs: &'a Outputs,
) -> Result<Option<&'a Expr>> {
    let ast::Expr::Value(ValueWithSpan {
        value: Value::Number(digits, _),
        ..
    }) = written
    else {
        return Ok(None);
    };
    let index = (digits.parse::<usize>().ok()).and_then(|position| position.checked_sub(1));
    let (_, expr) = index.and_then(|index| outputs.get(index)).ok_or_else(|| {
        SqlError::new(format!("`SELECT` has no column {digits}"), start(written))
            .help(format!("positions go from 1 to {}", outputs.len()))
    })?;
    Ok(Some(expr))
}

/// The window that the keys name, the time that it goes by, and that time's clock.
fn window(keys: &[Expr], rows: &Relation) -> Option<(Window, Expr, Clock)> {
    let mut new = keys.iter().filter_map(|key| {
        let (_, window, time) = key.as_window_bound()?;
        Some((window, time.clone(), rows.clock_of(time)?))
    });
    // Rows that are already in windows, such as another aggregate's, can be grouped within them.
    // Failing that, the event time itself makes a window of each instant.
    let timed = keys
        .iter()
        .filter_map(|key| Some((Window::INSTANT, key.clone(), rows.clock_of(key)?)))
        .filter(|(.., clock)| !clock.is_at_end());
    new.next()
        .or_else(|| timed.min_by_key(|(.., clock)| clock.is_event_time()))
}

/// If `key` is a `time_bucket` of a time that the watermark speaks of, the same as the start of a window.
fn bucket_start(key: &Expr, rows: &Relation) -> Option<Expr> {
    let (bucket, time) = key
        .as_time_bucket()
        .filter(|_| key.ty() == Type::Timestamp)?;
    rows.clock_of(time).filter(|clock| !clock.is_at_end())?;
    let window = match bucket {
        Bucket::Fixed { size, origin } => Window::tumbling(size, origin),
        Bucket::Months { count } => Window::Months {
            count: count.try_into().ok()?,
            zone: Zone::default(),
        },
    };
    Some(Expr::window_bound(WindowBound::Start, window, time.clone()))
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
        if as_over(part).is_some() {
            return None;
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
    let Some((name, at)) = binder.first_read(&column) else {
        let message = "a column is used that is neither grouped nor inside an aggregate";
        return Err(SqlError::new(message, at)
            .help("add it to `GROUP BY`, or to the columns of `SELECT DISTINCT`"));
    };
    Err(SqlError::new(
        format!("`{name}` is neither in `GROUP BY` nor inside an aggregate"),
        at,
    )
    .help(format!(
        "add it to `GROUP BY`, or use an aggregate such as `max({name})`"
    )))
}
