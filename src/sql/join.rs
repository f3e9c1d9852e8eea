//! `JOIN`: with a lookup table, or of two streams within a window.

use fogline_operators::expr::{Comparison, Expr};
use fogline_operators::join::{Condition, Pairing};
use sqlparser::ast::{Join, JoinConstraint, JoinOperator, ObjectName, Spanned};
use sqlparser::tokenizer::Location;

use super::bind::Binder;
use super::error::{At, quoted, refuse};
use super::names::{same, simple, start};
use super::planner::Planner;
use super::relation::{Field, Relation};
use super::window::{refuse_overlapping_bounds, refuse_ungrouped};
use super::{Result, SqlError, limits};

/// Whether the left and the right side keep their rows that have no partner.
type Keeps = (bool, bool);

impl Planner {
    pub(super) fn join(&mut self, left: Relation, join: &Join, at: Location) -> Result<Relation> {
        let Join {
            relation,
            global,
            join_operator,
        } = join;
        refuse(&[(*global, "`GLOBAL JOIN`")], at)?;
        let at = Some(relation.span().start)
            .filter(|start| start.line > 0)
            .unwrap_or(at);
        let (keeps, constraint) = match join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) => ((false, false), on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ((true, false), on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => ((false, true), on),
            JoinOperator::FullOuter(on) => ((true, true), on),
            _ => {
                return Err(SqlError::unsupported(quoted(join), at)
                    .help("the joins are `JOIN`, `LEFT JOIN`, `RIGHT JOIN` and `FULL JOIN`"));
            }
        };
        let rows = match self.lookup_table(relation)? {
            Some((table, right)) => {
                refuse(
                    &[(keeps.1, "a `RIGHT` or `FULL` join with a lookup table")],
                    at,
                )?;
                let (mut rows, condition) = self.pair(left, right, keeps, constraint, at)?;
                rows.op = self.plan.lookup(rows.op, &self.tables[table], condition);
                rows
            }
            None => {
                let right = self.table_factor(relation, at)?;
                self.window_join([left, right], keeps, constraint, at)?
            }
        };
        limits::check(rows.fields.len(), limits::MAX_COLUMNS, "columns", at)?;
        self.check_copies(&rows, at)?;
        Ok(rows)
    }

    fn window_join(
        &mut self,
        sides: [Relation; 2],
        keeps: Keeps,
        constraint: &JoinConstraint,
        at: Location,
    ) -> Result<Relation> {
        sides
            .iter()
            .try_for_each(|side| refuse_ungrouped(side, at))?;
        let [left, right] = sides.map(|side| side.with_plain_fields(&mut self.plan));
        let width = left.fields.len();
        let (mut rows, condition) =
            self.pair(left.clone(), right.fields.clone(), keeps, constraint, at)?;
        let keys = condition.left_keys.iter().zip(&condition.right_keys);
        let timed = keys.filter_map(|(own, other)| {
            Some([
                left.timed(&self.plan, own)?,
                right.timed(&self.plan, other)?,
            ])
        });
        let sides = timed.min_by_key(|[own, other]| own.clock != other.clock).ok_or_else(|| {
            SqlError::new("streams never end, so their join needs a window on both sides", at)
                .help("add `ON a.window_start = b.window_start`, or declare the small side `WITH (kind = 'lookup')`")
        })?;

        // A column that may be made up of NULLs, or wait for a slower side, tells no time.
        let right_clocks = right
            .clocks
            .into_iter()
            .map(|(column, clock)| (width + column, clock));
        rows.clocks.extend(right_clocks);
        rows.clocks.retain(|(column, clock)| {
            let (padded, own, other) = if *column < width {
                (keeps.1, 0, 1)
            } else {
                (keeps.0, 1, 0)
            };
            let (own, other) = (&sides[own].clock, &sides[other].clock);
            !padded && clock.follows(own) && own.is_never_ahead_of(other)
        });
        rows.op = self
            .plan
            .join([left.op, right.op], Pairing { sides, condition });
        Ok(rows)
    }

    /// `left` with the fields of both sides, and the condition under which rows pair up.
    fn pair(
        &mut self,
        mut rows: Relation,
        right: Vec<Field>,
        keeps: Keeps,
        constraint: &JoinConstraint,
        at: Location,
    ) -> Result<(Relation, Condition)> {
        let (width, first_right) = (self.plan.schema(rows.op).columns.len(), rows.fields.len());
        rows.fields.extend(right.into_iter().map(|field| Field {
            expr: field.expr.renumber(|column| width + column),
            ..field
        }));
        let terms = match constraint {
            JoinConstraint::On(on) => {
                let bound = Binder::new(&rows, &mut self.terms).per_row(on, "`ON`")?;
                bound.condition().at(start(on))?.conjuncts()
            }
            JoinConstraint::Using(names) => {
                refuse(&[(keeps == (true, true), "`FULL JOIN` with `USING`")], at)?;
                let terms = names
                    .iter()
                    .map(|name| using(&mut rows.fields, first_right, name, keeps));
                terms.collect::<Result<_>>()?
            }
            _ => return Err(SqlError::new("a join needs `ON` or `USING (...)`", at)),
        };

        let is_left = |expr: &Expr| {
            !expr.is_constant() && expr.columns().iter().all(|&column| column < width)
        };
        let is_right = |expr: &Expr| {
            !expr.is_constant() && expr.columns().iter().all(|&column| column >= width)
        };
        let (mut left_keys, mut right_keys, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        for term in terms {
            refuse_overlapping_bounds(&term, "`ON`", at)?;
            let mut orders = term
                .as_equality()
                .into_iter()
                .flat_map(|(a, b)| [(a, b), (b, a)]);
            match orders.find(|(left, right)| is_left(left) && is_right(right)) {
                Some((left, right)) => {
                    left_keys.push(left.clone());
                    right_keys.push(right.renumber(|column| column - width));
                }
                None => rest.push(term.clone()),
            }
        }
        let (keeps_left, keeps_right) = keeps;
        Ok((
            rows,
            Condition {
                left_keys,
                right_keys,
                rest: Expr::conjunction(rest),
                keeps_left,
                keeps_right,
            },
        ))
    }
}

/// Equates the sides' columns `name`, and leaves only one of them known by that name alone.
fn using(
    fields: &mut [Field],
    first_right: usize,
    name: &ObjectName,
    keeps: Keeps,
) -> Result<Expr> {
    let name = simple(name)?;
    let at = name.span.start;
    let (left, right) = fields.split_at_mut(first_right);
    let [Some(left), Some(right)] = [left, right].map(|side| {
        let mut found = side
            .iter_mut()
            .filter(|field| !field.needs_table && same(&field.name, &name.value));
        found.next().filter(|_| found.next().is_none())
    }) else {
        return Err(SqlError::new(
            format!("`USING` needs one column `{}` on each side", name.value),
            at,
        ));
    };
    (left.needs_table, right.needs_table) = (keeps.1, !keeps.1);
    Expr::compare(Comparison::Equal, left.expr.clone(), right.expr.clone()).at(at)
}
