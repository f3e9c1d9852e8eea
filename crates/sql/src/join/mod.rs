//! `JOIN`, and a list of tables in `FROM`.

mod asof;
mod condition;
mod lateral;
mod streams;

use sqlparser::ast::{self, Join, JoinConstraint, JoinOperator, Spanned, Value};
use sqlparser::tokenizer::Location;

pub(super) use self::asof::respell_asof;
pub(super) use self::lateral::Lateral;
use super::error::quoted;
use super::planner::Planner;
use super::relation::Relation;
use super::{Result, SqlError, limits};

/// Whether the left and the right side keep their rows that have no partner.
type Keeps = (bool, bool);

const INNER: Keeps = (false, false);

/// A join as it is written.
#[derive(Clone, Copy)]
struct Written<'a> {
    keeps: Keeps,
    /// `None` in a list of tables.
    constraint: Option<&'a JoinConstraint>,
    is_asof: bool,
    /// Terms of `WHERE`. Those that read both sides count as part of the condition.
    hints: &'a [&'a ast::Expr],
    at: Location,
}

pub(super) fn keeps_right(join: &Join) -> bool {
    matches!(
        join.join_operator,
        JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
    )
}

impl Planner {
    pub(super) fn join(
        &mut self,
        left: Relation,
        join: &Join,
        hints: &[&ast::Expr],
        at: Location,
    ) -> Result<Relation> {
        // The parser is given `GLOBAL` for `ASOF`.
        let Join {
            relation,
            global: is_asof,
            join_operator,
        } = join;
        let at = Some(relation.span().start)
            .filter(|start| start.line > 0)
            .unwrap_or(at);
        let always = JoinConstraint::On(ast::Expr::value(Value::Boolean(true)));
        let (keeps, constraint) = match join_operator {
            JoinOperator::Join(on) | JoinOperator::Inner(on) => (INNER, on),
            JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => ((true, false), on),
            JoinOperator::Right(on) | JoinOperator::RightOuter(on) => ((false, true), on),
            JoinOperator::FullOuter(on) => ((true, true), on),
            JoinOperator::CrossJoin(JoinConstraint::None) => (INNER, &always),
            _ => {
                return Err(SqlError::unsupported(quoted(join), at).help(
                    "the joins are `JOIN`, `LEFT JOIN`, `RIGHT JOIN`, `FULL JOIN`, `CROSS JOIN` and `ASOF JOIN`",
                ));
            }
        };
        let written = Written {
            keeps,
            constraint: Some(constraint),
            is_asof: *is_asof,
            hints: if keeps == INNER && !is_asof {
                hints
            } else {
                &[]
            },
            at,
        };
        if let Some(lateral) = Lateral::of(relation) {
            return self.lateral_join(left, &lateral, written);
        }
        let right = self.table_factor(relation, at)?;
        self.join_two([left, right], written)
    }

    /// Each of the `items` is joined when a hint links it to those so far, so that no step is a cross join needlessly.
    pub(super) fn join_list(
        &mut self,
        items: Vec<Relation>,
        hints: &[&ast::Expr],
        at: Location,
    ) -> Result<Relation> {
        let mut items: Vec<_> = items.into_iter().enumerate().collect();
        if items.is_empty() {
            return Err(SqlError::unsupported("`SELECT` without `FROM`", at));
        }
        let stream = (items.iter()).position(|(_, rows)| self.plan.as_lookup(rows.op).is_none());
        let (place, mut rows) = items.remove(stream.unwrap_or(0));
        let mut places = vec![place; rows.fields.len()];
        let written = Written {
            keeps: INNER,
            constraint: None,
            is_asof: false,
            hints,
            at,
        };
        while !items.is_empty() {
            let linked = items.iter().position(|(_, other)| {
                let paired = self.pair([rows.clone(), other.clone()], 0, written);
                paired.is_ok_and(|(_, condition)| {
                    !condition.left_keys.is_empty() || condition.rest.is_some()
                })
            });
            let (place, other) = items.remove(linked.unwrap_or(0));
            places.resize(places.len() + other.fields.len(), place);
            rows = self.join_two([rows, other], written)?;
        }
        let mut fields: Vec<_> = places.into_iter().zip(rows.fields).collect();
        fields.sort_by_key(|&(place, _)| place);
        rows.fields = fields.into_iter().map(|(_, field)| field).collect();
        Ok(rows)
    }

    fn join_two(&mut self, sides: [Relation; 2], written: Written) -> Result<Relation> {
        let lookup = (sides.iter()).position(|side| self.plan.as_lookup(side.op).is_some());
        if written.is_asof && (written.keeps.1 || lookup == Some(0)) {
            return Err(
                SqlError::unsupported("this form of `ASOF JOIN`", written.at)
                    .help("write `stream ASOF JOIN other` or `stream ASOF LEFT JOIN other`"),
            );
        }
        let rows = match lookup {
            Some(table) => self.lookup_join(sides, table, written)?,
            None => self.stream_join(sides, written)?,
        };
        limits::check(
            rows.fields.len(),
            limits::MAX_COLUMNS,
            "columns",
            written.at,
        )?;
        self.check_copies(&rows, written.at)?;
        Ok(rows)
    }

    /// The `table`-th of the sides is a lookup table.
    fn lookup_join(
        &mut self,
        sides: [Relation; 2],
        table: usize,
        mut written: Written,
    ) -> Result<Relation> {
        let (stream, table_op) = (1 - table, sides[table].op);
        self.refuse_lookup(&sides[stream], written.at)?;
        // The state that it feeds is identified by its condition as written.
        if written.constraint.is_some() {
            written.hints = &[];
        }
        let (mut rows, condition) = self.pair(sides, stream, written)?;
        if condition.keeps_right {
            return Err(SqlError::new(
                "a stream never ends, so a join cannot keep a lookup table's rows that have no partner",
                written.at,
            )
            .help("write `FROM stream LEFT JOIN table`, or an inner join"));
        }
        rows.op = self.plan.lookup(rows.op, table_op, condition);
        Ok(rows)
    }
}
