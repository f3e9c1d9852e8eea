//! `&`, `|`, `<<` and `>>`.

use fogline_operators::expr::{Bitwise, Expr};
use sqlparser::ast::{self, BinaryOperator};
use sqlparser::tokenizer::Location;

use super::Binder;
use crate::error::At;
use crate::{Result, SqlError};

pub(super) fn bitwise(op: &BinaryOperator) -> Option<Bitwise> {
    Some(match op {
        BinaryOperator::BitwiseAnd => Bitwise::And,
        BinaryOperator::BitwiseOr => Bitwise::Or,
        BinaryOperator::PGBitwiseShiftLeft => Bitwise::ShiftLeft,
        BinaryOperator::PGBitwiseShiftRight => Bitwise::ShiftRight,
        _ => return None,
    })
}

impl Binder<'_> {
    /// DuckDB reads a chain of these from left to right, but the parser ranks them. Where it has
    /// grouped to the right, the two disagree.
    pub(super) fn bits(
        &mut self,
        left: &ast::Expr,
        op: Bitwise,
        right: &ast::Expr,
        at: Location,
    ) -> Result<Expr> {
        if let ast::Expr::BinaryOp { op: inner, .. } = right
            && bitwise(inner).is_some()
        {
            return Err(SqlError::unsupported(
                format!("`{inner}` after another bitwise operator"),
                at,
            )
            .help("add parentheses"));
        }
        Expr::bitwise(op, self.bind(left)?, self.bind(right)?).at(at)
    }
}
