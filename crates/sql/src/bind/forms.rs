//! Each form of expression that has its own syntax.

use fogline_operators::expr::{Arithmetic, Comparison, Expr};
use sqlparser::ast::{
    self, BinaryOperator, CaseWhen, CastKind, CeilFloorKind, DateTimeField, InTarget, TypedString,
    UnaryOperator, Value,
};
use sqlparser::tokenizer::Location;

use super::bits::bitwise;
use super::{Binder, foreign};
use crate::error::{At, quoted};
use crate::names::start;
use crate::types::{column_type, time_unit};
use crate::{Result, SqlError, limits};

const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);

impl Binder<'_> {
    pub(super) fn form(&mut self, expr: &ast::Expr, at: Location) -> Result<Expr> {
        use ast::Expr as E;
        let not_if = |negated: bool, test: Expr| {
            if negated {
                test.invert().at(at)
            } else {
                Ok(test)
            }
        };
        match expr {
            E::Identifier(name) => self
                .dotted(std::slice::from_ref(name), at)
                .map_err(|error| foreign::bare_call(name).unwrap_or(error)),
            E::CompoundIdentifier(parts) => self.dotted(parts, at),
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, at),
            E::Array(ast::Array { elem, named: _ }) => self.list(elem, at),
            E::Dictionary(fields) => self.structure(fields, at),
            E::Nested(inner) => self.bind(inner),
            E::Value(constant) => literal(&constant.value, at),
            E::TypedString(TypedString {
                data_type,
                value,
                uses_odbc_syntax: _,
            }) => literal(&value.value, at)?
                .coerce(column_type(data_type, at)?)
                .map(|value| value.round_time(time_unit(data_type).unwrap_or(1)))
                .at(at),
            E::UnaryOp { op, expr } => self.unary(op, expr, at),
            E::BinaryOp {
                op: op @ (BinaryOperator::And | BinaryOperator::Or),
                ..
            } => self.junction(expr, op, at),
            E::BinaryOp { left, op, right } => self.binary(left, op, right, at),
            E::IsNull(inner) | E::IsUnknown(inner) => Ok(self.bind(inner)?.null_test()),
            E::IsNotNull(inner) | E::IsNotUnknown(inner) => {
                not_if(true, self.bind(inner)?.null_test())
            }
            E::IsTrue(inner) | E::IsFalse(inner) | E::IsNotTrue(inner) | E::IsNotFalse(inner) => {
                let truth = Expr::boolean(matches!(expr, E::IsTrue(_) | E::IsNotTrue(_)));
                let differs = Expr::compare(
                    Comparison::Distinct,
                    self.bind(inner)?.condition().at(at)?,
                    truth,
                )
                .at(at)?;
                not_if(matches!(expr, E::IsTrue(_) | E::IsFalse(_)), differs)
            }
            E::IsDistinctFrom(left, right) | E::IsNotDistinctFrom(left, right) => {
                let differs =
                    Expr::compare(Comparison::Distinct, self.bind(left)?, self.bind(right)?)
                        .at(at)?;
                not_if(matches!(expr, E::IsNotDistinctFrom(..)), differs)
            }
            E::Between {
                expr,
                negated,
                low,
                high,
            } => {
                let all = [&**expr, low, high];
                let value = self.compared(expr, &all)?;
                let test = value.between(self.compared(low, &all)?, self.compared(high, &all)?);
                not_if(*negated, test.at(at)?)
            }
            E::In {
                expr,
                target: InTarget::List(list),
                negated,
                global: false,
            } => not_if(
                *negated,
                self.bind(expr)?.in_list(self.bind_all(list)?).at(at)?,
            ),
            E::Cast {
                kind,
                expr,
                data_type,
                format: None,
            } => {
                let (value, ty) = (self.bind(expr)?, column_type(data_type, at)?);
                match kind {
                    CastKind::Cast | CastKind::DoubleColon => value.cast(ty).at(at),
                    CastKind::TryCast | CastKind::SafeCast => value.try_cast(ty).at(at),
                }
                .map(|value| value.round_time(time_unit(data_type).unwrap_or(1)))
            }
            E::Case {
                operand,
                conditions,
                else_result,
                case_token: _,
                end_token: _,
            } => self.case(operand.as_deref(), conditions, else_result.as_deref(), at),
            E::Floor { expr, field } if *field == PLAIN => self.scalar("floor", &[expr], at),
            E::Ceil { expr, field } if *field == PLAIN => self.scalar("ceil", &[expr], at),
            E::Function(function) => self.function(function, at),
            other => self.keyword_call(other, at),
        }
    }

    pub(super) fn bind_all<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.bind(expr)).collect()
    }

    fn unary(&mut self, op: &UnaryOperator, operand: &ast::Expr, at: Location) -> Result<Expr> {
        match (op, operand) {
            // One constant, so that it adapts to its neighbour's type as a positive one does.
            (
                UnaryOperator::Minus,
                ast::Expr::Value(ast::ValueWithSpan {
                    value: Value::Number(digits, long),
                    ..
                }),
            ) => literal(&Value::Number(format!("-{digits}"), *long), at),
            (UnaryOperator::Minus, _) => self.bind(operand)?.negate().at(at),
            (UnaryOperator::Plus, _) => self.bind(operand)?.affirm().at(at),
            (UnaryOperator::BitwiseNot, _) => self.bind(operand)?.complement().at(at),
            (UnaryOperator::PGPostfixFactorial, _) => self.scalar("factorial", &[operand], at),
            (UnaryOperator::Not, _) => self.bind(operand)?.invert().at(at),
            _ => Err(SqlError::unsupported(format!("the operator `{op}`"), at)),
        }
    }

    /// A chain of `AND` or of `OR` as one call, so that its length is not depth.
    fn junction(
        &mut self,
        chain: &ast::Expr,
        joiner: &BinaryOperator,
        at: Location,
    ) -> Result<Expr> {
        let (mut terms, mut pending) = (Vec::new(), vec![chain]);
        while let Some(expr) = pending.pop() {
            match expr {
                ast::Expr::BinaryOp { left, op, right } if op == joiner => {
                    pending.extend([&**right, &**left])
                }
                term => terms.push(self.bind(term)?.condition().at(start(term))?),
            }
        }
        if *joiner == BinaryOperator::And {
            Expr::and(terms)
        } else {
            Expr::or(terms)
        }
        .at(at)
    }

    fn binary(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        at: Location,
    ) -> Result<Expr> {
        if let Some(time) = self.shift(left, op, right, at)? {
            return Ok(time);
        }
        if let Some(op) = bitwise(op) {
            return Expr::bitwise(op, self.bind(left)?, self.bind(right)?).at(at);
        }
        match (arithmetic(op), comparison(op)) {
            (Some(op), _) => Expr::arithmetic(op, self.bind(left)?, self.bind(right)?).at(at),
            (_, Some(op)) => {
                let both = [left, right];
                Expr::compare(
                    op,
                    self.compared(left, &both)?,
                    self.compared(right, &both)?,
                )
                .at(at)
            }
            _ => self.operator_call(op, [left, right], at),
        }
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        whens: &[CaseWhen],
        otherwise: Option<&ast::Expr>,
        at: Location,
    ) -> Result<Expr> {
        let operand = operand.map(|operand| self.bind(operand)).transpose()?;
        let mut branches = Vec::new();
        for CaseWhen { condition, result } in whens {
            let test = match &operand {
                Some(operand) => {
                    Expr::compare(Comparison::Equal, operand.clone(), self.bind(condition)?)
                }
                None => self.bind(condition)?.condition(),
            };
            branches.push((test.at(start(condition))?, self.bind(result)?));
        }
        let otherwise = otherwise
            .map(|otherwise| self.bind(otherwise))
            .transpose()?;
        Expr::case(branches, otherwise.unwrap_or_else(Expr::null)).at(at)
    }
}

fn arithmetic(op: &BinaryOperator) -> Option<Arithmetic> {
    Some(match op {
        BinaryOperator::Plus => Arithmetic::Add,
        BinaryOperator::Minus => Arithmetic::Subtract,
        BinaryOperator::Multiply => Arithmetic::Multiply,
        BinaryOperator::Divide => Arithmetic::Divide,
        BinaryOperator::DuckIntegerDivide => Arithmetic::IntegerDivide,
        BinaryOperator::Modulo => Arithmetic::Remainder,
        _ => return None,
    })
}

fn comparison(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::Equal,
        BinaryOperator::NotEq => Comparison::NotEqual,
        BinaryOperator::Lt => Comparison::Less,
        BinaryOperator::LtEq => Comparison::LessOrEqual,
        BinaryOperator::Gt => Comparison::Greater,
        BinaryOperator::GtEq => Comparison::GreaterOrEqual,
        _ => return None,
    })
}

fn literal(value: &Value, at: Location) -> Result<Expr> {
    match value {
        Value::Null => Ok(Expr::null()),
        Value::Boolean(truth) => Ok(Expr::boolean(*truth)),
        Value::SingleQuotedString(text)
        | Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
            limits::check(
                text.len(),
                limits::MAX_TEXT_BYTES,
                "bytes in one text constant",
                at,
            )?;
            Ok(Expr::text(text))
        }
        Value::Number(digits, false) => Expr::number(digits)
            .ok_or_else(|| SqlError::new(format!("{} is not a number", quoted(digits)), at)),
        other => Err(SqlError::unsupported(
            format!("the constant {}", quoted(other)),
            at,
        )),
    }
}

pub(super) fn unsupported(expr: &ast::Expr, at: Location) -> SqlError {
    use ast::Expr as E;
    let name = match expr {
        E::Subquery(_)
        | E::Exists { .. }
        | E::In {
            target: InTarget::Subquery(_),
            ..
        } => "a subquery in an expression",
        E::JsonAccess { .. } => "an alias before `:`",
        E::Interval(_) => "an `INTERVAL` that is not added to or taken from a time",
        other => &quoted(other),
    };
    SqlError::unsupported(name, at)
}
