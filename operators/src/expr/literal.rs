//! Constants.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StringArray, new_null_array};
use arrow_buffer::BooleanBuffer;

use super::evaluate::Evaluated;
use super::{Expr, Kind, TypeError, decimal};
use crate::Type;
use crate::arrays::{Native, booleans, check_piece, text_bytes};

impl Expr {
    pub(super) fn literal(value: ArrayRef, ty: Type) -> Expr {
        Expr::leaf(
            Kind::Literal {
                value,
                untyped: false,
            },
            ty,
        )
    }

    pub(crate) fn native<T: Native>(value: T, ty: Type) -> Expr {
        Expr::literal(T::array(ty, vec![value], None), ty)
    }

    fn untyped(value: ArrayRef, ty: Type) -> Expr {
        Expr::leaf(
            Kind::Literal {
                value,
                untyped: true,
            },
            ty,
        )
    }

    pub fn null() -> Expr {
        Expr::untyped(new_null_array(&Type::INT.arrow(), 1), Type::INT)
    }

    pub fn boolean(value: bool) -> Expr {
        Expr::literal(booleans(vec![value].into(), None), Type::Boolean)
    }

    pub fn text(value: &str) -> Expr {
        Expr::untyped(Arc::new(StringArray::from(vec![value])), Type::Text)
    }

    /// `[]`, which takes the type of any list beside it.
    pub(super) fn empty_list() -> Result<Expr, TypeError> {
        let value = Arc::new(StringArray::from(vec!["[]"]));
        Ok(Expr::untyped(value, Type::list(Type::INT)?))
    }

    /// A number as SQL spells it: an integer, a decimal if it has a point, and a double if it has
    /// an exponent or too many digits.
    pub fn number(text: &str) -> Option<Expr> {
        let text = text.replace('_', "");
        if let Ok(value) = text.parse::<i64>() {
            let small = i32::try_from(value.unsigned_abs()).is_ok();
            let ty = if small { Type::INT } else { Type::BIGINT };
            return Some(Expr::untyped(i64::array(ty, vec![value], None), ty));
        }
        let digits = text.bytes().filter(u8::is_ascii_digit).count();
        if text.contains(['e', 'E']) || digits > usize::from(Type::MAX_PRECISION) {
            return Some(Expr::native(text.parse::<f64>().ok()?, Type::Double));
        }
        let (precision, scale) = match text.split_once('.') {
            Some((_, fraction)) => (digits as u8, fraction.len() as u8),
            None => (Type::MAX_PRECISION, 0),
        };
        Some(Expr::native(
            decimal::parse(&text, scale)?,
            Type::Decimal { precision, scale },
        ))
    }

    /// The one-row array of a constant.
    pub(super) fn value(&self) -> Option<&ArrayRef> {
        match &self.kind {
            Kind::Literal { value, .. } => Some(value),
            _ => None,
        }
    }

    pub fn as_integer(&self) -> Option<i64> {
        let value = self.value().filter(|value| value.is_valid(0))?;
        matches!(self.ty, Type::Integer { .. }).then(|| i64::values(value)[0])
    }

    pub(crate) fn as_double(&self) -> Option<f64> {
        let value = self.value().filter(|value| value.is_valid(0))?;
        (self.ty == Type::Double).then(|| f64::values(value)[0])
    }

    pub fn as_text(&self) -> Option<&str> {
        self.value()?.as_string_opt::<i32>()?.iter().next()?
    }

    pub(super) fn is_untyped(&self) -> bool {
        matches!(self.kind, Kind::Literal { untyped: true, .. })
    }

    pub(super) fn is_untyped_null(&self) -> bool {
        self.is_untyped() && self.value().is_some_and(|value| value.is_null(0))
    }
}

/// `rows` copies of a constant. Filling an array costs far less than reading a row did, and spares
/// every kernel a second form for constants.
pub(super) fn repeat(value: &ArrayRef, ty: Type, rows: usize) -> Evaluated {
    fn fill<T: Native>(value: &ArrayRef, ty: Type, rows: usize) -> ArrayRef {
        T::array(ty, vec![T::values(value)[0]; rows], None)
    }
    Ok(match ty.held() {
        _ if value.is_null(0) => new_null_array(value.data_type(), rows),
        Type::Boolean if value.as_boolean().value(0) => {
            booleans(BooleanBuffer::new_set(rows), None)
        }
        Type::Boolean => booleans(BooleanBuffer::new_unset(rows), None),
        Type::Double => fill::<f64>(value, ty, rows),
        Type::Decimal { .. } => fill::<i128>(value, ty, rows),
        Type::Text => {
            check_piece(text_bytes(value).saturating_mul(rows), rows)?;
            let text = value.as_string::<i32>().value(0);
            Arc::new(StringArray::new_repeated(text, rows))
        }
        _ => fill::<i64>(value, ty, rows),
    })
}
