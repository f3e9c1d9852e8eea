//! `SELECT`: its clauses in the order in which they apply.

use fogline_operators::expr::Expr;
use sqlparser::ast::{
    self, ExcludeSelectItem, Ident, OrderBy, Select, SelectFlavor, SelectItem,
    SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use sqlparser::tokenizer::Location;

use super::bind::{Binder, fields_of};
use super::error::{At, quoted, refuse};
use super::group::{self, Grouping};
use super::names::{same, simple, start};
use super::order_by::{selected, sort_keys};
use super::planner::Planner;
use super::relation::Relation;
use super::tail::Tail;
use super::window::{group_by_both_bounds, refuse_overlapping_bounds, refuse_ungrouped};
use super::{Result, SqlError, limits};

/// The named columns of a `SELECT`.
pub(super) type Outputs = Vec<(String, Expr)>;

impl Planner {
    pub(super) fn select(
        &mut self,
        select: &Select,
        order: Option<&OrderBy>,
    ) -> Result<(Relation, Tail)> {
        let at = select.select_token.0.span.start;
        refuse_clauses(select, at)?;
        let input = self.from(&select.from, select.selection.as_ref(), at)?;
        let mut binder = Binder::new(&input, &mut self.scope);
        binder.name_windows(&select.named_window)?;
        binder.unnests.first = self.plan.schema(input.op).columns.len();
        binder.unnests.is_open = true;
        let outputs = outputs(&select.projection, &mut binder, at)?;
        binder.unnests.is_open = false;
        let predicate = condition(&select.selection, |written| {
            let bound = binder.per_row(written, "`WHERE`")?;
            refuse_overlapping_bounds(&bound, "`WHERE`", start(written)).map(|()| bound)
        })?;
        let mut keys = group::keys(&select.group_by, &outputs, &mut binder, at)?;
        if self.is_finite {
            group_by_both_bounds(&mut keys, &input);
        }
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
        let order = sort_keys(order, &outputs, &mut binder, at)?;
        let distinct_on = match &select.distinct {
            Some(ast::Distinct::On(keys)) => keys
                .iter()
                .map(|key| selected(key, &outputs, &mut binder))
                .collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        let overs = std::mem::take(&mut binder.overs);
        if qualify.is_some() && overs.is_empty() {
            return Err(SqlError::new("`QUALIFY` needs a function with `OVER`", at)
                .help("use `WHERE` or `HAVING`"));
        }
        let lists = std::mem::take(&mut binder.unnests.lists);
        if !lists.is_empty() && !overs.is_empty() {
            return Err(
                SqlError::unsupported("`unnest` and `OVER` in one `SELECT` list", at)
                    .help("move `unnest` to `FROM`, or either to a subquery"),
            );
        }
        let mut tail = Tail {
            outputs,
            qualify,
            overs,
            distinct_on,
            order,
        };
        let is_distinct = select.distinct == Some(ast::Distinct::Distinct);
        let is_plain = keys.is_empty() && !binder.aggregates && tail.overs.is_empty();
        let grouping = Grouping::bind(keys, having, &mut tail, &binder, at);
        if is_distinct || !is_plain || !lists.is_empty() {
            self.refuse_lookup(&input, at)?;
        }
        let (mut grouping, mut rows) = (grouping?, input);
        if !lists.is_empty() {
            (lists.iter()).try_for_each(|list| refuse_overlapping_bounds(list, "`unnest`", at))?;
            rows.op = self.plan.unnest(rows.op, lists, false);
        }
        rows.op = self
            .plan
            .filter_for(rows.op, predicate, &mut |rewrite| match &mut grouping {
                Some(grouping) => grouping.map(rewrite),
                None => tail
                    .map(|expr| Ok(rewrite(expr)))
                    .expect("rewriting cannot fail"),
            });
        let rows = match grouping {
            Some(grouping) => self.group(grouping, &rows),
            None if rows.fill.is_some() => {
                return Err(SqlError::new("`fill` needs `GROUP BY`", at)
                    .help("group by `window_start` or `window_end` in the same `SELECT`"));
            }
            None if is_distinct && is_plain => rows,
            None => refuse_ungrouped(&rows, at).map(|()| rows)?,
        };
        let rows = tail.plan(&mut self.plan, rows)?;
        match is_distinct {
            true => self.distinct(&rows, tail, at),
            false => Ok((rows, tail)),
        }
    }

    /// A `GROUP BY` of everything that is selected.
    pub(super) fn distinct(
        &mut self,
        rows: &Relation,
        mut tail: Tail,
        at: Location,
    ) -> Result<(Relation, Tail)> {
        let keys = tail.outputs.iter().map(|(_, expr)| expr.clone()).collect();
        let binder = Binder::new(rows, &mut self.scope);
        let grouping = Grouping::bind(keys, None, &mut tail, &binder, at)?.expect("there are keys");
        Ok((self.group(grouping, rows), tail))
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
                let bound = binder.bind(expr)?;
                let fields = binder.unnests.spread(expr, &bound);
                outputs.extend(
                    fields.unwrap_or_else(|| vec![(default_name(expr, binder.input), bound)]),
                );
            }
            SelectItem::ExprWithAlias { expr, alias } => {
                let bound = binder.bind(expr)?;
                if let Some(fields) = binder.unnests.spread(expr, &bound) {
                    outputs.extend(fields);
                } else {
                    binder.aliases.push((alias.value.clone(), bound.clone()));
                    outputs.push((alias.value.clone(), bound));
                }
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

/// A column or a field keeps its name, and anything else is named by its text.
fn default_name(expr: &ast::Expr, input: &Relation) -> String {
    let (table, name) = match expr {
        ast::Expr::Identifier(name) => (None, name),
        ast::Expr::CompoundIdentifier(parts) => match (input.by_path(parts), &parts[..]) {
            (Some(field), _) => return field.name.clone(),
            (None, [table, name]) => (Some(table), name),
            (None, [.., name]) => return name.value.clone(),
            (None, []) => return expr.to_string(),
        },
        other => return other.to_string(),
    };
    let field = input.find(table, name).ok().flatten();
    field.map_or(&name.value, |field| &field.name).clone()
}

fn wildcard(
    table: Option<&Ident>,
    options: &WildcardAdditionalOptions,
    binder: &mut Binder,
) -> Result<Outputs> {
    let at = options.wildcard_token.0.span.start;
    let excluded = match &options.opt_exclude {
        None => &[][..],
        Some(ExcludeSelectItem::Single(name)) => std::slice::from_ref(name),
        Some(ExcludeSelectItem::Multiple(names)) => names,
    };
    let others = WildcardAdditionalOptions {
        opt_exclude: None,
        ..options.clone()
    };
    if others != WildcardAdditionalOptions::default() {
        return Err(
            SqlError::unsupported(quoted(format_args!("*{others}")), at).help("list the columns")
        );
    }
    let input = binder.input;
    let column = table.and_then(|name| input.find(None, name).ok()?);
    if let Some(column) = column.filter(|_| excluded.is_empty() && input.fields_of(table).is_err())
        && let Some(fields) = fields_of(&binder.read(column, at)?, 1)
    {
        return Ok(fields);
    }
    let mut fields = input.fields_of(table)?;
    for name in excluded {
        let (name, before) = (simple(name)?, fields.len());
        fields.retain(|field| !same(&field.name, &name.value));
        if fields.len() == before {
            return Err(binder.input.no_column(name));
        }
    }
    fields
        .into_iter()
        .map(|field| Ok((field.name.clone(), binder.read(field, at)?)))
        .collect()
}

fn refuse_clauses(select: &Select, at: Location) -> Result<()> {
    let Select {
        select_token: _,
        optimizer_hints,
        distinct: _,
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
        named_window: _,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    let clauses = [
        (!optimizer_hints.is_empty(), "an optimizer hint"),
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
        (value_table_mode.is_some(), "`SELECT AS`"),
        (
            *flavor == SelectFlavor::FromFirstNoSelect,
            "`FROM` without `SELECT`",
        ),
    ];
    refuse(&clauses, at)
}
