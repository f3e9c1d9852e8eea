//! Comparisons, `BETWEEN`, `IN` and `IS DISTINCT FROM`.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, NullBuffer};

use super::coerce::{coerce_all, common_type};
use super::display::Notation;
use super::evaluate::{Body, Call, Evaluated, Evaluator, Kernel};
use super::logic::Junction;
use super::{Expr, TypeError};
use crate::Type;
use crate::arrays::{Native, booleans, rows_that_are, valid};

/// SQL's total order, in which NaN equals itself and is above every other number.
pub(crate) trait SqlOrd: Copy {
    fn sql_cmp(self, other: Self) -> Ordering;

    /// The one value that stands for all that equal this one, whichever of them came first.
    fn canonical(self) -> Self {
        self
    }
}

macro_rules! natural_order {
    ($($ty:ty),*) => {$(
        impl SqlOrd for $ty {
            fn sql_cmp(self, other: Self) -> Ordering {
                Ord::cmp(&self, &other)
            }
        }
    )*};
}
natural_order!(i64, i128, &str);

impl SqlOrd for f64 {
    #[inline]
    fn sql_cmp(self, other: f64) -> Ordering {
        // Without a branch, which data in no order would mispredict.
        let is_above = |a: f64, b: f64| (a > b) | (a.is_nan() & !b.is_nan());
        is_above(self, other).cmp(&is_above(other, self))
    }

    fn canonical(self) -> f64 {
        // Adding zero turns -0.0 into 0.0.
        if self.is_nan() { f64::NAN } else { self + 0.0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    /// As `NotEqual`, but NULL is a value like any other.
    Distinct,
}

macro_rules! comparison {
    ($name:literal, $holds:path) => {
        &Kernel {
            name: $name,
            notation: Notation::Infix,
            body: Body::Strict(|call, arrays| compare(call, &arrays[0], &arrays[1], $holds)),
        }
    };
}

impl Comparison {
    fn kernel(self) -> &'static Kernel {
        match self {
            Comparison::Equal => comparison!("=", Ordering::is_eq),
            Comparison::NotEqual => comparison!("<>", Ordering::is_ne),
            Comparison::Less => comparison!("<", Ordering::is_lt),
            Comparison::LessOrEqual => comparison!("<=", Ordering::is_le),
            Comparison::Greater => comparison!(">", Ordering::is_gt),
            Comparison::GreaterOrEqual => comparison!(">=", Ordering::is_ge),
            Comparison::Distinct => &DISTINCT,
        }
    }
}

static DISTINCT: Kernel = Kernel {
    name: "IS DISTINCT FROM",
    notation: Notation::Infix,
    body: Body::Lazy(distinct),
};
static BETWEEN: Kernel = Kernel {
    name: "BETWEEN",
    notation: Notation::Between,
    body: Body::Lazy(between),
};
static IN: Kernel = Kernel {
    name: "IN",
    notation: Notation::List,
    body: Body::Lazy(in_list),
};

impl Expr {
    pub fn compare(op: Comparison, left: Expr, right: Expr) -> Result<Expr, TypeError> {
        let operands = vec![left, right];
        let args = match op {
            Comparison::Equal | Comparison::NotEqual | Comparison::Distinct => equatable(operands)?,
            _ => comparable(operands)?,
        };
        Ok(Expr::call(op.kernel(), args, Type::Boolean))
    }

    pub fn between(self, low: Expr, high: Expr) -> Result<Expr, TypeError> {
        Ok(Expr::call(
            &BETWEEN,
            comparable(vec![self, low, high])?,
            Type::Boolean,
        ))
    }

    pub fn in_list(self, mut list: Vec<Expr>) -> Result<Expr, TypeError> {
        list.insert(0, self);
        Ok(Expr::call(&IN, equatable(list)?, Type::Boolean))
    }
}

fn comparable(operands: Vec<Expr>) -> Result<Vec<Expr>, TypeError> {
    let operands = without_json(operands)?;
    let ty = common_type(&operands)?;
    let operands = coerce_all(operands, ty)?.into_iter();
    operands.map(Expr::sortable).collect()
}

/// JSON is read as the type of what it is compared with, unless that is text.
fn without_json(operands: Vec<Expr>) -> Result<Vec<Expr>, TypeError> {
    let is_other =
        |expr: &&Expr| !matches!(expr.ty, Type::Json | Type::Text) && !expr.is_untyped_null();
    let others = Vec::from_iter(operands.iter().filter(is_other));
    if others.is_empty() || operands.iter().all(|expr| expr.ty != Type::Json) {
        return Ok(operands);
    }
    let ty = common_type(others)?;
    let read = |expr: Expr| match expr.ty {
        Type::Json => expr.cast(ty),
        _ => Ok(expr),
    };
    operands.into_iter().map(read).collect()
}

/// For equality alone, any text is read as the type of what it is compared with.
fn equatable(operands: Vec<Expr>) -> Result<Vec<Expr>, TypeError> {
    let operands = without_json(operands)?;
    let others = || {
        operands
            .iter()
            .filter(|expr| expr.ty != Type::Text && !expr.is_untyped_null())
    };
    let ty = if others().next().is_some() {
        common_type(others())?
    } else {
        common_type(&operands)?
    };
    coerce_all(operands, ty)
}

/// Compares two arrays of the type of `call`'s arguments.
pub(super) fn compare(
    call: &Call,
    left: &ArrayRef,
    right: &ArrayRef,
    holds: impl Fn(Ordering) -> bool,
) -> ArrayRef {
    fn natives<T: Native + SqlOrd>(
        left: &ArrayRef,
        right: &ArrayRef,
        holds: impl Fn(Ordering) -> bool,
    ) -> BooleanBuffer {
        let (left, right) = (T::values(left), T::values(right));
        pack_bits(left, right, |left, right| holds(left.sql_cmp(right)))
    }
    let verdicts = match call.args[0].ty.held() {
        Type::Boolean => {
            let (left, right) = (left.as_boolean(), right.as_boolean());
            BooleanBuffer::collect_bool(left.len(), |row| {
                holds(left.value(row).cmp(&right.value(row)))
            })
        }
        Type::Text => {
            let (left, right) = (left.as_string::<i32>(), right.as_string::<i32>());
            BooleanBuffer::collect_bool(left.len(), |row| {
                holds(left.value(row).sql_cmp(right.value(row)))
            })
        }
        Type::Double => natives::<f64>(left, right, holds),
        Type::Decimal { .. } => natives::<i128>(left, right, holds),
        _ => natives::<i64>(left, right, holds),
    };
    booleans(verdicts, NullBuffer::union(left.nulls(), right.nulls()))
}

/// One bit for each pair. Eight results at a time are gathered by a multiplication, which leaves the
/// comparisons free to use vector instructions.
fn pack_bits<T: Copy>(left: &[T], right: &[T], holds: impl Fn(T, T) -> bool) -> BooleanBuffer {
    let pairs = left.iter().zip(right);
    let mut flags = Vec::from_iter(pairs.map(|(&left, &right)| u8::from(holds(left, right))));
    flags.resize(left.len().next_multiple_of(8), 0);
    let pack = |flags: &[u8; 8]| {
        (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8
    };
    let bits = Vec::from_iter(flags.as_chunks().0.iter().map(pack));
    BooleanBuffer::new(bits.into(), 0, left.len())
}

fn distinct(call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
    let left = evaluator.run(&call.args[0], wanted)?;
    let right = evaluator.run(&call.args[1], wanted)?;
    let unequal = rows_that_are(true, &compare(call, &left, &right, Ordering::is_ne));
    Ok(booleans(&unequal | &(&valid(&left) ^ &valid(&right)), None))
}

fn between(call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
    let value = evaluator.run(&call.args[0], wanted)?;
    let mut both = Junction::all(value.len());
    both.add(&compare(
        call,
        &value,
        &evaluator.run(&call.args[1], wanted)?,
        Ordering::is_ge,
    ));
    both.add(&compare(
        call,
        &value,
        &evaluator.run(&call.args[2], wanted)?,
        Ordering::is_le,
    ));
    Ok(both.finish())
}

fn in_list(call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
    let value = evaluator.run(&call.args[0], wanted)?;
    let mut any = Junction::any(value.len());
    for item in &call.args[1..] {
        any.add(&compare(
            call,
            &value,
            &evaluator.run(item, wanted)?,
            Ordering::is_eq,
        ));
    }
    Ok(any.finish())
}
