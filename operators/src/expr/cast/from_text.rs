//! Reads values from text, as `CAST` does.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, StringArray};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

use super::fit_integer;
use crate::Type;
use crate::arrays::collect;
use crate::expr::decimal;

pub(super) fn from_text(array: &StringArray, to: Type) -> ArrayRef {
    let texts = array.iter().map(|text| text.map(str::trim_ascii));
    let micros = |time: NaiveDateTime| time.and_utc().timestamp_micros();
    match to {
        Type::Boolean => Arc::new(BooleanArray::from_iter(
            texts.map(|text| parse_boolean(text?)),
        )),
        Type::Integer { bits } => collect(
            to,
            texts.map(|text| fit_integer(decimal::parse(text?, 0)?.try_into().ok()?, bits)),
            None,
        ),
        Type::Double => collect(
            to,
            texts.map(|text| fast_float2::parse::<f64, _>(text?).ok()),
            None,
        ),
        Type::Decimal { precision, scale } => collect(
            to,
            texts.map(|text| decimal::fit(decimal::parse(text?, scale)?, precision)),
            None,
        ),
        Type::Date => collect(
            to,
            texts.map(|text| Some(micros(timestamp(text?)?.date().into()))),
            None,
        ),
        _ => collect(to, texts.map(|text| timestamp(text?).map(micros)), None),
    }
}

/// Reads `true`, `t`, `yes`, `y`, `1` and their opposites, in any letter case.
pub fn parse_boolean(text: &str) -> Option<bool> {
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if among(["true", "t", "yes", "y", "1"]) {
        return Some(true);
    }
    among(["false", "f", "no", "n", "0"]).then_some(false)
}

/// A date, year first, and perhaps a time of day. An offset is read and dropped, as in DuckDB.
fn timestamp(text: &str) -> Option<NaiveDateTime> {
    let (date, rest) = ["%Y-%m-%d", "%Y/%m/%d"]
        .iter()
        .find_map(|format| NaiveDate::parse_and_remainder(text, format).ok())?;
    if rest.is_empty() {
        return Some(date.into());
    }
    let rest = rest.strip_prefix([' ', 'T'])?;
    let (time, zone) = ["%H:%M:%S%.f", "%H:%M"]
        .iter()
        .find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
    let is_offset = zone.strip_prefix(['+', '-']).is_some_and(|offset| {
        offset.len() >= 2
            && offset
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b':')
    });
    (is_offset || matches!(zone, "" | "Z" | " UTC")).then(|| date.and_time(time))
}
