//! Arithmetic on times. No type holds a length of time, so one is a number of microseconds or days.

use super::calendar::{SECOND, date_diff, timestamp};
use super::epoch::{epoch, epoch_us, make_timestamp};
use super::{Arithmetic, Expr, TypeError};
use crate::{DAY, Type};

impl Expr {
    /// A constant length of time.
    pub fn microseconds(length: i64) -> Expr {
        Expr::native(length, Type::BIGINT)
    }

    /// The microseconds in `count` times a constant length.
    pub fn multiple(count: Expr, length: i64) -> Result<Expr, TypeError> {
        let count = count.numeric("INTERVAL")?;
        Expr::arithmetic(Arithmetic::Multiply, count, Expr::microseconds(length))?
            .cast(Type::BIGINT)
    }

    /// The microseconds in `later - earlier`.
    pub fn elapsed(later: &Expr, earlier: &Expr) -> Result<Expr, TypeError> {
        let micros = |time| epoch_us(&[timestamp(time, "-")?]);
        Expr::arithmetic(Arithmetic::Subtract, micros(later)?, micros(earlier)?)
    }

    /// `epoch(left - right)`.
    pub fn epoch_of_difference(left: Expr, right: Expr) -> Result<Expr, TypeError> {
        if left.ty != Type::Timestamp && right.ty != Type::Timestamp {
            return epoch(&[Expr::arithmetic(Arithmetic::Subtract, left, right)?]);
        }
        let elapsed = Expr::elapsed(&left, &right)?;
        Expr::arithmetic(Arithmetic::Divide, elapsed, Expr::microseconds(SECOND))
    }
}

/// `None` unless `op` means something of its own for these operands.
pub(super) fn of_times(
    op: Arithmetic,
    left: &Expr,
    right: &Expr,
) -> Option<Result<Expr, TypeError>> {
    use Arithmetic::{Add, Subtract};
    use Type::{Date, Integer, Timestamp};
    Some(match (left.ty, op, right.ty) {
        (Date, Subtract, Date) => date_diff(&[Expr::text("day"), right.clone(), left.clone()]),
        (Date, Add | Subtract, Integer { .. }) => move_date(left, op, right),
        (Integer { .. }, Add, Date) => move_date(right, op, left),
        (Date | Timestamp, Subtract, Date | Timestamp) => Err(TypeError::new(
            "a difference of times can only be given to `epoch` or compared with an INTERVAL"
                .into(),
        )
        .help("for `b - a` as a number, write `date_diff('second', a, b)`")),
        _ => return None,
    })
}

fn move_date(date: &Expr, op: Arithmetic, days: &Expr) -> Result<Expr, TypeError> {
    let length = Expr::arithmetic(Arithmetic::Multiply, days.clone(), Expr::microseconds(DAY))?;
    let moved = Expr::arithmetic(op, epoch_us(std::slice::from_ref(date))?, length)?;
    make_timestamp(&[moved])?.cast(Type::Date)
}
