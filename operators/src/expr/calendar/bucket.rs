//! `time_bucket`: the start of the span of a regular series that holds a time.

use super::{Length, timestamp};
use crate::arrays::{Native, map, map_pairs};
use crate::expr::evaluate::Kernel;
use crate::expr::{Expr, TypeError};
use crate::{DAY, Type};

/// Monday 3 January 2000, from which DuckDB counts buckets.
const ORIGIN: i64 = 10_959 * DAY;
/// January 2000, from which it counts buckets of months.
const ORIGIN_MONTH: i64 = 2000 * 12;
const MONTH: Length = Length::Months(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bucket {
    /// In microseconds. One bucket starts `origin` after 1970.
    Fixed { size: i64, origin: i64 },
    /// One bucket starts with January 2000.
    Months { count: i64 },
}

// Each takes a width, a time and perhaps an origin, in its own unit.
static FIXED: Kernel = Kernel::strict("time_bucket", |call, arrays| {
    let origin = origin_in(call.args, ORIGIN);
    map_pairs(arrays, call.ty, |width, time| floor(time, width, origin?))
});
static MONTHS: Kernel = Kernel::strict("month_bucket", |call, arrays| {
    let (width, origin) = (
        call.args[0].as_integer(),
        origin_in(call.args, ORIGIN_MONTH),
    );
    map(&arrays[1], call.ty, |time| {
        MONTH.start(floor(MONTH.number(time)?, width?, origin?)?)
    })
});

fn origin_in(args: &[Expr], usual: i64) -> Option<i64> {
    args.get(2).map_or(Some(usual), Expr::as_integer)
}

fn floor(value: i64, width: i64, origin: i64) -> Option<i64> {
    value.checked_sub(value.checked_sub(origin)?.checked_rem_euclid(width)?)
}

/// Of a width in microseconds, a time and perhaps the time at which one bucket starts.
pub(super) fn fixed(args: &[Expr]) -> Result<Expr, TypeError> {
    build(&FIXED, args[0].as_integer().unwrap_or(0), &args[1..], Some)
}

fn build(
    kernel: &'static Kernel,
    width: i64,
    times: &[Expr],
    in_unit: fn(i64) -> Option<i64>,
) -> Result<Expr, TypeError> {
    if width <= 0 {
        return Err(TypeError::new("a bucket must be longer than zero".into()));
    }
    let mut operands = vec![
        Expr::native(width, Type::BIGINT),
        timestamp(&times[0], "time_bucket")?,
    ];
    if let Some(origin) = times.get(1) {
        let origin = timestamp(origin, "time_bucket")?;
        let constant = origin.value().filter(|value| value.null_count() == 0);
        let origin = constant
            .and_then(|value| in_unit(i64::values(value)[0]))
            .ok_or_else(|| TypeError::new("`time_bucket` needs a constant origin".into()))?;
        operands.push(Expr::native(origin, Type::BIGINT));
    }
    let start = Expr::call(kernel, operands, Type::Timestamp);
    if times.iter().all(|time| time.ty == Type::Date) {
        return start.cast(Type::Date);
    }
    Ok(start)
}

impl Expr {
    /// `time_bucket` by `count` months, of a time and perhaps one in a bucket's first month.
    pub fn month_bucket(count: i64, times: &[Expr]) -> Result<Expr, TypeError> {
        build(&MONTHS, count, times, |origin| MONTH.number(origin))
    }

    /// `time_bucket` by `size` microseconds, with each bucket `offset` later than is usual.
    pub fn offset_bucket(size: i64, time: Expr, offset: i64) -> Result<Expr, TypeError> {
        let origin = Expr::native(ORIGIN.saturating_add(offset), Type::Timestamp);
        build(&FIXED, size, &[time, origin], Some)
    }

    /// The buckets and the time, if this is a `time_bucket` that a [`Bucket`] describes.
    pub fn as_time_bucket(&self) -> Option<(Bucket, &Expr)> {
        let (name, args) = self.as_call()?;
        let width = args.first()?.as_integer()?;
        let bucket = if name == FIXED.name {
            Bucket::Fixed {
                size: width,
                origin: origin_in(args, ORIGIN)?,
            }
        } else if name == MONTHS.name
            && (origin_in(args, ORIGIN_MONTH)? - ORIGIN_MONTH) % width == 0
        {
            Bucket::Months { count: width }
        } else {
            return None;
        };
        Some((bucket, &args[1]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_tells_its_buckets() {
        let time = Expr::column(3, Type::Timestamp);
        let bucket = |call: Result<Expr, TypeError>| {
            let call = call.unwrap();
            let (bucket, of) = call.as_time_bucket()?;
            assert_eq!(*of, time);
            Some(bucket)
        };
        let days = |origin| Some(Bucket::Fixed { size: DAY, origin });
        assert_eq!(
            bucket(fixed(&[Expr::microseconds(DAY), time.clone()])),
            days(ORIGIN)
        );
        assert_eq!(
            bucket(Expr::offset_bucket(DAY, time.clone(), 5)),
            days(ORIGIN + 5)
        );
        let quarters = |origin| bucket(Expr::month_bucket(3, &[time.clone(), Expr::text(origin)]));
        assert_eq!(quarters("1999-04-01"), Some(Bucket::Months { count: 3 }));
        assert_eq!(quarters("1999-05-01"), None);
    }
}
