//! What stands around a `SELECT`: `WITH`, parentheses and `UNION`.

use fogline_operators::expr::common_type;
use sqlparser::ast::{
    self, Cte, Distinct, OrderBy, Select, SetExpr, SetOperator, SetQuantifier, With,
};
use sqlparser::tokenizer::Location;

use super::bind::Binder;
use super::error::{At, quoted, refuse};
use super::from::alias_name;
use super::order_by::sort_keys;
use super::planner::Planner;
use super::relation::Relation;
use super::select::Outputs;
use super::tail::Tail;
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
        let planned = self.body(body, order_by.as_ref(), at);
        self.local_views.truncate(outer);
        let (rows, tail) = planned?;
        self.order_and_limit(rows, tail, limit_clause.as_ref(), at)
    }

    /// The rows of a view, a `WITH` or a subquery.
    pub(super) fn view(&mut self, query: &ast::Query, at: Location) -> Result<Relation> {
        let picks_rows = |select: &Select| matches!(select.distinct, Some(Distinct::On(_)));
        if query.order_by.is_some()
            && query.limit_clause.is_none()
            && !query.body.as_select().is_some_and(picks_rows)
        {
            return Err(
                SqlError::new("the rows of a view or subquery have no order", at).help(
                    "move `ORDER BY` to the query or aggregate that needs it, or add `LIMIT`",
                ),
            );
        }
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

    fn body(
        &mut self,
        body: &SetExpr,
        order: Option<&OrderBy>,
        at: Location,
    ) -> Result<(Relation, Tail)> {
        let (rows, outputs) = match body {
            SetExpr::Select(select) => return self.select(select, order),
            SetExpr::Query(inner) => self.query(inner, at)?,
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier,
                right,
            } => {
                let mut branches = Vec::new();
                self.branches(left, &mut branches, at)?;
                self.branches(right, &mut branches, at)?;
                let (rows, outputs) = self.union(branches, at)?;
                match set_quantifier {
                    SetQuantifier::All => (rows, outputs),
                    SetQuantifier::None | SetQuantifier::Distinct => {
                        let (rows, tail) = self.distinct(&rows, Tail::of(outputs), at)?;
                        (rows, tail.outputs)
                    }
                    other => {
                        return Err(SqlError::unsupported(quoted(format_args!("UNION {other}")), at)
                            .help("write `UNION ALL`, which matches columns by position and keeps duplicates"));
                    }
                }
            }
            SetExpr::SetOperation { op, .. } => return Err(SqlError::unsupported(quoted(op), at)),
            other => {
                return Err(SqlError::unsupported(quoted(other), at)
                    .help("a query is `SELECT ... FROM ...`"));
            }
        };
        if order.is_none() {
            return Ok((rows, Tail::of(outputs)));
        }
        let rows = rows.project(&mut self.plan, outputs);
        let (mut tail, mut binder) = (
            Tail::of(rows.outputs()),
            Binder::new(&rows, &mut self.scope),
        );
        tail.order = sort_keys(order, &tail.outputs, &mut binder, at)?;
        for (key, _) in &tail.order {
            binder.only_per_row(key.clone(), "this `ORDER BY`", at)?;
        }
        Ok((rows, tail))
    }

    fn branches(
        &mut self,
        body: &SetExpr,
        found: &mut Vec<(Relation, Outputs)>,
        at: Location,
    ) -> Result<()> {
        if let SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier: SetQuantifier::All,
            right,
        } = body
        {
            self.branches(left, found, at)?;
            return self.branches(right, found, at);
        }
        let (rows, tail) = self.body(body, None, at)?;
        found.push(self.order_and_limit(rows, tail, None, at)?);
        Ok(())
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
        let has_table = branches
            .iter()
            .any(|(rows, _)| self.plan.is_live_table(rows.op));
        for (mut rows, mut outputs) in branches {
            self.refuse_lookup(&rows, at)?;
            if has_table && !self.plan.is_live_table(rows.op) {
                (rows, outputs) = self.hold_to_the_end(rows, outputs, at)?;
            }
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

    /// A live table is replaced as a whole, so it must hold all its rows.
    fn hold_to_the_end(
        &mut self,
        mut rows: Relation,
        outputs: Outputs,
        at: Location,
    ) -> Result<(Relation, Outputs)> {
        let mut tail = Tail::of(outputs);
        rows.stop_clocks();
        let rows = tail.keep_places(&mut self.plan, &rows, Vec::new(), |_| Ok(None), at)?;
        Ok((rows, tail.outputs))
    }
}
