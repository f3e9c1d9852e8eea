//! Between UTC and what a zone's clocks show.

use arrow_array::ArrayRef;

use super::{civil, timestamp};
use crate::arrays::map;
use crate::expr::evaluate::{Call, Kernel};
use crate::expr::text::integers;
use crate::expr::{Expr, TypeError};
use crate::{Type, Zone};

static LOCAL_TIME: Kernel = Kernel::strict("local_time", |call, arrays| {
    convert(call, arrays, Zone::local)
});
static UTC_TIME: Kernel =
    Kernel::strict("utc_time", |call, arrays| convert(call, arrays, Zone::utc));

fn convert(call: &Call, arrays: &[ArrayRef], by: fn(Zone, i64) -> Option<i64>) -> ArrayRef {
    let converted = |zone, time| by(zone, time).filter(|&time| civil(time).is_some());
    if let Some(zone) = call.args[1].as_zone() {
        return map(&arrays[0], call.ty, |time| converted(zone, time));
    }
    // Finding a zone takes a lock.
    let mut known = foldhash::HashMap::default();
    integers(arrays, call.ty, |row| {
        let zone = known
            .entry(row.text(1))
            .or_insert_with_key(|name| Zone::named(name));
        converted((*zone)?, row.integer(0))
    })
}

fn build(kernel: &'static Kernel, user: &str, time: &Expr, zone: &Expr) -> Result<Expr, TypeError> {
    let message = match zone.as_text() {
        Some(name) if zone.as_zone().is_none() => format!("there is no time zone `{name}`"),
        _ if zone.ty != Type::Text => {
            format!("`{user}` needs the name of a zone, but this is {}", zone.ty)
        }
        _ => {
            return Ok(Expr::call(
                kernel,
                vec![timestamp(time, user)?, zone.clone()],
                Type::Timestamp,
            ));
        }
    };
    Err(TypeError::new(message)
        .help("use a name from the IANA database, such as `America/New_York`"))
}

pub(super) fn local_time(args: &[Expr]) -> Result<Expr, TypeError> {
    build(&LOCAL_TIME, "local_time", &args[0], &args[1])
}

impl Expr {
    pub(in crate::expr) fn as_zone(&self) -> Option<Zone> {
        Zone::named(self.as_text()?)
    }

    /// An instant as the zone's clocks show it, or else a time on those clocks as an instant in UTC.
    pub fn at_time_zone(&self, zone: &Expr, is_instant: bool) -> Result<Expr, TypeError> {
        let kernel = if is_instant { &LOCAL_TIME } else { &UTC_TIME };
        build(kernel, "AT TIME ZONE", self, zone)
    }

    /// Whether DuckDB would call this a `TIMESTAMPTZ`. `is_known` tells that of a column.
    pub fn is_instant(&self, is_known: &dyn Fn(&Expr) -> bool) -> bool {
        match self.as_call().filter(|_| self.ty == Type::Timestamp) {
            Some(("utc_time", _)) => true,
            // Only `to_timestamp` makes a time of a double.
            Some(("make_timestamp", [micros])) => {
                matches!(micros.as_call(), Some(("CAST", [number])) if number.ty == Type::Double)
            }
            Some(("strptime" | "try_strptime", [_, format])) => {
                format.as_text().is_some_and(|format| format.contains("%z"))
            }
            Some(("local_time", _)) => false,
            None => self.ty == Type::Timestamp && is_known(self),
            Some((_, args)) => args.iter().any(|arg| arg.is_instant(is_known)),
        }
    }
}
