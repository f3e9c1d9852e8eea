//! Takes a job's statements in order and keeps the names that they declare.

use sqlparser::ast::{CreateTable, CreateTableOptions, CreateView, Ident, Statement, TableObject};
use sqlparser::tokenizer::Location;

use super::bind::Scope;
use super::error::{quoted, refuse};
use super::functions::{self, Macros};
use super::names::{same, simple};
use super::relation::Relation;
use super::{Result, SqlError, create_table, limits, target};
use fogline_plan::graph::options::{AT, Tier};
use fogline_plan::graph::{Job, Plan, Query, Table, TargetRules};

pub(super) enum Declared {
    /// With its index in `Planner::tables`.
    Input(usize),
    View(Relation),
    Target(Query),
}

#[derive(Default)]
pub(super) struct Planner {
    pub plan: Plan,
    pub tables: Vec<Table>,
    pub queries: Vec<Query>,
    pub declared: Vec<(String, Declared)>,
    /// The `WITH` queries in scope, the innermost last.
    pub local_views: Vec<(String, Relation)>,
    pub scope: Scope,
    /// Whether every input ends, as for an ad hoc query.
    pub is_finite: bool,
}

/// With a `tier` it plans only the queries that run there, and tells whether there are others.
pub(super) fn plan(
    text: &str,
    statements: &[(Location, Statement)],
    connectors: Option<&[TargetRules]>,
    tier: Option<Tier>,
) -> Result<(Job, bool)> {
    plan_from(Planner::default(), text, statements, connectors, tier)
}

/// For statements that end with a `SELECT`, and can read `tables` without declaring them.
pub(super) fn plan_finite(
    text: &str,
    statements: &[(Location, Statement)],
    tables: &[Table],
) -> Result<Job> {
    let names = tables.iter().enumerate();
    let planner = Planner {
        tables: tables.to_vec(),
        declared: (names.map(|(index, own)| (own.name.clone(), Declared::Input(index)))).collect(),
        is_finite: true,
        ..Planner::default()
    };
    plan_from(planner, text, statements, None, None).map(|(job, _)| job)
}

fn plan_from(
    mut planner: Planner,
    text: &str,
    statements: &[(Location, Statement)],
    connectors: Option<&[TargetRules]>,
    tier: Option<Tier>,
) -> Result<(Job, bool)> {
    let (macros, functions) = functions::declare(statements)?;
    limits::with_deeper_stack(&[text], macros.levels(), || {
        planner.scope.functions = functions;
        plan_with(planner, macros, text, statements, connectors, tier)
    })
}

fn plan_with(
    mut planner: Planner,
    mut macros: Macros,
    text: &str,
    statements: &[(Location, Statement)],
    connectors: Option<&[TargetRules]>,
    tier: Option<Tier>,
) -> Result<(Job, bool)> {
    let targets: Vec<_> = statements
        .iter()
        .filter_map(|(_, statement)| insert_target(statement))
        .collect();
    let mut has_others = false;
    for &(at, ref statement) in statements {
        if functions::declared_name(statement).is_some() {
            continue;
        }
        match &*macros.expand(statement)? {
            Statement::CreateTable(create) => {
                planner.create_table(create, &targets, connectors, at)?
            }
            Statement::CreateView(create) => planner.create_view(create, at)?,
            Statement::Insert(_) if tier.is_some_and(|tier| tier != planner.tier_of(statement)) => {
                has_others = true
            }
            Statement::Insert(insert) => planner.insert(insert, at)?,
            Statement::Query(query) if planner.is_finite => planner.answer(query, at)?,
            other => return Err(refuse_statement(other, at)),
        }
        limits::check(
            planner.plan.operators() + planner.declared.len(),
            limits::MAX_OPERATORS,
            "tables, views and operators in one job",
            at,
        )?;
    }
    let end = statements.last().map_or(Location::new(1, 1), |&(at, _)| at);
    Job::new(
        text.to_owned(),
        planner.tables,
        planner.queries,
        &planner.plan,
    )
    .map(|job| (job, has_others))
    .map_err(|error| SqlError::new(error.to_string(), end))
}

pub(super) fn refuse_statement(statement: &Statement, at: Location) -> SqlError {
    match statement {
        Statement::Query(_) => SqlError::new("this query's results have nowhere to go", at)
            .help("put `INSERT INTO name` in front of it"),
        other => SqlError::unsupported(format!("the statement {}", quoted(other)), at)
            .help("a job consists of `CREATE TABLE`, `CREATE VIEW` and `INSERT INTO`"),
    }
}

pub(super) fn insert_target(statement: &Statement) -> Option<&Ident> {
    let Statement::Insert(insert) = statement else {
        return None;
    };
    let TableObject::TableName(name) = &insert.table else {
        return None;
    };
    simple(name).ok()
}

impl Planner {
    pub(super) fn lookup(&self, name: &Ident) -> Option<&Declared> {
        self.declared
            .iter()
            .find(|(known, _)| same(known, &name.value))
            .map(|(_, declared)| declared)
    }

    fn tier_of(&self, insert: &Statement) -> Tier {
        match insert_target(insert).and_then(|name| self.lookup(name)) {
            Some(Declared::Target(query)) => AT.read(&query.options).unwrap_or_default(),
            _ => Tier::Cloud,
        }
    }

    pub(super) fn check_copies(&self, rows: &Relation, at: Location) -> Result<()> {
        limits::check(
            self.plan.paths(rows.op),
            limits::MAX_PATHS,
            "uses of streams in one query, with views written out",
            at,
        )
    }

    fn declare(&mut self, name: &Ident, declared: Declared) -> Result<()> {
        if self.lookup(name).is_some()
            || self
                .queries
                .iter()
                .any(|query| same(&query.name, &name.value))
        {
            return Err(SqlError::new(
                format!("the name `{}` is already in use", name.value),
                name.span.start,
            ));
        }
        self.declared.push((name.value.clone(), declared));
        Ok(())
    }

    /// A table is an input unless it is one of the job's `targets`.
    fn create_table(
        &mut self,
        create: &CreateTable,
        targets: &[&Ident],
        connectors: Option<&[TargetRules]>,
        at: Location,
    ) -> Result<()> {
        let name = simple(&create.name)?;
        if let Some(target) = targets
            .iter()
            .find(|target| same(&target.value, &name.value))
        {
            if create_table::input(create, at)
                .is_ok_and(|table| table.event_time.is_some() || table.preset.is_some())
            {
                return Err(SqlError::new(
                    format!("cannot insert into the input `{}`", name.value),
                    target.span.start,
                )
                .help("give the results a name of their own"));
            }
            return self.declare(
                name,
                Declared::Target(target::declare(create, connectors, at)?),
            );
        }
        let table = create_table::input(create, at)?;
        self.declare(name, Declared::Input(self.tables.len()))?;
        if let Some(other) = self.tables.iter().find(|other| other.key == table.key) {
            return Err(SqlError::new(
                format!("`{}` and `{}` hash to the same key", other.name, table.name),
                at,
            )
            .help("rename one of them"));
        }
        self.tables.push(table);
        Ok(())
    }

    fn create_view(&mut self, create: &CreateView, at: Location) -> Result<()> {
        let CreateView {
            or_alter,
            or_replace,
            materialized,
            secure,
            name,
            name_before_not_exists: _,
            columns,
            query,
            options,
            cluster_by,
            comment,
            with_no_schema_binding,
            if_not_exists,
            temporary,
            copy_grants,
            to,
            params,
        } = create;
        let clauses = [
            (*or_alter, "`OR ALTER`"),
            (*or_replace, "`OR REPLACE`"),
            (*materialized, "`MATERIALIZED`"),
            (*secure, "`SECURE`"),
            (!columns.is_empty(), "a column list on a view"),
            (*options != CreateTableOptions::None, "an option on a view"),
            (!cluster_by.is_empty(), "`CLUSTER BY`"),
            (comment.is_some(), "`COMMENT`"),
            (*with_no_schema_binding, "`WITH NO SCHEMA BINDING`"),
            (*if_not_exists, "`IF NOT EXISTS`"),
            (*temporary, "`TEMPORARY`"),
            (*copy_grants, "`COPY GRANTS`"),
            (to.is_some(), "`TO`"),
            (params.is_some(), "`ALGORITHM`, `DEFINER` or `SQL SECURITY`"),
        ];
        refuse(&clauses, at)?;
        let rows = self.view(query, at)?;
        self.declare(simple(name)?, Declared::View(rows))
    }
}
