//! The calls on lists and structs whose arguments are more than values: lambdas, names and types.

use fogline_operators::Type;
use fogline_operators::expr::Expr;
use sqlparser::ast::{self, DictionaryField, FunctionArg, FunctionArgExpr, LambdaFunction};
use sqlparser::tokenizer::Location;

use super::call::{call_scalar, plain_arguments};
use super::{Binder, FIRST_OVER};
use crate::error::{At, quoted};
use crate::names::start;
use crate::parse::takes_lambda;
use crate::types::described_by;
use crate::{Result, SqlError};

/// While a lambda's body is bound, its parameters stand as columns from this one on.
const FIRST_PARAMETER: usize = FIRST_OVER / 2;

impl Binder<'_> {
    /// Any call that is no aggregate and has no `OVER`.
    pub(super) fn row_call(
        &mut self,
        name: &str,
        args: &[FunctionArg],
        at: Location,
    ) -> Result<Expr> {
        match name {
            "unnest" => return self.unnest(args, at),
            "struct_pack" => return self.struct_pack(args, at),
            _ => {}
        }
        let args = plain_arguments(args, at)?;
        match (name.trim_end_matches("_strict"), &args[..]) {
            (_, [list, ast::Expr::Lambda(lambda)]) if takes_lambda(name) => {
                let list = self.bind(list)?;
                let lambda = self.lambda(lambda, list.item_type(name).at(at)?, at)?;
                call_scalar(name, &[list, lambda], at)
            }
            ("from_json" | "json_transform", [json, structure]) => {
                let json = self.bind(json)?;
                let ty = described_by(self.bind(structure)?.as_text(), start(structure))?;
                call_scalar(name, &[json, Expr::null().cast(ty).at(at)?], at)
            }
            _ => self.scalar(name, &args, at),
        }
    }

    /// `[item, ...]`.
    pub(super) fn list(&mut self, items: &[ast::Expr], at: Location) -> Result<Expr> {
        call_scalar("list_value", &self.bind_all(items)?, at)
    }

    /// `{name: value, ...}`.
    pub(super) fn structure(&mut self, fields: &[DictionaryField], at: Location) -> Result<Expr> {
        let field = |DictionaryField { key, value }: &DictionaryField| {
            Ok((key.value.clone(), self.bind(value)?))
        };
        Expr::structure(fields.iter().map(field).collect::<Result<_>>()?).at(at)
    }

    fn struct_pack(&mut self, args: &[FunctionArg], at: Location) -> Result<Expr> {
        let fields = args.iter().map(|arg| match arg {
            FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                operator: _,
            } => Ok((name.value.clone(), self.bind(value)?)),
            other => Err(SqlError::new(format!("{} needs a name", quoted(other)), at)
                .help("write `struct_pack(name := value)`")),
        });
        Expr::structure(fields.collect::<Result<_>>()?).at(at)
    }

    fn lambda(&mut self, lambda: &LambdaFunction, item: Type, at: Location) -> Result<Expr> {
        let LambdaFunction {
            params,
            body,
            syntax: _,
        } = lambda;
        if params.len() > 2 || params.iter().any(|own| own.data_type.is_some()) {
            let message = "a lambda takes an item and perhaps its position, without types";
            return Err(SqlError::new(message, at));
        }
        let outer = self.parameters.len();
        let first = FIRST_PARAMETER + 2 * outer;
        let columns = [(first, item), (first + 1, Type::BIGINT)];
        let named = params.iter().zip(columns);
        (self.parameters).extend(
            named.map(|(own, (index, ty))| (own.name.value.clone(), Expr::column(index, ty))),
        );
        let body = self.bind(body)?;
        self.parameters.truncate(outer);

        let aggregated = self.calls.iter().flat_map(|call| &call.args);
        let read = aggregated.chain(self.overs.iter().flat_map(|(call, _)| call.exprs()));
        if (read.flat_map(Expr::columns)).any(|column| (first..FIRST_OVER).contains(&column)) {
            let message = "an aggregate or `OVER` cannot read a lambda's parameter";
            return Err(SqlError::new(message, at).help("use `list_sum` or its like, or `unnest`"));
        }
        Ok(Expr::lambda(first, &body))
    }
}
