//! Times as numbers since 1970, and times made from numbers.

use chrono::NaiveDate;

use super::calendar::{SECOND, civil, micros, timestamp};
use super::evaluate::Kernel;
use super::functions::{ScalarFunction, function};
use super::text::{Row, by_row};
use super::{Arithmetic, Expr, TypeError};
use crate::arrays::map;
use crate::{DAY, Type};

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    function("epoch", 1..=1, epoch),
    function("epoch_ms", 1..=1, epoch_ms),
    function("epoch_us", 1..=1, epoch_us),
    function("epoch_ns", 1..=1, |args| {
        scaled(Arithmetic::Multiply, epoch_us(args)?, 1000)
    }),
    function("to_timestamp", 1..=1, to_timestamp),
    function("make_timestamp_ms", 1..=1, make_timestamp_ms),
    function("make_timestamp_ns", 1..=1, |args| {
        let nanos = args[0].clone().numeric("make_timestamp_ns")?;
        make_timestamp(&[scaled(Arithmetic::IntegerDivide, nanos, 1000)?])
    }),
    function("make_timestamp", 1..=6, |args| match args.len() {
        1 => make_timestamp(args),
        6 => from_parts(args),
        given => Err(TypeError::new(format!(
            "`make_timestamp` takes 1 or 6 arguments, not {given}"
        ))),
    }),
    by_row!("make_date", 3..=3, 3.., Type::Date, midnight),
];

static EPOCH_US: Kernel = Kernel::strict("epoch_us", |call, arrays| {
    map(&arrays[0], call.ty, Some::<i64>)
});
static MAKE_TIMESTAMP: Kernel = Kernel::strict("make_timestamp", |call, arrays| {
    map(&arrays[0], call.ty, |time: i64| civil(time).map(|_| time))
});
static ROUND_TIME: Kernel = Kernel::strict("round_time", |call, arrays| {
    let unit = call.args[1].as_integer();
    map(&arrays[0], call.ty, |time: i64| {
        Some(time.checked_add(time.signum() * unit? / 2)? / unit? * unit?)
    })
});

/// Of a year, a month and a day.
fn midnight(row: Row) -> Option<i64> {
    let (month, day) = (
        row.integer(1).try_into().ok()?,
        row.integer(2).try_into().ok()?,
    );
    NaiveDate::from_ymd_opt(row.integer(0).try_into().ok()?, month, day).map(micros)
}

/// The seconds come last, and may have a fraction or be a leap second.
fn from_parts(args: &[Expr]) -> Result<Expr, TypeError> {
    let seconds = args[5].double("make_timestamp")?;
    let last = scaled(Arithmetic::Multiply, seconds, SECOND)?.cast(Type::BIGINT)?;
    let of_integers = by_row!("make_timestamp", 6..=6, 6.., Type::Timestamp, |row| {
        let [hour @ 0..=24, minute @ 0..60, last] = [3, 4, 5].map(|arg| row.integer(arg)) else {
            return None;
        };
        let of_day = (0..61 * SECOND)
            .contains(&last)
            .then(|| (hour * 60 + minute) * 60 * SECOND + last)?;
        (hour < 24 || of_day == DAY).then_some(midnight(row)? + of_day)
    });
    of_integers.call(&[&args[..5], &[last]].concat())
}

fn scaled(op: Arithmetic, value: Expr, by: i64) -> Result<Expr, TypeError> {
    Expr::arithmetic(op, value, Expr::native(by, Type::BIGINT))
}

pub(super) fn epoch_us(args: &[Expr]) -> Result<Expr, TypeError> {
    let time = timestamp(&args[0], "epoch")?;
    Ok(Expr::call(&EPOCH_US, vec![time], Type::BIGINT))
}

pub(super) fn epoch(args: &[Expr]) -> Result<Expr, TypeError> {
    scaled(Arithmetic::Divide, epoch_us(args)?, SECOND)
}

/// From a time to milliseconds, or back.
fn epoch_ms(args: &[Expr]) -> Result<Expr, TypeError> {
    match args[0].ty {
        Type::Integer { .. } => make_timestamp_ms(args),
        _ => scaled(Arithmetic::IntegerDivide, epoch_us(args)?, 1000),
    }
}

pub(super) fn make_timestamp(args: &[Expr]) -> Result<Expr, TypeError> {
    let micros = args[0]
        .clone()
        .numeric("make_timestamp")?
        .cast(Type::BIGINT)?;
    Ok(Expr::call(&MAKE_TIMESTAMP, vec![micros], Type::Timestamp))
}

fn make_timestamp_ms(args: &[Expr]) -> Result<Expr, TypeError> {
    let millis = args[0].clone().numeric("make_timestamp_ms")?;
    make_timestamp(&[scaled(Arithmetic::Multiply, millis, 1000)?])
}

/// From seconds, which may have a fraction.
fn to_timestamp(args: &[Expr]) -> Result<Expr, TypeError> {
    let seconds = args[0].double("to_timestamp")?;
    make_timestamp(&[scaled(Arithmetic::Multiply, seconds, SECOND)?])
}

impl Expr {
    /// This timestamp at the nearest multiple of `unit` microseconds. Halves go away from 1970.
    pub fn round_time(self, unit: i64) -> Expr {
        match unit {
            ..=1 => self,
            _ => Expr::call(
                &ROUND_TIME,
                vec![self, Expr::microseconds(unit)],
                Type::Timestamp,
            ),
        }
    }
}
