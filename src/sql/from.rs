//! `FROM`: tables, views and windows on them.

use fogline_operators::Window;
use fogline_operators::expr::{Expr, WindowBound};
use sqlparser::ast::{self, Ident, TableAlias, TableFactor, TableFunctionArgs, TableWithJoins};
use sqlparser::tokenizer::Location;

use super::bind::plain_arguments;
use super::error::{quoted, refuse};
use super::names::{same, simple, start};
use super::parse::WINDOW_SPELLING;
use super::planner::{Declared, Planner};
use super::relation::{Field, Relation};
use super::{Result, SqlError, interval};
use crate::graph::TableKind;

impl Planner {
    pub(super) fn from(&mut self, tables: &[TableWithJoins], at: Location) -> Result<Relation> {
        match tables {
            [] => Err(SqlError::unsupported("`SELECT` without `FROM`", at)),
            [TableWithJoins { relation, joins }] if joins.is_empty() => {
                self.table_factor(relation, at)
            }
            _ => Err(SqlError::unsupported("`JOIN`", at)),
        }
    }

    fn table_factor(&mut self, factor: &TableFactor, at: Location) -> Result<Relation> {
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
            return Err(match factor {
                TableFactor::Derived { .. } => SqlError::unsupported("a subquery in `FROM`", at)
                    .help("name it with `CREATE VIEW`"),
                other => SqlError::unsupported(format!("{} in `FROM`", quoted(other)), at),
            });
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
        let rows = match args {
            None => self.named(name)?,
            Some(args) => self.window(name, args)?,
        };
        match alias {
            None => Ok(rows),
            Some(TableAlias {
                explicit: _,
                name,
                columns,
                at,
            }) => {
                refuse(
                    &[
                        (!columns.is_empty(), "a column list on an alias"),
                        (at.is_some(), "`AT`"),
                    ],
                    name.span.start,
                )?;
                Ok(rows.named(&name.value))
            }
        }
    }

    fn named(&mut self, name: &Ident) -> Result<Relation> {
        let (text, at) = (&name.value, name.span.start);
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
        if table.kind == TableKind::Lookup {
            return Err(SqlError::new(
                format!("`{text}` is a lookup table, not a stream"),
                at,
            ));
        }
        let fields = table
            .schema
            .columns
            .iter()
            .enumerate()
            .map(|(index, column)| Field {
                table: table.name.clone(),
                name: column.name.clone(),
                expr: Expr::column(index, column.ty),
            });
        Ok(Relation {
            op: self.plan.source(table),
            fields: fields.collect(),
            event_time: table.event_time,
        })
    }

    /// `TUMBLE(table, time, size)`.
    fn window(
        &mut self,
        function: &Ident,
        TableFunctionArgs { args, settings }: &TableFunctionArgs,
    ) -> Result<Relation> {
        let at = function.span.start;
        if !same(&function.value, "TUMBLE") {
            return Err(SqlError::unsupported(
                format!("the table function `{}`", function.value),
                at,
            )
            .help(WINDOW_SPELLING));
        }
        refuse(&[(settings.is_some(), "`SETTINGS`")], at)?;
        let [
            ast::Expr::Identifier(table),
            ast::Expr::Identifier(time),
            size,
        ] = plain_arguments(args, at)?[..]
        else {
            return Err(
                SqlError::new("`TUMBLE` takes a table, its time column and a size", at)
                    .help(WINDOW_SPELLING),
            );
        };
        let mut rows = self.named(table)?;
        let time = event_time(&rows, table, time)?;
        let window = Window::tumbling(interval::microseconds(size)?)
            .ok_or_else(|| SqlError::new("a window must be longer than zero", start(size)))?;
        for bound in WindowBound::BOTH {
            if rows
                .fields
                .iter()
                .any(|field| same(&field.name, bound.name()))
            {
                return Err(SqlError::new(
                    format!("`{}` already has a column `{}`", table.value, bound.name()),
                    table.span.start,
                )
                .help("rename it in a view"));
            }
            let expr = Expr::window_bound(bound, window, time.clone());
            rows.fields.push(Field {
                table: table.value.clone(),
                name: bound.name().to_owned(),
                expr,
            });
        }
        Ok(rows)
    }
}

/// The column `time`, if it is the one that the watermark speaks of.
fn event_time(rows: &Relation, table: &Ident, time: &Ident) -> Result<Expr> {
    let named = rows.find(None, time)?.ok_or_else(|| rows.no_column(time))?;
    let is_event_time =
        |field: &Field| rows.event_time.is_some() && field.expr.as_column() == rows.event_time;
    if is_event_time(named) {
        return Ok(named.expr.clone());
    }
    let error = SqlError::new(
        format!(
            "`{}` is not the event time of `{}`",
            time.value, table.value
        ),
        time.span.start,
    );
    Err(match rows.fields.iter().find(|field| is_event_time(field)) {
        Some(field) => error.help(format!("use `{}`, or change the table's `event_time` option", field.name)),
        None => error.help("a window needs the column that a table names in `WITH (event_time = 'column')`, unchanged and not yet grouped"),
    })
}
