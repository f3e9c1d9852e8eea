//! `ORDER BY`, `LIMIT` and `DISTINCT ON`, each of which numbers the rows.

use fogline_operators::Direction;
use fogline_operators::expr::{Comparison, Expr};
use sqlparser::ast::{self, LimitClause, OrderBy, OrderByExpr, OrderByKind, Value};
use sqlparser::tokenizer::Location;

use super::bind::Binder;
use super::error::{At, quoted, refuse};
use super::group::by_position;
use super::names::{same, start};
use super::planner::Planner;
use super::relation::Relation;
use super::select::Outputs;
use super::tail::Tail;
use super::{Result, SqlError, interval};

pub(super) fn sort_keys(
    clause: Option<&OrderBy>,
    outputs: &Outputs,
    binder: &mut Binder,
    at: Location,
) -> Result<Vec<(Expr, Direction)>> {
    let Some(OrderBy { kind, interpolate }) = clause else {
        return Ok(Vec::new());
    };
    refuse(&[(interpolate.is_some(), "`INTERPOLATE`")], at)?;
    let direction = |binder: &mut Binder, options: &ast::OrderByOptions, with_fill: &Option<_>| {
        let key = OrderByExpr {
            expr: ast::Expr::value(Value::Null),
            options: options.clone(),
            with_fill: with_fill.clone(),
        };
        binder.sort_key(&key).map(|(_, direction)| direction)
    };
    match kind {
        OrderByKind::All(options) => {
            let direction = direction(binder, options, &None)?;
            (outputs.iter())
                .map(|(_, expr)| Ok((expr.clone().sortable().at(at)?, direction)))
                .collect()
        }
        OrderByKind::Expressions(keys) => (keys.iter())
            .map(|key| {
                Ok((
                    selected(&key.expr, outputs, binder)?
                        .sortable()
                        .at(start(&key.expr))?,
                    direction(binder, &key.options, &key.with_fill)?,
                ))
            })
            .collect(),
    }
}

/// The position or the name of a selected column, or else an expression.
pub(super) fn selected(
    written: &ast::Expr,
    outputs: &Outputs,
    binder: &mut Binder,
) -> Result<Expr> {
    let named = outputs
        .iter()
        .find(|(name, _)| matches!(written, ast::Expr::Identifier(own) if same(name, &own.value)));
    match by_position(written, outputs)?.or(named.map(|(_, expr)| expr)) {
        Some(expr) => binder
            .charge(expr.size(), start(written))
            .map(|()| expr.clone()),
        None => binder.bind(written),
    }
}

impl Planner {
    /// Keeps the first row of each key of `DISTINCT ON`, puts the rows in order, and applies `limit`.
    pub(super) fn order_and_limit(
        &mut self,
        mut rows: Relation,
        mut tail: Tail,
        limit: Option<&LimitClause>,
        at: Location,
    ) -> Result<(Relation, Outputs)> {
        let (offset, count) = limit.map_or(Ok((0, None)), |limit| bounds(limit, at))?;
        let (is_limited, keys) = (
            offset > 0 || count.is_some(),
            std::mem::take(&mut tail.distinct_on),
        );
        let is_distinct = !keys.is_empty();
        if is_limited || is_distinct || !tail.order.is_empty() {
            self.refuse_lookup(&rows, at)?;
        }
        let test = |comparison, place: &Expr, number| {
            Expr::compare(comparison, place.clone(), Expr::microseconds(number)).at(at)
        };
        if is_distinct {
            let is_first = |place| test(Comparison::Equal, &place, 1).map(Some);
            rows = tail.keep_places(&mut self.plan, &rows, keys, is_first, at)?;
        }
        let partition = match tail.order.first() {
            _ if is_limited => Vec::new(),
            None => return Ok((rows, tail.outputs)),
            Some(_) if self.is_finite || self.plan.is_live_table(rows.op) => Vec::new(),
            // Windows come out in order, so each is sorted apart.
            Some((key, direction)) if !direction.descending && rows.clock_of(key).is_some() => {
                vec![key.clone()]
            }
            Some(_) if is_distinct => return Ok((rows, tail.outputs)),
            Some(_) => {
                return Err(SqlError::new(
                    "a stream never ends, so this `ORDER BY` needs a `LIMIT`",
                    at,
                )
                .help("or start it with the event time or a window bound, ascending"));
            }
        };
        let is_wanted = |place| {
            let after = (offset > 0).then(|| test(Comparison::Greater, &place, offset));
            let through = count.map(|count| {
                test(
                    Comparison::LessOrEqual,
                    &place,
                    offset.saturating_add(count),
                )
            });
            Ok(Expr::conjunction(
                after.into_iter().chain(through).collect::<Result<_>>()?,
            ))
        };
        let rows = tail.keep_places(&mut self.plan, &rows, partition, is_wanted, at)?;
        Ok((rows, tail.outputs))
    }
}

/// How many rows to skip, and how many to keep after those.
pub(super) fn bounds(clause: &LimitClause, at: Location) -> Result<(i64, Option<i64>)> {
    let number = |written: &ast::Expr| {
        let number = interval::constant_text(written).and_then(|digits| digits.parse::<i64>().ok());
        number.filter(|&number| number >= 0).ok_or_else(|| {
            SqlError::new(
                format!(
                    "`LIMIT` and `OFFSET` take a whole number, not {}",
                    quoted(written)
                ),
                start(written),
            )
        })
    };
    match clause {
        LimitClause::LimitOffset {
            limit,
            offset,
            limit_by,
        } if limit_by.is_empty() => {
            let offset = offset
                .as_ref()
                .map_or(Ok(0), |offset| number(&offset.value))?;
            Ok((offset, limit.as_ref().map(number).transpose()?))
        }
        other => Err(SqlError::unsupported(quoted(other.to_string().trim()), at)
            .help("write `LIMIT n OFFSET m`")),
    }
}
