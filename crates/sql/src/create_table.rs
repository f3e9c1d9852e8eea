//! `CREATE TABLE` for an input, and the columns of any table.

use fogline_operators::{Column, Schema, Type, Zone};
use sqlparser::ast::helpers::stmt_create_table::CreateTableBuilder;
use sqlparser::ast::{self, ColumnDef, ColumnOption, CreateTable};
use sqlparser::tokenizer::Location;

use super::error::{quoted, refuse};
use super::interval::duration;
use super::names::{first_repeat, same, simple, start};
use super::options::{self, Options};
use super::types::column_type;
use super::{Result, SqlError, defaults, limits};
use fogline_base::spelling::nearest;
use fogline_plan::graph::options::{DECIMAL_COMMA, LEADING_COLUMN, THOUSANDS};
use fogline_plan::graph::{Preset, Table, TableKind, table_key};

pub(super) fn input(create: &CreateTable, at: Location) -> Result<Table> {
    let name = simple(&create.name)?.value.clone();
    let schema = columns(create, at)?;
    let options = Options::read(
        &create.table_options,
        &[options::TABLE, options::INPUT].concat(),
        at,
    )?;
    let kind = if options.is("kind", "lookup") {
        TableKind::Lookup
    } else {
        TableKind::Stream
    };
    check_time_options(&options, kind)?;
    let is_both = |mark| options.is(DECIMAL_COMMA.key, mark) && options.is(THOUSANDS.key, mark);
    if THOUSANDS.words.iter().copied().any(is_both) {
        return Err(SqlError::new(
            "`decimal_separator` and `thousands_separator` must differ",
            at,
        ));
    }
    let event_time = options
        .get("event_time")
        .map(|value| event_time(value, &name, &schema))
        .transpose()?;
    if let Some(value) = options.get(LEADING_COLUMN) {
        named_column(value, &name, &schema)?;
        if options.is("format", "csv") || options.is("format", "influx") {
            return Err(SqlError::new(
                format!("`{LEADING_COLUMN}` is only for JSON"),
                start(value),
            ));
        }
    }
    create.columns.iter().try_for_each(refuse_wildcard)?;
    let texts = options.texts(options::INPUT)?;
    Ok(Table {
        defaults: defaults::of(&create.columns, &schema, kind, event_time, &texts)?,
        key: table_key(&name, &schema, event_time),
        name,
        schema,
        event_time,
        max_delay: options
            .get("max_delay")
            .map(duration)
            .transpose()?
            .unwrap_or_default(),
        idle_timeout: options.get("idle_timeout").map(duration).transpose()?,
        timezone: options
            .get("timezone")
            .map(timezone)
            .transpose()?
            .unwrap_or_default(),
        preset: options.is("preset", "tlc").then_some(Preset::Tlc),
        kind,
        options: texts,
    })
}

/// Those of a target.
pub(super) fn schema(create: &CreateTable, at: Location) -> Result<Schema> {
    let schema = columns(create, at)?;
    match create
        .columns
        .iter()
        .find(|column| !column.options.is_empty())
    {
        Some(column) => Err(SqlError::new(
            "only an input's column can have a `DEFAULT`",
            column.name.span.start,
        )
        .help("write `coalesce(value, default)` in the query")),
        None => Ok(schema),
    }
}

fn columns(create: &CreateTable, at: Location) -> Result<Schema> {
    refuse_clauses(create, at)?;
    limits::check(create.columns.len(), limits::MAX_COLUMNS, "columns", at)?;
    if create.columns.is_empty() {
        return Err(SqlError::new("a table needs at least one column", at)
            .help("write `CREATE TABLE name (column TYPE, ...)`"));
    }
    if let Some((index, name)) =
        first_repeat(create.columns.iter().map(|column| &*column.name.value))
    {
        return Err(SqlError::new(
            format!("the column `{name}` is declared twice"),
            create.columns[index].name.span.start,
        ));
    }
    let columns = create.columns.iter().map(
        |ColumnDef {
             name,
             data_type,
             options,
         }| match options
            .iter()
            .find(|def| !matches!(def.option, ColumnOption::Default(_)))
        {
            Some(option) => Err(SqlError::unsupported(
                format!("{} on a column", quoted(option)),
                name.span.start,
            )),
            None => Ok(Column::new(
                &name.value,
                column_type(data_type, name.span.start)?,
            )),
        },
    );
    Ok(Schema::new(columns.collect::<Result<_>>()?))
}

fn refuse_clauses(create: &CreateTable, at: Location) -> Result<()> {
    if create.query.is_some() {
        return Err(SqlError::unsupported("`CREATE TABLE ... AS`", at)
            .help("write `INSERT INTO name SELECT ...`, or `CREATE VIEW`"));
    }
    if let Some(constraint) = create.constraints.first() {
        return Err(SqlError::unsupported(
            format!("the constraint {}", quoted(constraint)),
            at,
        ));
    }
    refuse(
        &[
            (create.or_replace, "`OR REPLACE`"),
            (create.if_not_exists, "`IF NOT EXISTS`"),
            (create.temporary, "`TEMPORARY`"),
        ],
        at,
    )?;
    // Dozens of other dialects' clauses parse too. Whatever is left shows up in this comparison.
    let rest = CreateTable {
        columns: Vec::new(),
        table_options: ast::CreateTableOptions::None,
        ..create.clone()
    };
    if rest != CreateTableBuilder::new(create.name.clone()).build() {
        return Err(SqlError::unsupported(quoted(rest), at)
            .help("write `CREATE TABLE name (column TYPE, ...) WITH (key = 'value', ...)`"));
    }
    Ok(())
}

fn check_time_options(options: &Options, kind: TableKind) -> Result<()> {
    for key in ["event_time", "max_delay", "idle_timeout"] {
        let Some(value) = options.get(key) else {
            continue;
        };
        if kind == TableKind::Lookup {
            return Err(SqlError::new(
                format!("a lookup table has no `{key}`"),
                start(value),
            ));
        }
        if options.get("event_time").is_none() {
            return Err(
                SqlError::new(format!("`{key}` needs an event time"), start(value))
                    .help("add `event_time = 'column'`"),
            );
        }
    }
    Ok(())
}

fn refuse_wildcard(ColumnDef { name, .. }: &ColumnDef) -> Result<()> {
    let Some((list, rest)) = name.value.split_once("[*]") else {
        return Ok(());
    };
    Err(SqlError::unsupported("`[*]` in a column's name", name.span.start).help(format!(
        "declare `\"{list}\" JSON` and select `\"{list}\"->>'$[*]{rest}'`, or declare a list and `unnest` it"
    )))
}

/// The index of the column that an option's `value` names.
fn named_column(value: &ast::Expr, table: &str, schema: &Schema) -> Result<usize> {
    let name = options::text(value)?;
    let Some(index) = schema
        .columns
        .iter()
        .position(|column| same(&column.name, &name))
    else {
        let error = SqlError::new(
            format!("table `{table}` has no column `{name}`"),
            start(value),
        );
        return Err(error.suggest(
            &name,
            "columns",
            schema.columns.iter().map(|column| &*column.name),
        ));
    };
    Ok(index)
}

fn event_time(value: &ast::Expr, table: &str, schema: &Schema) -> Result<usize> {
    let (index, name) = (named_column(value, table, schema)?, options::text(value)?);
    match schema.columns[index].ty {
        Type::Timestamp => Ok(index),
        ty => Err(
            SqlError::new(format!("the event time `{name}` is {ty}"), start(value))
                .help("declare it as TIMESTAMP"),
        ),
    }
}

fn timezone(value: &ast::Expr) -> Result<Zone> {
    let name = options::text(value)?;
    Zone::named(&name).ok_or_else(|| {
        let help = match nearest(&name, Zone::names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => "use a name from the IANA database, such as `America/New_York`".to_owned(),
        };
        SqlError::new(format!("there is no time zone `{name}`"), start(value)).help(help)
    })
}
