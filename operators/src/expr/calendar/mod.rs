//! The parts of a timestamp: `extract`, `date_trunc`, `date_diff` and their like.

pub(super) mod bucket;
mod parts;
mod zones;

use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime};

use super::evaluate::{Call, Kernel};
use super::functions::{ScalarFunction, call, function};
use super::{Arithmetic, Expr, TypeError};
use crate::arrays::{map, map_pairs};
use crate::{DAY, Type};
use parts::{PARTS, Part, find};

pub(super) const SECOND: i64 = 1_000_000;
/// The first Monday after the epoch.
const MONDAY: i64 = 4 * DAY;
/// The Julian day of 1 January 1970, counted from midnight as in DuckDB.
const JULIAN_EPOCH: f64 = 2_440_588.0;

/// A function that gives the part of a time with its own name.
macro_rules! part {
    ($name:literal) => {
        function($name, 1..=1, |args| {
            date_part(&[Expr::text($name), args[0].clone()])
        })
    };
}

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    function("date", 1..=1, |args| args[0].clone().coerce(Type::Date)),
    function("date_part", 2..=2, date_part),
    function("date_trunc", 2..=2, |args| {
        by_part(&DATE_TRUNC, args, Type::Timestamp)
    }),
    function("date_diff", 3..=3, date_diff),
    function("date_sub", 3..=3, |args| {
        by_part(&DATE_SUB, args, Type::BIGINT)
    }),
    function("date_add", 2..=2, date_add),
    function("last_day", 1..=1, last_day),
    function("time_bucket", 2..=3, bucket::fixed),
    function("local_time", 2..=2, zones::local_time),
    function("timezone", 2..=2, |args| {
        args[1].at_time_zone(&args[0], args[1].is_instant(&|_| false))
    }),
    part!("millennium"),
    part!("century"),
    part!("decade"),
    part!("year"),
    part!("quarter"),
    part!("month"),
    part!("week"),
    part!("day"),
    part!("hour"),
    part!("minute"),
    part!("second"),
    part!("millisecond"),
    part!("microsecond"),
    part!("nanosecond"),
    part!("weekofyear"),
    part!("dayofweek"),
    part!("weekday"),
    part!("dayofmonth"),
    part!("isodow"),
    part!("dayofyear"),
    part!("isoyear"),
    part!("yearweek"),
    part!("era"),
    part!("days_in_month"),
    part!("julian"),
];

#[derive(Clone, Copy)]
enum Length {
    Microseconds(i64),
    Months(i64),
}

/// The part that a call's last argument names.
fn part_of(call: &Call) -> Option<&'static Part> {
    find(call.args.last()?.as_text()?)
}

pub(super) fn civil(time: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(time).map(|time| time.naive_utc())
}

pub(super) fn micros(time: impl Into<NaiveDateTime>) -> i64 {
    time.into().and_utc().timestamp_micros()
}

/// A day that the other month lacks becomes its last.
pub(super) fn add_months(time: i64, count: i64) -> Option<i64> {
    let (time, months) = (
        civil(time)?,
        Months::new(count.unsigned_abs().try_into().ok()?),
    );
    if count < 0 {
        time.checked_sub_months(months)
    } else {
        time.checked_add_months(months)
    }
    .map(micros)
}

impl Length {
    /// The number of the unit that holds `time`. Shorter units divide a week, so all start on Monday.
    fn number(self, time: i64) -> Option<i64> {
        Some(match self {
            Length::Microseconds(length) => time.checked_sub(MONDAY)?.div_euclid(length),
            Length::Months(length) => {
                let time = civil(time)?;
                (i64::from(time.year()) * 12 + i64::from(time.month0())).div_euclid(length)
            }
        })
    }

    fn start(self, number: i64) -> Option<i64> {
        match self {
            Length::Microseconds(length) => number.checked_mul(length)?.checked_add(MONDAY),
            Length::Months(length) => {
                let month = number * length;
                let date = NaiveDate::from_ymd_opt(
                    month.div_euclid(12) as i32,
                    month.rem_euclid(12) as u32 + 1,
                    1,
                )?;
                Some(micros(date))
            }
        }
    }

    /// The boundaries between two times, but whole weeks, as in DuckDB.
    fn between(self, from: i64, to: i64) -> Option<i64> {
        match self {
            Length::Microseconds(length) if length > DAY => {
                Some(Length::Microseconds(DAY).between(from, to)? / 7)
            }
            _ => self.number(to)?.checked_sub(self.number(from)?),
        }
    }

    /// The whole units between two times.
    fn within(self, from: i64, to: i64) -> Option<i64> {
        match self {
            Length::Microseconds(length) => Some(to.checked_sub(from)? / length),
            Length::Months(_) if from > to => Some(-self.within(to, from)?),
            Length::Months(length) => {
                let begun = Length::Months(1).between(from, to)?;
                Some((begun - i64::from(add_months(from, begun)? > to)) / length)
            }
        }
    }
}

static DATE_PART: Kernel = Kernel::strict("date_part", |call, arrays| {
    let part = part_of(call);
    map(&arrays[0], call.ty, |time| Some((part?.read)(civil(time)?)))
});
static DATE_TRUNC: Kernel = Kernel::strict("date_trunc", |call, arrays| {
    let length = part_of(call).and_then(|part| part.length);
    map(&arrays[0], call.ty, |time| {
        length?.start(length?.number(time)?)
    })
});
static DATE_DIFF: Kernel = Kernel::strict("date_diff", |call, arrays| {
    let length = part_of(call).and_then(|part| part.length);
    map_pairs(arrays, call.ty, |from, to| length?.between(from, to))
});
static DATE_SUB: Kernel = Kernel::strict("date_sub", |call, arrays| {
    let length = part_of(call).and_then(|part| part.length);
    map_pairs(arrays, call.ty, |from, to| length?.within(from, to))
});
static LAST_DAY: Kernel = Kernel::strict("last_day", |call, arrays| {
    map(&arrays[0], call.ty, |time| {
        let date = civil(time)?.date();
        date.with_day(date.num_days_in_month().into()).map(micros)
    })
});

pub(super) fn timestamp(arg: &Expr, user: &str) -> Result<Expr, TypeError> {
    if matches!(arg.ty, Type::Date | Type::Timestamp)
        || arg.is_untyped_null()
        || arg.as_text().is_some()
    {
        return arg.clone().coerce(Type::Timestamp);
    }
    Err(TypeError::new(format!(
        "`{user}` needs a TIMESTAMP or a DATE, but this is {}",
        arg.ty
    )))
}

/// `kernel` on the times in `args`, which start with the name of a part.
fn by_part(kernel: &'static Kernel, args: &[Expr], ty: Type) -> Result<Expr, TypeError> {
    let usable = |part: &&Part| part.length.is_some() || *kernel == DATE_PART;
    let Some(part) = args[0].as_text().and_then(find).filter(usable) else {
        let names: Vec<_> = PARTS
            .iter()
            .filter(usable)
            .map(|part| part.names[0])
            .collect();
        return Err(TypeError::new(format!(
            "`{}` needs one of these as a constant: {}",
            kernel.name,
            names.join(", ")
        )));
    };
    let times = args[1..].iter().map(|arg| timestamp(arg, kernel.name));
    let args = times.chain([Ok(Expr::text(part.names[0]))]);
    Ok(Expr::call(kernel, args.collect::<Result<_, _>>()?, ty))
}

fn date_part(args: &[Expr]) -> Result<Expr, TypeError> {
    match args[0].as_text().map(str::to_ascii_lowercase).as_deref() {
        Some("epoch") => call("epoch", &args[1..]),
        Some("julian") => {
            let days = Expr::arithmetic(
                Arithmetic::Divide,
                call("epoch_us", &args[1..])?,
                Expr::microseconds(DAY),
            )?;
            Expr::arithmetic(
                Arithmetic::Add,
                days,
                Expr::native(JULIAN_EPOCH, Type::Double),
            )
        }
        _ => by_part(&DATE_PART, args, Type::BIGINT),
    }
}

pub(super) fn date_diff(args: &[Expr]) -> Result<Expr, TypeError> {
    by_part(&DATE_DIFF, args, Type::BIGINT)
}

/// Of a date and days. An `INTERVAL` is no expression, so the form with one does not come here.
fn date_add(args: &[Expr]) -> Result<Expr, TypeError> {
    if args[0].ty != Type::Date {
        return Err(TypeError::new(
            "`date_add` needs a time and an INTERVAL, or a DATE and days".into(),
        ));
    }
    Expr::arithmetic(Arithmetic::Add, args[0].clone(), args[1].clone())
}

fn last_day(args: &[Expr]) -> Result<Expr, TypeError> {
    Ok(Expr::call(
        &LAST_DAY,
        vec![timestamp(&args[0], "last_day")?],
        Type::Date,
    ))
}
