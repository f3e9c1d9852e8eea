//! One `SELECT` over inputs that end, which lifts the rules that only an endless stream needs.

use sqlparser::ast::Statement;
use sqlparser::tokenizer::Location;

use super::names::{same, simple};
use super::{Result, SqlError, limits, order_by, parse, planner};
use fogline_operators::Type;
use fogline_plan::graph::{Job, Table, TableKind};

type Statements = Vec<(Location, Statement)>;

/// A job with one query.
pub struct AdHocQuery {
    pub job: Job,
    /// An outermost `OFFSET` and `LIMIT` with no `ORDER BY` are left to the caller, who can stop
    /// reading when it has enough rows.
    pub offset: u64,
    pub limit: Option<u64>,
}

/// The names of the tables that the text of an ad hoc query declares itself.
pub fn declared_tables(text: &str) -> Result<Vec<String>> {
    limits::with_stack(&[text], || table_names(&statements(text)?))
}

/// `text` can read `tables` without declaring them. One of these gets an event time if a window needs
/// it, and a lookup table becomes a stream if the query needs that.
pub fn compile_ad_hoc(text: &str, tables: &[Table]) -> Result<AdHocQuery> {
    limits::with_stack(&[text], || {
        let mut statements = statements(text)?;
        let (offset, limit) = take_unordered_limit(&mut statements)?;
        let declared = table_names(&statements)?;
        let mut tables = tables.to_vec();
        tables.retain(|table| !declared.iter().any(|name| same(name, &table.name)));
        let job = plan_timed(text, &statements, tables.clone()).or_else(|_| {
            (tables.iter_mut()).for_each(|table| table.kind = TableKind::Stream);
            plan_timed(text, &statements, tables)
        })?;
        Ok(AdHocQuery {
            job,
            offset: offset.unsigned_abs(),
            limit: limit.map(i64::unsigned_abs),
        })
    })
}

fn statements(text: &str) -> Result<Statements> {
    let statements = parse::statements(text).map_err(|error| SqlError {
        message: error.message.replace("the job ends", "the query ends"),
        ..error
    })?;
    let refuse = |message: &str, at| {
        let help = "write one `SELECT`, after any `CREATE TABLE`, `CREATE VIEW` or `CREATE MACRO`";
        Err(SqlError::new(message, at).help(help))
    };
    for (index, &(at, ref statement)) in statements.iter().enumerate() {
        match (statement, index + 1 == statements.len()) {
            (Statement::Insert(_), _) => return refuse("`INSERT` belongs in a job", at),
            (Statement::Query(_), false) => return refuse("only one `SELECT` is answered", at),
            (Statement::Query(_), true) => return Ok(statements),
            (_, true) => return refuse("the last statement is not a `SELECT`", at),
            (_, false) => {}
        }
    }
    refuse("the query is empty", Location::new(1, 1))
}

fn table_names(statements: &Statements) -> Result<Vec<String>> {
    let names = statements
        .iter()
        .filter_map(|(_, statement)| match statement {
            Statement::CreateTable(create) => Some(simple(&create.name)),
            _ => None,
        });
    names.map(|name| Ok(name?.value.clone())).collect()
}

fn take_unordered_limit(statements: &mut Statements) -> Result<(i64, Option<i64>)> {
    if let Some((at, Statement::Query(query))) = statements.last_mut()
        && query.order_by.is_none()
        && let Some(clause) = query.limit_clause.take()
    {
        return order_by::bounds(&clause, *at);
    }
    Ok((0, None))
}

/// An event time costs a sort and may not be NULL, so a table gets one only where that mends an error.
fn plan_timed(text: &str, statements: &Statements, mut tables: Vec<Table>) -> Result<Job> {
    let plan = |tables: &[Table]| planner::plan_finite(text, statements, tables);
    let (mut outcome, words) = (plan(&tables), text.to_ascii_lowercase());
    while let Some(error) = outcome.as_ref().err()
        && error.message.contains("event time")
    {
        let mut trials = timed_variants(&tables, &words).map(|trial| (plan(&trial), trial));
        let is_mended = |trial: &Result<Job>| {
            let other = trial.as_ref().err();
            other.is_none_or(|other| (other.line, other.column) != (error.line, error.column))
        };
        let mended = trials.find(|(trial, _)| is_mended(trial));
        drop(trials);
        match mended {
            Some(mended) => (outcome, tables) = mended,
            None => break,
        }
    }
    outcome
}

/// Each way to give one more of the `tables` an event time that is among the `words`.
fn timed_variants(tables: &[Table], words: &str) -> impl Iterator<Item = Vec<Table>> {
    let untimed = (tables.iter().enumerate())
        .filter(|(_, table)| table.kind == TableKind::Stream && table.event_time.is_none());
    untimed.flat_map(move |(index, table)| {
        let times = table.schema.columns.iter().enumerate().filter(|(_, own)| {
            own.ty == Type::Timestamp && words.contains(&own.name.to_ascii_lowercase())
        });
        times.map(move |(column, _)| {
            let mut tables = tables.to_vec();
            tables[index].set_event_time(Some(column));
            tables
        })
    })
}
