//! `^`. The parser takes it for an exclusive or, which binds more loosely than `+`, so the
//! arithmetic around it has to be grouped again.

use fogline_operators::expr::{Arithmetic, Expr};
use sqlparser::ast::{self, BinaryOperator};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::call_scalar;
use super::forms::arithmetic;
use crate::error::At;
use crate::{Result, SqlError, limits};

/// `None` is `^`.
type Sign = Option<Arithmetic>;

impl Binder<'_> {
    pub(super) fn power(&mut self, chain: &ast::Expr, at: Location) -> Result<Expr> {
        let (mut operands, mut signs) = (Vec::new(), Vec::new());
        let (mut next, mut pending) = (chain, Vec::new());
        loop {
            while let ast::Expr::BinaryOp { left, op, right } = next {
                let sign = arithmetic(op);
                if sign.is_none() && *op != BinaryOperator::BitwiseXor {
                    return Err(SqlError::unsupported(format!("`{op}` beside `^`"), at)
                        .help("add parentheses"));
                }
                pending.push((sign, &**right));
                next = left;
            }
            operands.push(self.bind(next)?);
            limits::check(operands.len(), limits::MAX_DEPTH, "operands around `^`", at)?;
            let Some((sign, right)) = pending.pop() else {
                break;
            };
            signs.push(sign);
            next = right;
        }
        while let Some(index) = (0..signs.len()).min_by_key(|&index| looseness(signs[index])) {
            let (right, left) = (operands.remove(index + 1), operands[index].clone());
            operands[index] = match signs.remove(index) {
                Some(op) => Expr::arithmetic(op, left, right).at(at)?,
                None => call_scalar("pow", &[left, right], at)?,
            };
        }
        Ok(operands.remove(0))
    }
}

fn looseness(sign: Sign) -> u8 {
    match sign {
        None => 0,
        Some(Arithmetic::Add | Arithmetic::Subtract) => 2,
        Some(_) => 1,
    }
}
