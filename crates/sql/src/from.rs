//! `FROM`: tables, views and subqueries.

use fogline_operators::Clock;
use fogline_operators::expr::Expr;
use sqlparser::ast::{
    self, BinaryOperator, Ident, TableAlias, TableFactor, TableFunctionArgs, TableWithJoins,
};
use sqlparser::tokenizer::Location;

use super::error::{quoted, refuse};
use super::join::{Lateral, keeps_right};
use super::names::{same, simple};
use super::planner::{Declared, Planner};
use super::relation::{Field, Relation};
use super::{Result, SqlError};
use fogline_plan::graph::Table;

/// A name in `FROM`, with its arguments if it is a window, and its alias.
type Named<'a> = (&'a Ident, Option<&'a TableFunctionArgs>, Option<&'a Ident>);

impl Planner {
    /// `filter` is the `WHERE` that the caller will apply. Joins take from it what pairs their rows.
    pub(super) fn from(
        &mut self,
        tables: &[TableWithJoins],
        filter: Option<&ast::Expr>,
        at: Location,
    ) -> Result<Relation> {
        let hints = filter.map(conjuncts).unwrap_or_default();
        let mut items = Vec::new();
        for TableWithJoins { relation, joins } in tables {
            // A row that an inner join drops would come back with NULLs.
            let hints = if joins.iter().any(keeps_right) {
                &[][..]
            } else {
                &hints
            };
            let first = match Lateral::of(relation) {
                Some(lateral) if items.is_empty() => return Err(lateral.lacks_table()),
                Some(lateral) => {
                    let before = self.join_list(std::mem::take(&mut items), hints, at)?;
                    self.lateral(before, &lateral, false)?
                }
                None => self.table_factor(relation, at)?,
            };
            items.push(
                joins
                    .iter()
                    .try_fold(first, |left, join| self.join(left, join, hints, at))?,
            );
        }
        self.join_list(items, &hints, at)
    }

    pub(super) fn table_factor(&mut self, factor: &TableFactor, at: Location) -> Result<Relation> {
        let (rows, alias) = match (factor, named_parts(factor)?) {
            (_, Some((name, None, alias))) => (self.named(name)?, alias),
            (_, Some((name, Some(args), alias))) => (self.window(name, args)?, alias),
            (
                TableFactor::Derived {
                    lateral,
                    subquery,
                    alias,
                    sample,
                },
                _,
            ) => {
                refuse(
                    &[(*lateral, "`LATERAL`"), (sample.is_some(), "`TABLESAMPLE`")],
                    at,
                )?;
                (
                    self.view(subquery, at)?,
                    alias.as_ref().map(alias_name).transpose()?,
                )
            }
            (other, _) => {
                return Err(SqlError::unsupported(
                    format!("{} in `FROM`", quoted(other)),
                    at,
                ));
            }
        };
        Ok(match alias {
            Some(alias) => rows.named(&alias.value),
            None => rows,
        })
    }

    /// For `rows` that are about to be used as only a stream can be.
    pub(super) fn refuse_lookup(&self, rows: &Relation, at: Location) -> Result<()> {
        let Some((table, _)) = self.plan.as_lookup(rows.op) else {
            return Ok(());
        };
        Err(SqlError::new(format!("`{table}` is a lookup table, not a stream"), at).help(format!(
            "it can be filtered and projected, and then joined with a stream, as in `FROM stream JOIN {table} ON ...`"
        )))
    }

    fn local_view(&self, name: &Ident) -> Option<&Relation> {
        self.local_views
            .iter()
            .rfind(|(known, _)| same(known, &name.value))
            .map(|(_, rows)| rows)
    }

    pub(super) fn named(&mut self, name: &Ident) -> Result<Relation> {
        let (text, at) = (&name.value, name.span.start);
        if let Some(rows) = self.local_view(name) {
            return Ok(rows.clone().named(text));
        }
        let is_query = self.queries.iter().any(|query| same(&query.name, text));
        let table = match self.lookup(name) {
            Some(&Declared::Input(index)) => &self.tables[index],
            Some(Declared::View(rows)) => return Ok(rows.clone().named(text)),
            None if !is_query => {
                let known = self.declared.iter().map(|(name, _)| &**name);
                let error = SqlError::new(format!("there is no table or view `{text}`"), at);
                return Err(error.help("declare it first, with `CREATE TABLE`").suggest(
                    text,
                    "tables and views",
                    known,
                ));
            }
            None | Some(Declared::Target(_)) => {
                return Err(SqlError::new(
                    format!("`{text}` is the target of an `INSERT`, so it cannot be read"),
                    at,
                )
                .help("put what the queries share in a `CREATE VIEW`"));
            }
        };
        let clocks = table.event_time.map(|column| (column, Clock::default()));
        Ok(Relation::new(
            self.plan.source(table),
            fields(table),
            Vec::from_iter(clocks),
        ))
    }
}

fn conjuncts(condition: &ast::Expr) -> Vec<&ast::Expr> {
    let (mut found, mut pending) = (Vec::new(), vec![condition]);
    while let Some(expr) = pending.pop() {
        match expr {
            ast::Expr::Nested(inner) => pending.push(inner),
            ast::Expr::BinaryOp {
                left,
                op: BinaryOperator::And,
                right,
            } => pending.extend([&**right, left]),
            term => found.push(term),
        }
    }
    found
}

fn fields(table: &Table) -> Vec<Field> {
    let columns = table.schema.columns.iter().enumerate();
    columns
        .map(|(index, column)| {
            Field::new(&table.name, &column.name, Expr::column(index, column.ty))
        })
        .collect()
}

fn named_parts(factor: &TableFactor) -> Result<Option<Named<'_>>> {
    let TableFactor::Table {
        name,
        alias,
        args,
        with_hints,
        version,
        with_ordinality,
        partitions,
        json_path,
        sample,
        index_directives,
        inheritance,
    } = factor
    else {
        return Ok(None);
    };
    let name = simple(name)?;
    let clauses = [
        (
            !with_hints.is_empty() || !index_directives.is_empty(),
            "a table hint",
        ),
        (version.is_some(), "a table version"),
        (*with_ordinality, "`WITH ORDINALITY`"),
        (!partitions.is_empty(), "`PARTITION`"),
        (json_path.is_some(), "a JSON path"),
        (sample.is_some(), "`TABLESAMPLE`"),
        (inheritance.is_some(), "table inheritance"),
    ];
    refuse(&clauses, name.span.start)?;
    Ok(Some((
        name,
        args.as_ref(),
        alias.as_ref().map(alias_name).transpose()?,
    )))
}

pub(super) fn alias_name(alias: &TableAlias) -> Result<&Ident> {
    let TableAlias {
        explicit: _,
        name,
        columns,
        at,
    } = alias;
    let clauses = [
        (!columns.is_empty(), "a column list on an alias"),
        (at.is_some(), "`AT`"),
    ];
    refuse(&clauses, name.span.start).map(|()| name)
}
