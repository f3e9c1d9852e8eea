//! `&`, `|`, `<<` and `>>`.

use fogline_operators::expr::Bitwise;
use sqlparser::ast::BinaryOperator;

pub(super) fn bitwise(op: &BinaryOperator) -> Option<Bitwise> {
    Some(match op {
        BinaryOperator::BitwiseAnd => Bitwise::And,
        BinaryOperator::BitwiseOr => Bitwise::Or,
        BinaryOperator::PGBitwiseShiftLeft => Bitwise::ShiftLeft,
        BinaryOperator::PGBitwiseShiftRight => Bitwise::ShiftRight,
        _ => return None,
    })
}
