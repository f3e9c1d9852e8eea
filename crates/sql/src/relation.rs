//! Rows as a query sees them: an operator, and names for what can be read from its output.

use fogline_operators::expr::Expr;
use fogline_operators::{Clock, Timed, Type};
use sqlparser::ast::Ident;

use super::names::same;
use super::select::Outputs;
use super::{Result, SqlError};
use fogline_plan::graph::{OpId, Plan};

#[derive(Clone, Debug)]
pub(super) struct Field {
    /// The table, view or alias that may qualify the name.
    pub table: String,
    pub name: String,
    /// A column of the operator, or a window bound on one. Renaming, reordering and windowing thus
    /// cost no operator.
    pub expr: Expr,
    /// Whether only a qualified name finds it, as for one side of `USING`.
    pub needs_table: bool,
    /// Whether DuckDB would call it a `TIMESTAMPTZ`.
    pub is_instant: bool,
}

impl Field {
    pub(super) fn new(table: &str, name: &str, expr: Expr) -> Field {
        Field {
            table: table.to_owned(),
            name: name.to_owned(),
            expr,
            needs_table: false,
            is_instant: false,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Relation {
    pub op: OpId,
    pub fields: Vec<Field>,
    /// The operator's columns that the watermark speaks of.
    pub clocks: Vec<(usize, Clock)>,
    /// The `fill` of its window, until that is grouped.
    pub fill: Option<i64>,
}

impl Relation {
    pub(super) fn new(op: OpId, fields: Vec<Field>, clocks: Vec<(usize, Clock)>) -> Relation {
        Relation {
            op,
            fields,
            clocks,
            fill: None,
        }
    }

    /// For rows that now wait for the end of input. Their times still put them in order.
    pub(super) fn stop_clocks(&mut self) {
        (self.clocks.iter_mut()).for_each(|(_, clock)| *clock = clock.clone().at_end());
    }

    pub(super) fn is_instant(&self, expr: &Expr) -> bool {
        expr.is_instant(&|part| {
            self.fields
                .iter()
                .any(|field| field.is_instant && field.expr == *part)
        })
    }

    /// The same rows under another table name.
    pub(super) fn named(mut self, table: &str) -> Relation {
        self.fields
            .iter_mut()
            .for_each(|field| table.clone_into(&mut field.table));
        self
    }

    pub(super) fn filter(self, plan: &mut Plan, predicate: Option<Expr>) -> Relation {
        match predicate {
            Some(predicate) => Relation {
                op: plan.filter(self.op, predicate),
                ..self
            },
            None => self,
        }
    }

    /// Rows of `outputs`, which are expressions on this relation's operator.
    pub(super) fn project(&self, plan: &mut Plan, outputs: Vec<(String, Expr)>) -> Relation {
        let field = |name: String, expr| Field {
            is_instant: self.is_instant(&expr),
            ..Field::new("", &name, expr)
        };
        if outputs
            .iter()
            .all(|(_, expr)| stored(expr).as_column().is_some())
        {
            let fields = outputs
                .into_iter()
                .map(|(name, expr)| field(name, expr))
                .collect();
            return Relation::new(self.op, fields, self.clocks.clone());
        }
        let (mut columns, mut fields) = (Vec::<(String, Expr)>::new(), Vec::new());
        for (name, expr) in outputs {
            let value = stored(&expr);
            let index = columns
                .iter()
                .position(|(_, known)| known == value)
                .unwrap_or_else(|| {
                    let own_name = value
                        .as_column()
                        .map(|index| &plan.schema(self.op).columns[index].name);
                    columns.push((own_name.unwrap_or(&name).clone(), value.clone()));
                    columns.len() - 1
                });
            let column = Expr::column(index, value.ty());
            fields.push(Field {
                expr: expr.rewrite(&mut |part| (part == value).then(|| column.clone())),
                ..field(name, expr.clone())
            });
        }
        Relation {
            fields,
            ..self.materialize(plan, columns)
        }
    }

    /// An operator with exactly `outputs` as its columns, and a field for each.
    pub(super) fn materialize(&self, plan: &mut Plan, outputs: Outputs) -> Relation {
        let columns = || outputs.iter().enumerate();
        let fields = columns().map(|(index, (name, expr))| Field {
            is_instant: self.is_instant(expr),
            ..Field::new("", name, Expr::column(index, expr.ty()))
        });
        let clocks = columns().filter_map(|(index, (_, expr))| Some((index, self.clock_of(expr)?)));
        let (fields, clocks) = (fields.collect(), clocks.collect());
        Relation::new(plan.project(self.op, outputs), fields, clocks)
    }

    /// The same fields, each of them one column, in order.
    pub(super) fn with_plain_fields(self, plan: &mut Plan) -> Relation {
        let plain = self.materialize(plan, self.outputs());
        let fields = self.fields.into_iter().zip(plain.fields);
        let fields = fields.map(|(field, Field { expr, .. })| Field { expr, ..field });
        Relation {
            fields: fields.collect(),
            ..plain
        }
    }

    pub(super) fn outputs(&self) -> Outputs {
        self.fields
            .iter()
            .map(|field| (field.name.clone(), field.expr.clone()))
            .collect()
    }

    /// `None` unless `expr` is the event time or a bound of windows on it.
    pub(super) fn clock_of(&self, expr: &Expr) -> Option<Clock> {
        if let Some((bound, window, time)) = expr.as_window_bound() {
            return self.clock_of(time)?.bound(window, bound);
        }
        let column = expr.as_column()?;
        self.clocks
            .iter()
            .find(|(known, _)| *known == column)
            .map(|(_, clock)| clock.clone())
    }

    /// The time that puts these rows in order: the event time, or else a bound of their windows.
    pub(super) fn time_order(&self) -> Option<Expr> {
        let (column, _) = self.clocks.iter().min_by_key(|(_, clock)| clock.depth())?;
        Some(Expr::column(*column, Type::Timestamp))
    }

    /// These rows as the input of an operator that holds them by `expr`, if that is a column
    /// that a watermark can pass.
    pub(super) fn timed(&self, plan: &Plan, expr: &Expr) -> Option<Timed> {
        Some(Timed {
            column: Some(expr.as_column()?),
            clock: self.clock_of(expr).filter(|clock| !clock.is_at_end())?,
            types: plan.schema(self.op).types(),
        })
    }

    /// The fields of `table`, or all of them.
    pub(super) fn fields_of(&self, table: Option<&Ident>) -> Result<Vec<&Field>> {
        let fields: Vec<_> = self
            .fields
            .iter()
            .filter(|field| {
                table.map_or(!field.needs_table, |table| same(&field.table, &table.value))
            })
            .collect();
        match table {
            Some(table) if fields.is_empty() => {
                let error = SqlError::new(
                    format!("`FROM` has no table `{}`", table.value),
                    table.span.start,
                );
                Err(error.suggest(&table.value, "tables", self.tables()))
            }
            _ => Ok(fields),
        }
    }

    /// The one field that `name` means, if any.
    pub(super) fn find(&self, table: Option<&Ident>, name: &Ident) -> Result<Option<&Field>> {
        let mut found = self
            .fields_of(table)?
            .into_iter()
            .filter(|field| same(&field.name, &name.value));
        match (found.next(), found.next()) {
            (Some(_), Some(_)) => Err(SqlError::new(
                format!("more than one column is named `{}`", name.value),
                name.span.start,
            )
            .help("give them different names with `AS`")),
            (field, _) => Ok(field),
        }
    }

    /// The one field that is named like `gps.lat`, unless the first part names a table.
    pub(super) fn by_path(&self, parts: &[Ident]) -> Option<&Field> {
        let words: Vec<_> = parts.iter().map(|part| &*part.value).collect();
        let is_qualified = self.fields_of(parts.first()).is_ok();
        let found = self.find(None, &Ident::new(words.join("."))).ok()?;
        found.filter(|_| !is_qualified)
    }

    /// The error for a `name` that [`find`](Self::find) did not find.
    pub(super) fn no_column(&self, name: &Ident) -> SqlError {
        let owner = match self.tables()[..] {
            [table] => format!("table `{table}`"),
            _ => "`FROM`".to_owned(),
        };
        SqlError::new(
            format!("{owner} has no column `{}`", name.value),
            name.span.start,
        )
        .suggest(
            &name.value,
            "columns",
            self.fields.iter().map(|field| &*field.name),
        )
    }

    fn tables(&self) -> Vec<&str> {
        let mut tables: Vec<_> = self
            .fields
            .iter()
            .map(|field| &*field.table)
            .filter(|table| !table.is_empty())
            .collect();
        tables.dedup();
        tables
    }
}

/// What a projection must hold for `expr`. A window bound stays an expression on its time, so
/// that a later `GROUP BY` still knows it for one.
fn stored(expr: &Expr) -> &Expr {
    expr.as_window_bound().map_or(expr, |(_, _, time)| time)
}
