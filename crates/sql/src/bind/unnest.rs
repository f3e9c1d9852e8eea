//! `unnest` among the selected columns.

use fogline_operators::expr::Expr;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::{call_scalar, check_arity, plain_arguments};
use crate::error::At;
use crate::names::same;
use crate::select::Outputs;
use crate::{Result, SqlError};

/// The lists that one `SELECT` unnests side by side.
#[derive(Default)]
pub(crate) struct Unnests {
    pub lists: Vec<Expr>,
    /// The column that will hold the first one's items.
    pub first: usize,
    /// Whether more may be added, as they may until the selected columns end.
    pub is_open: bool,
    /// How many levels of structs the last call spreads into columns.
    levels: usize,
}

impl Unnests {
    /// The columns for a selected expression that is `bound`, if it unnests a struct.
    pub(crate) fn spread(&self, written: &ast::Expr, bound: &Expr) -> Option<Outputs> {
        let ast::Expr::Function(call) = written else {
            return None;
        };
        fields_of(bound, self.levels).filter(|_| same(&call.name.to_string(), "unnest"))
    }
}

/// A struct's fields, and those of the structs among them, so many `levels` down.
pub(crate) fn fields_of(value: &Expr, levels: usize) -> Option<Outputs> {
    let mut outputs = Vec::new();
    for field in value.ty().fields().filter(|_| levels > 0)? {
        let value = value.clone().field(&field.name).ok()?;
        let inner = fields_of(&value, levels - 1);
        outputs.extend(inner.unwrap_or_else(|| vec![(field.name.clone(), value)]));
    }
    Some(outputs)
}

impl Binder<'_> {
    pub(super) fn unnest(&mut self, args: &[FunctionArg], at: Location) -> Result<Expr> {
        let (args, is_recursive) = match args {
            [
                args @ ..,
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(ast::Expr::Value(choice)),
                    operator: _,
                },
            ] if same(&name.value, "recursive")
                && matches!(choice.value, ast::Value::Boolean(_)) =>
            {
                (args, choice.value == ast::Value::Boolean(true))
            }
            args => (args, false),
        };
        let args = plain_arguments(args, at)?;
        check_arity("unnest", &(1..=1), args.len(), at)?;
        let mut list = self.bind(args[0])?;
        let is_struct = list.ty().fields().is_some();
        self.unnests.levels = if is_recursive {
            usize::MAX
        } else {
            is_struct.into()
        };
        if is_struct {
            return Ok(list);
        }
        while is_recursive && list.item_type("unnest").at(at)?.item().is_some() {
            list = call_scalar("flatten", &[list], at)?;
        }
        let item = list.item_type("unnest").at(at)?;
        let Unnests {
            lists,
            first,
            is_open,
            ..
        } = &mut self.unnests;
        let index = lists.iter().position(|known| *known == list);
        if index.is_none() {
            if !*is_open {
                return Err(SqlError::new("`unnest` belongs in `SELECT` or `FROM`", at)
                    .help("write `FROM table, unnest(list) AS u(item)`"));
            }
            if list.columns().iter().any(|column| column >= first) {
                let what = "`unnest` of an aggregate, of `OVER` or of another list's item";
                return Err(SqlError::unsupported(what, at).help("compute the list in a subquery"));
            }
            lists.push(list);
        }
        Ok(Expr::column(
            *first + index.unwrap_or(lists.len() - 1),
            item,
        ))
    }
}
