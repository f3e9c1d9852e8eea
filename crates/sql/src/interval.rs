//! Lengths of time, as `INTERVAL '15' MINUTE`, `INTERVAL '1 hour 30 minutes'` or `'90s'`.

use std::time::Duration;

use sqlparser::ast::{self, Interval, Value};

use super::error::quoted;
use super::names::start;
use super::{Result, SqlError};
use fogline_base::units::parse_duration;

const WEEK_DAYS: u32 = 7;
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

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
