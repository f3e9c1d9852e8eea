//! What stands around a `SELECT`: `WITH`, parentheses and `UNION ALL`.

use fogline_operators::expr::common_type;
use sqlparser::ast::{self, Cte, SetExpr, SetOperator, SetQuantifier, With};
use sqlparser::tokenizer::Location;

use super::error::{At, quoted, refuse};
use super::from::alias_name;
use super::planner::Planner;
use super::relation::Relation;
use super::select::Outputs;
use super::{Result, SqlError};

impl Planner {
    /// Plans all but the last projection, and gives that as expressions on the relation.
    pub(super) fn query(
        &mut self,
        query: &ast::Query,
        at: Location,
    ) -> Result<(Relation, Outputs)> {
        let ast::Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let clauses = [
            (order_by.is_some(), "`ORDER BY` on a stream"),
            (limit_clause.is_some(), "`LIMIT` or `OFFSET` on a stream"),
            (fetch.is_some(), "`FETCH`"),
            (!locks.is_empty() || for_clause.is_some(), "`FOR`"),
            (settings.is_some(), "`SETTINGS`"),
            (format_clause.is_some(), "`FORMAT`"),
            (!pipe_operators.is_empty(), "`|>`"),
        ];
        refuse(&clauses, at)?;
        let outer = self.local_views.len();
        if let Some(with) = with {
            self.with(with, at)?;
        }
        let planned = self.body(body, at);
        self.local_views.truncate(outer);
        planned
    }

    /// The rows of a view, a `WITH` or a subquery.
    pub(super) fn view(&mut self, query: &ast::Query, at: Location) -> Result<Relation> {
        let (input, outputs) = self.query(query, at)?;
        Ok(input.project(&mut self.plan, outputs))
    }

    fn with(&mut self, with: &With, at: Location) -> Result<()> {
        let With {
            with_token: _,
            recursive,
            cte_tables,
        } = with;
        refuse(&[(*recursive, "`WITH RECURSIVE`")], at)?;
        for Cte {
            alias,
            query,
            from,
            materialized,
            closing_paren_token: _,
        } in cte_tables
        {
            let name = alias_name(alias)?;
            let clauses = [
                (from.is_some(), "`FROM` after a `WITH` query"),
                (materialized.is_some(), "`MATERIALIZED`"),
            ];
            refuse(&clauses, name.span.start)?;
            let rows = self.view(query, name.span.start)?;
            self.local_views.push((name.value.clone(), rows));
        }
        Ok(())
    }

    fn body(&mut self, body: &SetExpr, at: Location) -> Result<(Relation, Outputs)> {
        match body {
            SetExpr::Select(select) => self.select(select),
            SetExpr::Query(inner) => self.query(inner, at),
            SetExpr::SetOperation { .. } => {
                let mut branches = Vec::new();
                self.branches(body, &mut branches, at)?;
                self.union(branches, at)
            }
            other => {
                Err(SqlError::unsupported(quoted(other), at)
                    .help("a query is `SELECT ... FROM ...`"))
            }
        }
    }

    fn branches(
        &mut self,
        body: &SetExpr,
        found: &mut Vec<(Relation, Outputs)>,
        at: Location,
    ) -> Result<()> {
        let SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } = body
        else {
            found.push(self.body(body, at)?);
            return Ok(());
        };
        match (op, set_quantifier) {
            (SetOperator::Union, SetQuantifier::All) => {
                self.branches(left, found, at)?;
                self.branches(right, found, at)
            }
            (SetOperator::Union, _) => {
                let written = format!("UNION {set_quantifier}");
                Err(SqlError::unsupported(quoted(written.trim_end()), at).help(
                    "write `UNION ALL`, which matches columns by position and keeps duplicates",
                ))
            }
            _ => Err(SqlError::unsupported(quoted(op), at)),
        }
    }

    /// The columns take their names from the first branch, and a type in which all branches meet.
    fn union(
        &mut self,
        branches: Vec<(Relation, Outputs)>,
        at: Location,
    ) -> Result<(Relation, Outputs)> {
        let names: Vec<_> = branches[0].1.iter().map(|(name, _)| name.clone()).collect();
        if let Some((_, other)) = branches
            .iter()
            .find(|(_, outputs)| outputs.len() != names.len())
        {
            return Err(SqlError::new(
                format!(
                    "the sides of `UNION ALL` have {} and {} columns",
                    names.len(),
                    other.len()
                ),
                at,
            ));
        }
        let types = (0..names.len()).map(|column| {
            common_type(branches.iter().map(|(_, outputs)| &outputs[column].1)).at(at)
        });
        let types: Vec<_> = types.collect::<Result<_>>()?;
        let mut sides = Vec::new();
        for (rows, outputs) in branches {
            self.refuse_lookup(&rows, at)?;
            let columns = outputs.into_iter().zip(names.iter().zip(&types));
            let columns =
                columns.map(|((_, expr), (name, &ty))| Ok((name.clone(), expr.coerce(ty).at(at)?)));
            sides.push(rows.materialize(&mut self.plan, columns.collect::<Result<_>>()?));
        }
        let mut rows = sides[0].clone();
        rows.clocks
            .retain(|clock| sides.iter().all(|side| side.clocks.contains(clock)));
        rows.op = self.plan.union(sides.iter().map(|side| side.op).collect());
        self.check_copies(&rows, at)?;
        let outputs = rows.outputs();
        Ok((rows, outputs))
    }
}
