//! `AT TIME ZONE`. Its direction goes by whether DuckDB would call the operand a `TIMESTAMPTZ`, which
//! is no type here and so is told from how the operand was made.

use fogline_operators::expr::Expr;
use sqlparser::ast::{self, FunctionArguments};
use sqlparser::tokenizer::Location;

use crate::Result;
use crate::bind::{Binder, plain_arguments};
use crate::error::At;
use crate::interval::constant_text;

impl Binder<'_> {
    pub(in crate::bind) fn at_time_zone(
        &mut self,
        time: &ast::Expr,
        zone: &ast::Expr,
        at: Location,
    ) -> Result<Expr> {
        // First, because it bounds the depth.
        let bound = self.bind(time)?;
        let is_instant = self.is_instant(time, at)?;
        bound.at_time_zone(&self.bind(zone)?, is_instant).at(at)
    }

    /// Goes by the syntax, as a bound expression has lost its casts, and its constants their origin.
    fn is_instant(&mut self, written: &ast::Expr, at: Location) -> Result<bool> {
        use ast::Expr as E;
        let sources = match written {
            E::Identifier(_) | E::CompoundIdentifier(_) => {
                return Ok(self.input.is_instant(&self.bind(written)?));
            }
            E::AtTimeZone { timestamp, .. } => return Ok(!self.is_instant(timestamp, at)?),
            E::Nested(inner) => vec![&**inner],
            E::BinaryOp { left, right, .. } => vec![&**left, &**right],
            E::Case {
                conditions,
                else_result,
                ..
            } => conditions
                .iter()
                .map(|when| &when.result)
                .chain(else_result.as_deref())
                .collect(),
            E::Function(ast::Function {
                name,
                args: FunctionArguments::List(list),
                ..
            }) => {
                let args = plain_arguments(&list.args, at).unwrap_or_default();
                match (&*name.to_string().to_ascii_lowercase(), &args[..]) {
                    ("to_timestamp", _) => return Ok(true),
                    ("timezone", [_, time]) => return Ok(!self.is_instant(time, at)?),
                    ("strptime" | "try_strptime", [_, format]) => {
                        return Ok(
                            constant_text(format).is_some_and(|format| format.contains("%z"))
                        );
                    }
                    (
                        "coalesce" | "ifnull" | "least" | "greatest" | "if" | "date_trunc"
                        | "datetrunc" | "time_bucket",
                        _,
                    ) => args,
                    (
                        "date_add" | "nullif" | "try" | "min" | "max" | "arg_min" | "arg_max"
                        | "first" | "last" | "any_value" | "lag" | "lead" | "first_value"
                        | "last_value",
                        [first, ..],
                    ) => vec![*first],
                    _ => Vec::new(),
                }
            }
            _ => Vec::new(),
        };
        for source in sources {
            if self.is_instant(source, at)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
