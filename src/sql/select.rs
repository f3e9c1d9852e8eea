//! `SELECT`: its clauses in the order in which they apply.

use fogline_operators::expr::Expr;
use sqlparser::ast::{
    self, Ident, Select, SelectFlavor, SelectItem, SelectItemQualifiedWildcardKind,
    WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::bind::Binder;
use super::error::{At, quoted, refuse};
use super::group::{self, Grouping};
use super::names::{simple, start};
use super::planner::Planner;
use super::relation::Relation;
use super::tail::Tail;
use super::window::{refuse_overlapping_bounds, refuse_ungrouped};
use super::{Result, SqlError, limits};

/// The named columns of a `SELECT`.
pub(super) type Outputs = Vec<(String, Expr)>;

impl Planner {
    pub(super) fn select(&mut self, select: &Select) -> Result<(Relation, Outputs)> {
        let at = select.select_token.0.span.start;
        refuse_clauses(select, at)?;
        let input = self.from(&select.from, at)?;
        let mut binder = Binder::new(&input, &mut self.terms);
        let outputs = outputs(&select.projection, &mut binder, at)?;
        let predicate = condition(&select.selection, |written| {
            let bound = binder.per_row(written, "`WHERE`")?;
            refuse_overlapping_bounds(&bound, "`WHERE`", start(written)).map(|()| bound)
        })?;
        let keys = group::keys(&select.group_by, &outputs, &mut binder, at)?;
        let having = condition(&select.having, |written| {
            let bound = binder.per_group(written, &keys)?;
            binder
                .refuse_over(&bound, "`HAVING`", start(written))
                .map(|()| bound)
        })?;
        let qualify = condition(&select.qualify, |written| match &keys[..] {
            [] => binder.bind(written),
            keys => binder.per_group(written, keys),
        })?;
        let overs = std::mem::take(&mut binder.overs);
        if qualify.is_some() && overs.is_empty() {
            return Err(SqlError::new("`QUALIFY` needs a function with `OVER`", at)
                .help("use `WHERE` or `HAVING`"));
        }
        let mut tail = Tail {
            outputs,
            qualify,
            overs,
        };
        let grouping = Grouping::bind(keys, having, &mut tail, &binder, at)?;
        let rows = input.filter(&mut self.plan, predicate);
        let rows = match grouping {
            Some(grouping) => grouping.plan(&mut self.plan, &rows),
            None => refuse_ungrouped(&rows, at).map(|()| rows)?,
        };
        tail.plan(&mut self.plan, rows)
    }
}

fn condition(
    clause: &Option<ast::Expr>,
    bind: impl FnOnce(&ast::Expr) -> Result<Expr>,
) -> Result<Option<Expr>> {
    clause
        .as_ref()
        .map(|written| bind(written)?.condition().at(start(written)))
        .transpose()
}

fn outputs(items: &[SelectItem], binder: &mut Binder, at: Location) -> Result<Outputs> {
    let mut outputs = Vec::new();
    for item in items {
        match item {
            SelectItem::UnnamedExpr(expr) => {
                outputs.push((default_name(expr, binder.input)?, binder.bind(expr)?))
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                let bound = binder.bind(expr)?;
                binder.aliases.push((alias.value.clone(), bound.clone()));
                outputs.push((alias.value.clone(), bound));
            }
            SelectItem::Wildcard(options) => outputs.extend(wildcard(None, options, binder)?),
            SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(table),
                options,
            ) => {
                outputs.extend(wildcard(Some(simple(table)?), options, binder)?);
            }
            other => return Err(SqlError::unsupported(quoted(other), at)),
        }
        limits::check(outputs.len(), limits::MAX_COLUMNS, "columns", at)?;
    }
    if outputs.is_empty() {
        return Err(SqlError::new("`SELECT` needs at least one column", at));
    }
    Ok(outputs)
}

/// A column keeps its declared name, and anything else is named by its text.
fn default_name(expr: &ast::Expr, input: &Relation) -> Result<String> {
    let (table, name) = match expr {
        ast::Expr::Identifier(name) => (None, name),
        ast::Expr::CompoundIdentifier(parts) if parts.len() == 2 => (Some(&parts[0]), &parts[1]),
        other => return Ok(other.to_string()),
    };
    Ok(input
        .find(table, name)?
        .map_or(&name.value, |field| &field.name)
        .clone())
}

fn wildcard(
    table: Option<&Ident>,
    options: &WildcardAdditionalOptions,
    binder: &mut Binder,
) -> Result<Outputs> {
    let at = options.wildcard_token.0.span.start;
    if *options != WildcardAdditionalOptions::default() {
        return Err(
            SqlError::unsupported(quoted(format_args!("*{options}")), at).help("list the columns"),
        );
    }
    let fields = binder.input.fields_of(table)?.into_iter();
    fields
        .map(|field| Ok((field.name.clone(), binder.read(field, at)?)))
        .collect()
}

fn refuse_clauses(select: &Select, at: Location) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints,
        distinct,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection: _,
        exclude,
        into,
        from: _,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    let clauses = [
        (!optimizer_hints.is_empty(), "an optimizer hint"),
        (
            !matches!(distinct, None | Some(ast::Distinct::All)),
            "`SELECT DISTINCT`",
        ),
        (select_modifiers.is_some(), "a modifier after `SELECT`"),
        (top.is_some(), "`TOP`"),
        (exclude.is_some(), "`EXCLUDE`"),
        (into.is_some(), "`SELECT INTO`"),
        (!lateral_views.is_empty(), "`LATERAL VIEW`"),
        (prewhere.is_some(), "`PREWHERE`"),
        (!connect_by.is_empty(), "`CONNECT BY`"),
        (!cluster_by.is_empty(), "`CLUSTER BY`"),
        (!distribute_by.is_empty(), "`DISTRIBUTE BY`"),
        (!sort_by.is_empty(), "`SORT BY`"),
        (!named_window.is_empty(), "`WINDOW`"),
        (value_table_mode.is_some(), "`SELECT AS`"),
        (
            *flavor == SelectFlavor::FromFirstNoSelect,
            "`FROM` without `SELECT`",
        ),
    ];
    refuse(&clauses, at)
}
