//! `JOIN`: with a lookup table, or of two streams within a window.

use fogline_operators::expr::{Comparison, Expr};
use fogline_operators::join::{Condition, Pairing};
use sqlparser::ast::{self, Join, JoinConstraint, JoinOperator, ObjectName, Spanned, Value};
use sqlparser::tokenizer::Location;

use super::bind::{Binder, call_scalar};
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
        let always = JoinConstraint::On(ast::Expr::value(Value::Boolean(true)));
        let (keeps, constraint) = match join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) => ((false, false), on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ((true, false), on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => ((false, true), on),
            JoinOperator::FullOuter(on) => ((true, true), on),
            JoinOperator::CrossJoin(JoinConstraint::None) => ((false, false), &always),
            _ => {
                return Err(SqlError::unsupported(quoted(join), at).help(
                    "the joins are `JOIN`, `LEFT JOIN`, `RIGHT JOIN`, `FULL JOIN` and `CROSS JOIN`",
                ));
            }
        };
        let sides = [left, self.table_factor(relation, at)?];
        let lookup = sides
            .iter()
            .position(|side| self.plan.as_lookup(side.op).is_some());
        let rows = match lookup {
            Some(table) => self.lookup_join(sides, table, keeps, constraint, at)?,
            None => self.window_join(sides, keeps, constraint, at)?,
        };
        limits::check(rows.fields.len(), limits::MAX_COLUMNS, "columns", at)?;
        self.check_copies(&rows, at)?;
        Ok(rows)
    }

    /// The `table`-th of the sides is a lookup table.
    fn lookup_join(
        &mut self,
        sides: [Relation; 2],
        table: usize,
        keeps: Keeps,
        constraint: &JoinConstraint,
        at: Location,
    ) -> Result<Relation> {
        let (stream, table_op) = (1 - table, sides[table].op);
        self.refuse_lookup(&sides[stream], at)?;
        let (mut rows, condition) = self.pair(sides, stream, keeps, constraint, at)?;
        if condition.keeps_right {
            return Err(SqlError::new(
                "a stream never ends, so a join cannot keep a lookup table's rows that have no partner",
                at,
            )
            .help("write `FROM stream LEFT JOIN table`, or an inner join"));
        }
        rows.op = self.plan.lookup(rows.op, table_op, condition);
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
            self.pair([left.clone(), right.clone()], 0, keeps, constraint, at)?;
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

    /// The `leading` side with the fields of both, and the condition under which rows pair up. The
    /// fields are in the order written, but the leading side is the operator's left.
    fn pair(
        &mut self,
        mut sides: [Relation; 2],
        leading: usize,
        keeps: Keeps,
        constraint: &JoinConstraint,
        at: Location,
    ) -> Result<(Relation, Condition)> {
        let width = self.plan.schema(sides[leading].op).columns.len();
        for field in &mut sides[1 - leading].fields {
            field.expr = field.expr.renumber(|column| width + column);
        }
        let right_fields = sides[1].fields.len();
        let mut rows = Relation {
            fields: [&sides[0].fields[..], &sides[1].fields].concat(),
            ..sides[leading].clone()
        };
        let terms = match constraint {
            JoinConstraint::On(on) => {
                let bound = Binder::new(&rows, &mut self.scope).per_row(on, "`ON`")?;
                bound.condition().at(start(on))?.conjuncts()
            }
            JoinConstraint::Using(names) => {
                let terms = names
                    .iter()
                    .map(|name| using(&mut rows.fields, right_fields, name, keeps));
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
        let (keeps_left, keeps_right) = if leading == 0 {
            keeps
        } else {
            (keeps.1, keeps.0)
        };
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

/// Equates the sides' columns `name`. That name alone then means one more field, in the left one's
/// place, with the value of whichever side is there.
fn using(
    fields: &mut Vec<Field>,
    right_fields: usize,
    name: &ObjectName,
    keeps: Keeps,
) -> Result<Expr> {
    let name = simple(name)?;
    let at = name.span.start;
    let first_right = fields.len() - right_fields;
    let [Some(left), Some(right)] = [0..first_right, first_right..fields.len()].map(|side| {
        let mut found = side
            .filter(|&index| !fields[index].needs_table && same(&fields[index].name, &name.value));
        found.next().filter(|_| found.next().is_none())
    }) else {
        return Err(SqlError::new(
            format!("`USING` needs one column `{}` on each side", name.value),
            at,
        ));
    };
    let [own, other] = [left, right].map(|index| {
        fields[index].needs_table = true;
        fields[index].expr.clone()
    });
    let equal = Expr::compare(Comparison::Equal, own.clone(), other.clone()).at(at)?;
    let shared = match keeps {
        (_, false) => own,
        (false, true) => other,
        (true, true) => call_scalar("coalesce", &[own, other], at)?,
    };
    fields.insert(left, Field::new("", &fields[left].name, shared));
    Ok(equal)
}
