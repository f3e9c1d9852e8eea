//! `ON` and `USING`: the keys of a join, and the rest of its condition.

use fogline_operators::Type;
use fogline_operators::expr::{Comparison, Expr};
use fogline_operators::join::Condition;
use sqlparser::ast::{JoinConstraint, ObjectName};
use sqlparser::tokenizer::Location;

use super::{Keeps, Written};
use crate::bind::{Binder, call_scalar};
use crate::error::At;
use crate::names::{same, simple, start};
use crate::planner::Planner;
use crate::relation::{Field, Relation};
use crate::window::refuse_overlapping_bounds;
use crate::{Result, SqlError};

impl Planner {
    /// The `leading` side with the fields of both, and the condition under which rows pair up. The
    /// fields are in the order written, but the leading side is the operator's left.
    pub(super) fn pair(
        &mut self,
        mut sides: [Relation; 2],
        leading: usize,
        written: Written,
    ) -> Result<(Relation, Condition)> {
        let Written { keeps, at, .. } = written;
        let width = self.plan.schema(sides[leading].op).columns.len();
        for field in &mut sides[1 - leading].fields {
            field.expr = field.expr.renumber(|column| width + column);
        }
        let right_fields = sides[1].fields.len();
        let mut rows = Relation {
            fields: [&sides[0].fields[..], &sides[1].fields].concat(),
            ..sides[leading].clone()
        };
        let mut terms = match written.constraint {
            None => Vec::new(),
            Some(JoinConstraint::On(on)) => {
                let bound = Binder::new(&rows, &mut self.scope).per_row(on, "`ON`")?;
                bound.condition().at(start(on))?.conjuncts()
            }
            Some(JoinConstraint::Using(names)) => {
                let terms = names
                    .iter()
                    .map(|name| using(&mut rows.fields, right_fields, name, keeps));
                let mut terms: Vec<_> = terms.collect::<Result<_>>()?;
                if let Some(last) = terms.last_mut().filter(|_| written.is_asof)
                    && let Some((left, right)) = last.as_equality()
                {
                    *last = Expr::compare(Comparison::GreaterOrEqual, left.clone(), right.clone())
                        .at(at)?;
                }
                terms
            }
            Some(_) => return Err(SqlError::new("a join needs `ON` or `USING (...)`", at)),
        };
        for hint in written.hints {
            // One that does not bind here reads a later table, or gets its error as part of `WHERE`.
            let bound = Binder::new(&rows, &mut self.scope).per_row(hint, "`WHERE`");
            let term = bound.ok().and_then(|bound| bound.condition().ok());
            terms.extend(term.filter(|term| !term.is_constant() && side_of(term, width).is_none()));
        }

        let (keeps_left, keeps_right) = if leading == 0 {
            keeps
        } else {
            (keeps.1, keeps.0)
        };
        let (mut keys, mut rest) = (Vec::new(), Vec::new());
        for term in terms {
            refuse_overlapping_bounds(&term, "`ON`", at)?;
            match as_comparison(&term, width) {
                Some((Comparison::Equal, sides)) => keys.push(sides),
                _ => rest.push(term),
            }
        }
        let mut nearest = None;
        if written.is_asof {
            let (comparison, sides) = inequality(&std::mem::take(&mut rest), width, at)?;
            keys.push(sides);
            nearest = Some(comparison);
        }
        let (left_keys, right_keys) = keys.into_iter().unzip();
        let condition = Condition {
            left_keys,
            right_keys,
            nearest,
            rest: Expr::conjunction(rest),
            keeps_left,
            keeps_right,
        };
        Ok((rows, condition))
    }
}

/// 0 or 1 if `expr` reads only the left side, which has `width` columns, or only the right.
fn side_of(expr: &Expr, width: usize) -> Option<usize> {
    let sides: Vec<_> = expr
        .columns()
        .into_iter()
        .map(|column| usize::from(column >= width))
        .collect();
    sides
        .first()
        .copied()
        .filter(|first| sides.iter().all(|side| side == first))
}

/// If `term` compares a value of the left side with one of the right: how, and each on its own columns.
fn as_comparison(term: &Expr, width: usize) -> Option<(Comparison, (Expr, Expr))> {
    use Comparison::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual};
    let (name, [first, second]) = term.as_call()? else {
        return None;
    };
    let (forward, backward) = match name {
        "=" => (Equal, Equal),
        "<" => (Less, Greater),
        "<=" => (LessOrEqual, GreaterOrEqual),
        ">" => (Greater, Less),
        ">=" => (GreaterOrEqual, LessOrEqual),
        _ => return None,
    };
    let (comparison, left, right) = match (side_of(first, width)?, side_of(second, width)?) {
        (0, 1) => (forward, first, second),
        (1, 0) => (backward, second, first),
        _ => return None,
    };
    Some((
        comparison,
        (left.clone(), right.renumber(|column| column - width)),
    ))
}

/// The one among the `terms` of an `ASOF JOIN` that are not equalities.
fn inequality(terms: &[Expr], width: usize, at: Location) -> Result<(Comparison, (Expr, Expr))> {
    let found = match terms {
        [term] => as_comparison(term, width),
        _ => None,
    };
    let Some((comparison, (left, right))) = found else {
        return Err(SqlError::new("`ASOF JOIN` needs one inequality between its sides, and otherwise only equalities", at)
            .help("write `ON a.key = b.key AND a.time >= b.time`, and other conditions in `WHERE` or in a view"));
    };
    let sides = match left.ty() {
        Type::Timestamp | Type::Date | Type::Integer { .. } | Type::Double => (left, right),
        Type::Decimal { .. } => (
            left.cast(Type::Double).at(at)?,
            right.cast(Type::Double).at(at)?,
        ),
        other => {
            return Err(SqlError::unsupported(format!("`ASOF JOIN` by {other}"), at)
                .help("compare times or numbers"));
        }
    };
    Ok((comparison, sides))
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
