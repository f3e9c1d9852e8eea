//! The parts of a timestamp: `extract`, `date_trunc`, `date_diff`, and the time in another zone.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike};

use super::epoch::epoch;
use super::evaluate::{Call, Kernel};
use super::{Expr, TypeError};
use crate::arrays::{map, map_pairs};
use crate::window::local;
use crate::{DAY, Type, Zone};

pub(super) const SECOND: i64 = 1_000_000;
/// The first Monday after the epoch.
const MONDAY: i64 = 4 * DAY;
/// Monday 3 January 2000, from which DuckDB counts buckets.
const BUCKET_ORIGIN: i64 = 10_959 * DAY;

#[derive(Clone, Copy)]
enum Length {
    Microseconds(i64),
    Months(i64),
}

struct Part {
    names: &'static [&'static str],
    read: fn(NaiveDateTime) -> i64,
    /// `None` if it is no unit of time.
    length: Option<Length>,
}

const fn part(
    names: &'static [&'static str],
    length: Option<Length>,
    read: fn(NaiveDateTime) -> i64,
) -> Part {
    Part {
        names,
        read,
        length,
    }
}

const fn fixed(microseconds: i64) -> Option<Length> {
    Some(Length::Microseconds(microseconds))
}

fn micros_of_minute(time: NaiveDateTime) -> i64 {
    i64::from(time.second()) * SECOND + i64::from(time.nanosecond() / 1000)
}

static PARTS: &[Part] = &[
    part(&["year"], Some(Length::Months(12)), |time| {
        time.year().into()
    }),
    part(&["quarter"], Some(Length::Months(3)), |time| {
        time.quarter().into()
    }),
    part(&["month"], Some(Length::Months(1)), |time| {
        time.month().into()
    }),
    part(&["week", "weekofyear"], fixed(7 * DAY), |time| {
        time.iso_week().week().into()
    }),
    part(&["day", "dayofmonth"], fixed(DAY), |time| time.day().into()),
    part(&["hour"], fixed(3600 * SECOND), |time| time.hour().into()),
    part(&["minute"], fixed(60 * SECOND), |time| time.minute().into()),
    part(&["second"], fixed(SECOND), |time| time.second().into()),
    part(&["millisecond"], fixed(1000), |time| {
        micros_of_minute(time) / 1000
    }),
    part(&["microsecond"], fixed(1), micros_of_minute),
    part(&["dow", "dayofweek", "weekday"], None, |time| {
        time.weekday().num_days_from_sunday().into()
    }),
    part(&["isodow"], None, |time| {
        time.weekday().number_from_monday().into()
    }),
    part(&["doy", "dayofyear"], None, |time| time.ordinal().into()),
];

fn find(name: &str) -> Option<&'static Part> {
    let name = name.to_ascii_lowercase();
    PARTS.iter().find(|part| {
        part.names
            .contains(&name.strip_suffix('s').unwrap_or(&name))
    })
}

/// The part that a call's last argument names.
fn part_of(call: &Call) -> Option<&'static Part> {
    find(call.args.last()?.as_text()?)
}

pub(super) fn civil(time: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(time).map(|time| time.naive_utc())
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
                Some(NaiveDateTime::from(date).and_utc().timestamp_micros())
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
static TIME_BUCKET: Kernel = Kernel::strict("time_bucket", |call, arrays| {
    map_pairs(arrays, call.ty, |width: i64, time: i64| {
        time.checked_sub(time.checked_sub(BUCKET_ORIGIN)?.checked_rem_euclid(width)?)
    })
});
static LOCAL_TIME: Kernel = Kernel::strict("local_time", |call, arrays| {
    let zone = call.args[1].as_zone();
    map(&arrays[0], call.ty, |time| {
        Some(local(zone?, time)?.and_utc().timestamp_micros())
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

pub(super) fn date_part(args: &[Expr]) -> Result<Expr, TypeError> {
    match args[0].as_text() {
        Some(name) if name.eq_ignore_ascii_case("epoch") => epoch(&args[1..]),
        _ => by_part(&DATE_PART, args, Type::BIGINT),
    }
}

pub(super) fn date_trunc(args: &[Expr]) -> Result<Expr, TypeError> {
    by_part(&DATE_TRUNC, args, Type::Timestamp)
}

pub(super) fn date_diff(args: &[Expr]) -> Result<Expr, TypeError> {
    by_part(&DATE_DIFF, args, Type::BIGINT)
}

/// Of a width in microseconds, and a time.
pub(super) fn time_bucket(args: &[Expr]) -> Result<Expr, TypeError> {
    let Some(width) = args[0].as_integer().filter(|&width| width > 0) else {
        return Err(TypeError::new("a bucket must be longer than zero".into()));
    };
    let operands = vec![
        Expr::microseconds(width),
        timestamp(&args[1], "time_bucket")?,
    ];
    let start = Expr::call(&TIME_BUCKET, operands, Type::Timestamp);
    match args[1].ty {
        Type::Date => start.cast(Type::Date),
        _ => Ok(start),
    }
}

pub(super) fn local_time(args: &[Expr]) -> Result<Expr, TypeError> {
    if args[1].as_zone().is_none() {
        return Err(TypeError::new(
            "`local_time` needs a constant time zone, such as 'America/New_York'".into(),
        ));
    }
    Ok(Expr::call(
        &LOCAL_TIME,
        vec![timestamp(&args[0], "local_time")?, args[1].clone()],
        Type::Timestamp,
    ))
}

impl Expr {
    pub(super) fn as_zone(&self) -> Option<Zone> {
        Zone::named(self.as_text()?)
    }
}
