//! Times as numbers since 1970, and times made from numbers.

use arrow_array::Array;
use chrono::{NaiveDate, NaiveDateTime};

use super::calendar::{SECOND, civil, timestamp};
use super::evaluate::Kernel;
use super::text::of_texts;
use super::{Arithmetic, Expr, TypeError};
use crate::Type;
use crate::arrays::{Native, collect, map, nulls_of};

static EPOCH_US: Kernel = Kernel::strict("epoch_us", |call, arrays| {
    map(&arrays[0], call.ty, Some::<i64>)
});
static MAKE_TIMESTAMP: Kernel = Kernel::strict("make_timestamp", |call, arrays| {
    map(&arrays[0], call.ty, |time: i64| civil(time).map(|_| time))
});
static MAKE_DATE: Kernel = Kernel::strict("make_date", |call, arrays| {
    let [years, months, days] = [0, 1, 2].map(|part| i64::values(&arrays[part]));
    let dates = (0..arrays[0].len()).map(|row| {
        let (month, day) = (months[row].try_into().ok()?, days[row].try_into().ok()?);
        let date = NaiveDate::from_ymd_opt(years[row].try_into().ok()?, month, day)?;
        Some(NaiveDateTime::from(date).and_utc().timestamp_micros())
    });
    collect(call.ty, dates, nulls_of(arrays).as_ref())
});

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

pub(super) fn epoch_ns(args: &[Expr]) -> Result<Expr, TypeError> {
    scaled(Arithmetic::Multiply, epoch_us(args)?, 1000)
}

/// From a time to milliseconds, or back.
pub(super) fn epoch_ms(args: &[Expr]) -> Result<Expr, TypeError> {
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

pub(super) fn make_timestamp_ms(args: &[Expr]) -> Result<Expr, TypeError> {
    let millis = args[0].clone().numeric("make_timestamp_ms")?;
    make_timestamp(&[scaled(Arithmetic::Multiply, millis, 1000)?])
}

/// From seconds, which may have a fraction.
pub(super) fn to_timestamp(args: &[Expr]) -> Result<Expr, TypeError> {
    let seconds = args[0].double("to_timestamp")?;
    make_timestamp(&[scaled(Arithmetic::Multiply, seconds, SECOND)?])
}

pub(super) fn make_date(args: &[Expr]) -> Result<Expr, TypeError> {
    of_texts(&MAKE_DATE, args, 0, Type::Date)
}
