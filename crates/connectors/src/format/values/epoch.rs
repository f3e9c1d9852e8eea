//! Times that are written as plain numbers.

use std::ops::Range;

use fogline_operators::DAY;

use super::timestamp::{SECOND, in_zone};
use super::{EpochUnit, Notation, Problem, number, numeral};

/// The serial number of 1970-01-01.
const SERIAL_OF_EPOCH: i64 = 25_569;
/// That of 1900-03-01. Spreadsheets disagree on earlier days, and a time of day alone has no date.
const FIRST_SERIAL: f64 = 61.0;

/// In nanoseconds.
const UNITS: [i64; 4] = [1_000_000_000, 1_000_000, 1_000, 1];
/// From 1973 to 2286, where a number makes sense in one unit only.
const EVIDENT: Range<i64> = 100_000_000 * SECOND..10_000_000_000 * SECOND;

/// The nanoseconds in the one unit that gives `count` a likely year.
pub fn evident_unit(count: i64) -> Option<i64> {
    let micros = |unit: i64| i64::try_from(i128::from(count) * i128::from(unit) / 1000);
    UNITS
        .into_iter()
        .find(|&unit| micros(unit).is_ok_and(|time| EVIDENT.contains(&time)))
}

/// Microseconds since 1970, which may lie outside the years that a timestamp can have.
pub fn time(text: &[u8], notation: &Notation) -> Result<i64, Problem> {
    let text = numeral::plain(text, notation).map_err(|_| Problem::NotTime)?;
    let millionths = number::scaled(&text, 6).map_err(|_| Problem::NotTime)?;
    let micros = |unit_nanos: i64| {
        i64::try_from(millionths.checked_mul(unit_nanos.into())? / 1_000_000_000).ok()
    };
    let utc = match notation.epoch_unit {
        Some(EpochUnit::Spreadsheet) => return serial(number::double(&text)?),
        Some(EpochUnit::Nanoseconds(unit)) => micros(unit).ok_or(Problem::OutOfRange)?,
        None => UNITS
            .into_iter()
            .filter_map(micros)
            .find(|time| EVIDENT.contains(time))
            .ok_or(Problem::EpochUnit)?,
    };
    Ok(in_zone(utc, notation.timezone))
}

/// To the millisecond, as a spreadsheet keeps it: a fraction of a day is seldom exact.
fn serial(days: f64) -> Result<i64, Problem> {
    let millis = (days * (DAY / 1000) as f64).round() as i64;
    let micros = millis.checked_mul(1000).filter(|_| days >= FIRST_SERIAL);
    Ok(micros.ok_or(Problem::OutOfRange)? - SERIAL_OF_EPOCH * DAY)
}
