//! `unnest` and `json_each` in `FROM`, which read the tables before them.

use fogline_operators::Type;
use fogline_operators::expr::Expr;
use sqlparser::ast::{
    self, FunctionArg, JoinConstraint, TableAlias, TableFactor, TableFunctionArgs,
};
use sqlparser::tokenizer::Location;

use super::Written;
use crate::bind::{Binder, call_scalar, plain_arguments};
use crate::error::{At, refuse};
use crate::names::{same, simple, start};
use crate::planner::Planner;
use crate::relation::{Field, Relation};
use crate::window::refuse_overlapping_bounds;
use crate::{Result, SqlError, limits};

pub(crate) struct Lateral<'a> {
    name: &'static str,
    args: &'a [FunctionArg],
    with_ordinality: bool,
    alias: Option<&'a TableAlias>,
    at: Location,
}

impl<'a> Lateral<'a> {
    /// `None` for any other table, and for one with clauses that all tables refuse.
    pub(crate) fn of(factor: &'a TableFactor) -> Option<Self> {
        let (name, args, with_ordinality, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args:
                    Some(TableFunctionArgs {
                        args,
                        settings: None,
                    }),
                with_hints,
                version: None,
                with_ordinality,
                partitions,
                json_path: None,
                sample: None,
                index_directives,
                inheritance: None,
            } if with_hints.is_empty() && partitions.is_empty() && index_directives.is_empty() => {
                (name, args, with_ordinality, alias)
            }
            TableFactor::Function {
                lateral: _,
                name,
                args,
                with_ordinality,
                alias,
            } => (name, args, with_ordinality, alias),
            _ => return None,
        };
        let name = simple(name).ok()?;
        Some(Lateral {
            name: ["unnest", "json_each"]
                .into_iter()
                .find(|own| same(own, &name.value))?,
            args,
            with_ordinality: *with_ordinality,
            alias: alias.as_ref(),
            at: name.span.start,
        })
    }

    pub(crate) fn lacks_table(&self) -> SqlError {
        SqlError::new(format!("`{}` needs a table before it", self.name), self.at)
            .help(format!("write `FROM table, {}(column)`", self.name))
    }

    fn list(&self, binder: &mut Binder) -> Result<Expr> {
        let (name, at) = (self.name, self.at);
        let args = plain_arguments(self.args, at)?.into_iter();
        let args = args.map(|arg| binder.per_row(arg, "`FROM`"));
        let list = match (name, &args.collect::<Result<Vec<_>>>()?[..]) {
            ("unnest", [list]) => list.clone(),
            ("json_each", [json, path @ ..]) if path.len() < 2 => {
                json.json_entries(path.first()).at(at)?
            }
            ("unnest", _) => return Err(SqlError::new("`unnest` in `FROM` takes one list", at)),
            _ => {
                return Err(SqlError::new(
                    "`json_each` takes JSON and perhaps a path",
                    at,
                ));
            }
        };
        refuse_overlapping_bounds(&list, "`FROM`", at).map(|()| list)
    }

    /// `first` is the column of the items.
    fn fields(&self, first: usize, item: Type) -> Result<Vec<Field>> {
        let (at, item) = (self.at, Expr::column(first, item));
        let table = self.alias.map_or(self.name, |alias| &alias.name.value);
        let names = self.alias.map_or(&[][..], |alias| &alias.columns);
        let mut columns = vec![(table, item.clone())];
        if self.name == "json_each" {
            let value = item
                .clone()
                .field("value")
                .and_then(|text| text.cast(Type::Json))
                .at(at)?;
            let ty = call_scalar("json_type", std::slice::from_ref(&value), at)?;
            columns = vec![
                ("key", item.field("key").at(at)?),
                ("value", value),
                ("type", ty),
            ];
        }
        let position = ("ordinality", Expr::column(first + 1, Type::BIGINT));
        columns.extend(self.with_ordinality.then_some(position));
        let clauses = [
            (self.alias.is_some_and(|alias| alias.at.is_some()), "`AT`"),
            (
                names.iter().any(|name| name.data_type.is_some()),
                "a type in an alias",
            ),
            (
                names.len() > columns.len(),
                "an alias with more names than columns",
            ),
        ];
        refuse(&clauses, at)?;
        let fields = columns.into_iter().enumerate().map(|(index, (own, expr))| {
            Field::new(
                table,
                names.get(index).map_or(own, |given| &given.name.value),
                expr,
            )
        });
        Ok(fields.collect())
    }
}

impl Planner {
    pub(crate) fn lateral(
        &mut self,
        mut rows: Relation,
        lateral: &Lateral,
        keeps_empty: bool,
    ) -> Result<Relation> {
        let at = lateral.at;
        self.refuse_lookup(&rows, at)?;
        let list = lateral.list(&mut Binder::new(&rows, &mut self.scope))?;
        let width = self.plan.schema(rows.op).columns.len();
        (rows.fields).extend(lateral.fields(width, list.item_type(lateral.name).at(at)?)?);
        limits::check(rows.fields.len(), limits::MAX_COLUMNS, "columns", at)?;
        rows.op = self.plan.unnest(rows.op, vec![list], keeps_empty);
        Ok(rows)
    }

    pub(super) fn lateral_join(
        &mut self,
        left: Relation,
        lateral: &Lateral,
        written: Written,
    ) -> Result<Relation> {
        let always = |on: &ast::Expr| same(&on.to_string(), "true");
        let on = match (written.constraint, written.keeps) {
            (Some(JoinConstraint::On(on)), (keeps_empty, false))
                if !written.is_asof && (!keeps_empty || always(on)) =>
            {
                on
            }
            _ => {
                let name = lateral.name;
                return Err(
                    SqlError::unsupported(format!("this join with `{name}`"), lateral.at).help(
                        format!(
                            "write `LEFT JOIN {name}(...) ON true`, or an inner join with `ON`"
                        ),
                    ),
                );
            }
        };
        let mut rows = self.lateral(left, lateral, written.keeps.0)?;
        if always(on) {
            return Ok(rows);
        }
        let condition = Binder::new(&rows, &mut self.scope).per_row(on, "`ON`")?;
        refuse_overlapping_bounds(&condition, "`ON`", start(on))?;
        let condition = condition.condition().at(start(on))?;
        rows.op = self.plan.filter_for(rows.op, Some(condition), &mut |_| {});
        Ok(rows)
    }
}
