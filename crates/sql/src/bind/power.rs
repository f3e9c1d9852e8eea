//! `^` and the other operators that stand for a function.

use fogline_operators::expr::Expr;
use sqlparser::ast::{self, BinaryOperator as B};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::call_scalar;
use crate::error::At;
use crate::{Result, SqlError};

impl Binder<'_> {
    /// Any other operator is refused.
    pub(super) fn operator_call(
        &mut self,
        op: &B,
        operands: [&ast::Expr; 2],
        at: Location,
    ) -> Result<Expr> {
        let sign = op.to_string();
        let (negated, plain) = match sign.strip_prefix('!').or(sign.strip_prefix("NOT ")) {
            Some(plain) => (true, plain),
            None => (false, &*sign),
        };
        let mut args = || self.bind_all(operands);
        let call = match plain {
            "^" | "**" => call_scalar("pow", &args()?, at),
            "->" => call_scalar("json_extract", &args()?, at),
            "->>" => call_scalar("json_extract_string", &args()?, at),
            "^@" => call_scalar("starts_with", &args()?, at),
            "~" => call_scalar("regexp_matches", &args()?, at),
            "~*" => call_scalar(
                "regexp_matches",
                &[args()?, vec![Expr::text("i")]].concat(),
                at,
            ),
            "~~" | "~~*" => Expr::like(&args()?, plain == "~~*").at(at),
            "GLOB" => Expr::glob(&args()?).at(at),
            "||" => Expr::concatenate(args()?).at(at),
            _ => Err(SqlError::unsupported(format!("the operator `{op}`"), at)),
        }?;
        if negated {
            call.invert().at(at)
        } else {
            Ok(call)
        }
    }
}
