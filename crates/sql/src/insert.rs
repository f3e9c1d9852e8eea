//! `INSERT INTO name SELECT ...`: one query.

use std::collections::BTreeMap;
use std::time::Duration;

use fogline_operators::{Column, Schema, Type};
use sqlparser::ast::{self, Ident, Insert, TableObject};
use sqlparser::tokenizer::Location;

use super::error::{At, refuse};
use super::names::{first_repeat, same, simple};
use super::planner::{Declared, Planner};
use super::relation::Relation;
use super::select::Outputs;
use super::{Result, SqlError};
use fogline_plan::graph::{Query, Target};

const MAX_NAME_BYTES: usize = 100;

/// For a query with no window.
const DEFAULT_REFRESH: Duration = Duration::from_secs(10);

impl Planner {
    pub(super) fn insert(&mut self, insert: &Insert, at: Location) -> Result<()> {
        let (name, source) = parts(insert, at)?;
        check_file_name(name)?;
        if self
            .queries
            .iter()
            .any(|query| same(&query.name, &name.value))
        {
            return Err(SqlError::new(
                format!("there is already a query named `{}`", name.value),
                name.span.start,
            )
            .help("each `INSERT` needs a target of its own"));
        }
        let (input, outputs) = self.query(source, at)?;
        self.refuse_lookup(&input, at)?;
        let (query, outputs) = match self.lookup(name) {
            None => (undeclared(name, &outputs)?, outputs),
            Some(Declared::Target(query)) => {
                (query.clone(), convert(outputs, query, name.span.start)?)
            }
            Some(Declared::Input(_) | Declared::View(_)) => {
                return Err(SqlError::new(
                    format!("the name `{}` is already in use", name.value),
                    name.span.start,
                )
                .help("give the results a name of their own"));
            }
        };
        self.add_query(query, &input, outputs);
        Ok(())
    }

    /// An ad hoc query, whose columns may share a name.
    pub(super) fn answer(&mut self, source: &ast::Query, at: Location) -> Result<()> {
        let (input, outputs) = self.query(source, at)?;
        self.refuse_lookup(&input, at)?;
        self.add_query(to_file("query", &outputs), &input, outputs);
        Ok(())
    }

    fn add_query(&mut self, mut query: Query, input: &Relation, mut outputs: Outputs) {
        for (column, (_, expr)) in query.schema.columns.iter_mut().zip(&mut outputs) {
            if column.ty.is_nested() {
                (column.ty, *expr) = (Type::Json, expr.clone().into_json());
            }
        }
        if let Target::Connector(_) = query.target {
            let read = self
                .tables
                .iter()
                .filter(|table| self.plan.reads(input.op, table.key));
            let zones = Vec::from_iter(read.map(|table| table.timezone));
            let common = zones
                .first()
                .filter(|&first| zones.iter().all(|zone| zone == first));
            query.zone = common.copied().unwrap_or_default();
        }
        query.is_live_table = self.plan.is_live_table(input.op);
        if self.plan.has_no_window(input.op) {
            query.refresh.get_or_insert(DEFAULT_REFRESH);
        }
        let rows = self.plan.project(input.op, outputs);
        self.plan
            .sink(rows, self.queries.len(), &query.name, query.schema.clone());
        self.queries.push(query);
    }
}

/// A query's name becomes that of a file, beside `_late.csv` and `_rejected.csv`.
fn check_file_name(name: &Ident) -> Result<()> {
    let text = &name.value;
    let plain = text
        .chars()
        .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
    if plain && text.starts_with(char::is_alphanumeric) && text.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    Err(SqlError::new(
        format!(
            "`{}` cannot name a query, because it also names a file",
            text.escape_debug()
        ),
        name.span.start,
    )
    .help(format!(
        "use up to {MAX_NAME_BYTES} letters, digits, `_` and `-`, starting with a letter or a digit"
    )))
}

fn undeclared(name: &Ident, outputs: &Outputs) -> Result<Query> {
    if let Some((_, column)) = first_repeat(outputs.iter().map(|(name, _)| &**name)) {
        return Err(SqlError::new(
            format!("`{}` would have two columns named `{column}`", name.value),
            name.span.start,
        )
        .help("give them different names with `AS`"));
    }
    Ok(to_file(&name.value, outputs))
}

fn to_file(name: &str, outputs: &Outputs) -> Query {
    let columns = outputs
        .iter()
        .map(|(name, expr)| Column::new(name, expr.ty()));
    Query {
        zone: Default::default(),
        is_live_table: false,
        refresh: None,
        name: name.to_owned(),
        schema: Schema::new(columns.collect()),
        options: BTreeMap::new(),
        target: Target::default(),
    }
}

/// Casts `outputs`, by position, to the columns of a declared target.
fn convert(outputs: Outputs, target: &Query, at: Location) -> Result<Outputs> {
    let (given, declared) = (outputs.len(), &target.schema.columns);
    if given != declared.len() {
        return Err(SqlError::new(
            format!(
                "`{}` has {} columns, but the query gives {given}",
                target.name,
                declared.len()
            ),
            at,
        ));
    }
    let pairs = outputs.into_iter().zip(declared);
    let converted = pairs.map(|((_, expr), column)| {
        let in_column = |error: SqlError| SqlError {
            message: format!("column `{}`: {}", column.name, error.message),
            ..error
        };
        Ok((
            column.name.clone(),
            expr.coerce(column.ty).at(at).map_err(in_column)?,
        ))
    });
    converted.collect()
}

fn parts(insert: &Insert, at: Location) -> Result<(&Ident, &ast::Query)> {
    let Insert {
        insert_token: _,
        optimizer_hints,
        or,
        ignore,
        into: _,
        table,
        table_alias,
        columns,
        by_name,
        overwrite,
        source,
        assignments,
        partitioned,
        after_columns,
        overriding,
        has_table_keyword: _,
        on,
        returning,
        output,
        replace_into,
        priority,
        insert_alias,
        settings,
        format_clause,
        multi_table_insert_type,
        multi_table_into_clauses,
        multi_table_when_clauses,
        multi_table_else_clause,
    } = insert;
    let multi_table = multi_table_insert_type.is_some()
        || !multi_table_into_clauses.is_empty()
        || !multi_table_when_clauses.is_empty()
        || multi_table_else_clause.is_some();
    let clauses = [
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (or.is_some() || *replace_into, "`INSERT OR ...`"),
        (*ignore, "`IGNORE`"),
        (
            table_alias.is_some() || insert_alias.is_some(),
            "an alias for a target",
        ),
        (
            !columns.is_empty() || !after_columns.is_empty(),
            "a column list in `INSERT`",
        ),
        (*by_name, "`BY NAME`"),
        (*overwrite, "`OVERWRITE`"),
        (!assignments.is_empty(), "`SET`"),
        (partitioned.is_some(), "`PARTITION`"),
        (overriding.is_some(), "`OVERRIDING`"),
        (on.is_some(), "`ON CONFLICT`"),
        (returning.is_some(), "`RETURNING`"),
        (output.is_some(), "`OUTPUT`"),
        (priority.is_some(), "a priority"),
        (settings.is_some(), "`SETTINGS`"),
        (format_clause.is_some(), "`FORMAT`"),
        (multi_table, "`INSERT` into several tables"),
    ];
    refuse(&clauses, at)?;
    match (table, source) {
        (TableObject::TableName(name), Some(source)) => Ok((simple(name)?, source)),
        _ => Err(SqlError::unsupported("this form of `INSERT`", at)
            .help("write `INSERT INTO name SELECT ...`")),
    }
}
