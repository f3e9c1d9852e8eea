//! Lengths of time, as `INTERVAL '15' MINUTE`, `INTERVAL '1 hour 30 minutes'` or `'90s'`.

use std::time::Duration;

use sqlparser::ast::{self, Interval, Value};

use super::error::quoted;
use super::names::start;
use super::{Result, SqlError};
use fogline_base::units::parse_duration;

const WEEK_DAYS: u32 = 7;
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);
const MOST_MONTHS: i64 = 1200;

/// A length that may be negative, and may depend on the calendar.
#[derive(Clone, Copy, Default)]
pub(super) struct Length {
    pub months: i64,
    pub microseconds: i64,
}

impl Length {
    pub(super) fn of(written: &ast::Expr) -> Result<Length> {
        spelling(written).as_deref().and_then(Length::parse).ok_or_else(|| {
            SqlError::new(format!("{} is not a length of time", quoted(written)), start(written))
                .help("write it as `INTERVAL '15' MINUTE` or `INTERVAL '1 month 2 days'`, with whole months, up to a century")
        })
    }

    pub(super) fn parse(text: &str) -> Option<Length> {
        let (mut words, mut total) = (text.split_whitespace().peekable(), Length::default());
        words.peek()?;
        while let Some(word) = words.next() {
            let (sign, count) = word
                .strip_prefix('-')
                .map_or((1, word), |count| (-1, count));
            let unit = words
                .next_if(|unit| unit.starts_with(char::is_alphabetic))
                .unwrap_or_default();
            if let Some(months) = months_in(unit) {
                total.months += sign * months * i64::from(count.parse::<u16>().ok()?);
                continue;
            }
            let fixed = match count.split(':').collect::<Vec<_>>()[..] {
                [hours, minutes] if unit.is_empty() => format!("{hours} h {minutes} m"),
                [hours, minutes, seconds] if unit.is_empty() => {
                    format!("{hours} h {minutes} m {seconds} s")
                }
                _ => format!("{count} {unit}"),
            };
            total.microseconds = total
                .microseconds
                .checked_add(sign * parse(&fixed)?.as_micros() as i64)?;
        }
        let fixed = Duration::from_micros(total.microseconds.unsigned_abs());
        (total.months.abs() <= MOST_MONTHS && fixed <= LONGEST).then_some(total)
    }

    pub(super) fn negated(self) -> Length {
        Length {
            months: -self.months,
            microseconds: -self.microseconds,
        }
    }
}

fn months_in(unit: &str) -> Option<i64> {
    Some(match unit.to_ascii_lowercase().trim_end_matches('s') {
        "month" | "mon" => 1,
        "quarter" => 3,
        "year" | "yr" | "y" => 12,
        "decade" => 120,
        "century" | "centurie" => MOST_MONTHS,
        _ => return None,
    })
}

/// `None` unless it is one or more whole months and nothing else.
pub(crate) fn months(written: &ast::Expr) -> Result<Option<i64>> {
    let Length {
        months,
        microseconds,
    } = Length::of(written)?;
    Ok((months > 0 && microseconds == 0).then_some(months))
}

pub(super) fn duration(expr: &ast::Expr) -> Result<Duration> {
    spelling(expr).as_deref().and_then(parse).ok_or_else(|| {
        SqlError::new(format!("{} is not a fixed length of time", quoted(expr)), start(expr))
            .help("write it as `INTERVAL '15' MINUTE` or `'15 minutes'`, in units from microseconds to weeks, up to a century")
    })
}

pub(super) fn microseconds(expr: &ast::Expr) -> Result<i64> {
    // A century is far inside the range.
    Ok(duration(expr)?.as_micros() as i64)
}

/// The text of a quoted string or a number.
pub(super) fn constant_text(expr: &ast::Expr) -> Option<&str> {
    match expr {
        ast::Expr::Value(constant) => match &constant.value {
            Value::SingleQuotedString(text) | Value::Number(text, _) => Some(text),
            _ => None,
        },
        _ => None,
    }
}

fn spelling(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Interval(Interval {
            value,
            leading_field,
            leading_precision: None,
            last_field: None,
            fractional_seconds_precision: None,
        }) => {
            let unit = leading_field
                .as_ref()
                .map(ToString::to_string)
                .unwrap_or_default();
            Some(format!("{} {unit}", constant_text(value)?))
        }
        _ => constant_text(expr).map(str::to_owned),
    }
}

fn parse(text: &str) -> Option<Duration> {
    let words: Vec<_> = text.split_whitespace().collect();
    let mut parts = words.chunks(2).map(|part| match part {
        [count, unit] if unit.to_ascii_lowercase().trim_end_matches('s') == "week" => {
            Some(parse_duration(&format!("{count} days")).ok()? * WEEK_DAYS)
        }
        _ => parse_duration(&part.join(" ")).ok(),
    });
    let first = parts.next()??;
    parts
        .try_fold(first, |total, part| total.checked_add(part?))
        .filter(|total| *total <= LONGEST)
}
