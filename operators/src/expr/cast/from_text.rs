//! Reads values from text, as `CAST` does.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, StringArray};
use chrono::NaiveDate;
use chrono::format::{Parsed, StrftimeItems, parse_and_remainder};

use super::fit_integer;
use crate::arrays::collect;
use crate::expr::calendar::{SECOND, micros};
use crate::expr::{decimal, json};
use crate::{DAY, Type};

pub(super) fn from_text(array: &StringArray, to: Type) -> ArrayRef {
    let texts = || array.iter().map(|text| text.map(str::trim_ascii));
    let exacts = || texts().map(|text| parse_exact(text?, to));
    match to {
        Type::Json => Arc::new(StringArray::from_iter(
            (array.iter()).map(|text| text.filter(|text| json::parse(text).is_some())),
        )),
        Type::Boolean => Arc::new(BooleanArray::from_iter(
            exacts().map(|value| Some(value? != 0)),
        )),
        Type::Double => collect(
            to,
            texts().map(|text| fast_float2::parse::<f64, _>(text?).ok()),
            None,
        ),
        Type::Decimal { .. } => collect(to, exacts(), None),
        _ => collect(to, exacts().map(|value| Some(value? as i64)), None),
    }
}

/// A Boolean, an integer, a time or a decimal's units.
pub(in crate::expr) fn parse_exact(text: &str, to: Type) -> Option<i128> {
    Some(match to {
        Type::Boolean => parse_boolean(text)?.into(),
        Type::Integer { bits } => {
            let rounded = || decimal::parse(text, 0)?.try_into().ok();
            fit_integer(text.parse().ok().or_else(rounded)?, bits)?.into()
        }
        Type::Decimal { precision, scale } => {
            decimal::fit(decimal::parse(text, scale)?, precision)?
        }
        Type::Date => timestamp(text)?.0.into(),
        _ => timestamp(text)
            .map(|(midnight, time)| midnight + time)?
            .into(),
    })
}

/// Reads `true`, `t`, `yes`, `y`, `1` and their opposites, in any letter case.
pub fn parse_boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "t", "yes", "y", "1"]) {
        return Some(true);
    }
    among(["false", "f", "no", "n", "0"]).then_some(false)
}

/// A date, year first, and perhaps a time of day, as its midnight and the time since. An offset is
/// read and dropped, as in DuckDB.
fn timestamp(text: &str) -> Option<(i64, i64)> {
    let (date, rest) = ["%Y-%m-%d", "%Y/%m/%d"]
        .iter()
        .find_map(|format| NaiveDate::parse_and_remainder(text, format).ok())?;
    if rest.is_empty() {
        return Some((micros(date), 0));
    }
    let rest = rest.strip_prefix([' ', 'T'])?;
    // By hand, because chrono has no hour 24.
    let (hour, rest) = rest.trim_ascii_start().split_once(':')?;
    let hour: u8 = hour
        .parse()
        .ok()
        .filter(|_| hour.len() <= 2 && !hour.starts_with('+'))?;
    let (parts, zone) = ["%M:%S%.f", "%M"].iter().find_map(|format| {
        let mut parts = Parsed::new();
        let zone = parse_and_remainder(&mut parts, rest, StrftimeItems::new(format)).ok()?;
        Some((parts, zone))
    })?;
    let [minute, second, nanos] = [parts.minute(), parts.second(), parts.nanosecond()]
        .map(|part| i64::from(part.unwrap_or(0)));
    let time = ((i64::from(hour) * 60 + minute) * 60 + second) * SECOND + nanos / 1000;
    let is_offset = zone.strip_prefix(['+', '-']).is_some_and(|offset| {
        offset.len() >= 2
            && offset
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b':')
    });
    let is_zone = is_offset || matches!(zone, "" | "Z" | " UTC");
    (is_zone && second < 60 && time <= DAY).then(|| (micros(date), time))
}
