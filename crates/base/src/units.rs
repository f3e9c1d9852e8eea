//! Quantities as people write them: `250ms`, `64MB`, `120KB/s`, `2Mbit/s`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A quantity that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct UnitError {
    text: String,
    expected: &'static str,
}

impl UnitError {
    fn new(text: &str, expected: &'static str) -> Self {
        let text = text.to_owned();
        Self { text, expected }
    }
}

/// A number of bytes. KB is 1,000 of them, and KiB 1,024.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ByteSize(pub u64);

/// Bytes per second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct ByteRate(pub f64);

impl FromStr for ByteSize {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        parse_bytes(text)
            .map(|bytes| Self(bytes.round() as u64))
            .ok_or_else(|| UnitError::new(text, "a size such as 500KB, 64MB or 2GiB"))
    }
}

impl FromStr for ByteRate {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        text.trim()
            .strip_suffix("/s")
            .and_then(parse_bytes)
            .map(Self)
            .ok_or_else(|| UnitError::new(text, "a rate such as 900B/s, 120KB/s or 2Mbit/s"))
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_bytes(self.0 as f64))
    }
}

impl fmt::Display for ByteRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/s", format_bytes(self.0)))
    }
}

/// Durations stop here, so that adding one to a clock cannot overflow.
const LONGEST_SECONDS: f64 = 100.0 * 366.0 * 86_400.0;

/// Reads `250ms`, `1.5s` or `2 minutes`, up to a century.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    split(text)
        .and_then(|(number, unit)| Some(number * seconds_in(unit)?))
        .filter(|seconds| *seconds <= LONGEST_SECONDS)
        .map(|seconds| Duration::from_micros((seconds * 1e6).round() as u64))
        .ok_or_else(|| UnitError::new(text, "a duration such as 250ms, 5s, 10m or 2h"))
}

/// Writes a duration to three figures, in a form that [`parse_duration`] reads.
pub fn format_duration(duration: Duration) -> String {
    let units = [
        ("d", 86_400.0),
        ("h", 3_600.0),
        ("m", 60.0),
        ("s", 1.0),
        ("ms", 1e-3),
        ("us", 1e-6),
    ];
    scaled(duration.as_secs_f64(), &units, "s")
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit.to_ascii_lowercase().as_str() {
        "us" | "microsecond" | "microseconds" => 1e-6,
        "ms" | "millisecond" | "milliseconds" => 1e-3,
        "s" | "sec" | "second" | "seconds" => 1.0,
        "m" | "min" | "minute" | "minutes" => 60.0,
        "h" | "hour" | "hours" => 3_600.0,
        "d" | "day" | "days" => 86_400.0,
        _ => return None,
    })
}

fn parse_bytes(text: &str) -> Option<f64> {
    let (number, unit) = split(text)?;
    // A bare `b` is refused: some people mean bits by it, and some bytes.
    let (prefix, base) = match unit.strip_suffix("bit") {
        Some(prefix) => (prefix, 0.125),
        None => (unit.strip_suffix('B')?, 1.0),
    };
    let multiple = match prefix.to_ascii_uppercase().as_str() {
        "" => 1_u64,
        "K" => 1_000,
        "M" => 1_000_000,
        "G" => 1_000_000_000,
        "T" => 1_000_000_000_000,
        "KI" => 1 << 10,
        "MI" => 1 << 20,
        "GI" => 1 << 30,
        "TI" => 1 << 40,
        _ => return None,
    };
    Some(number * base * multiple as f64).filter(|bytes| *bytes < i64::MAX as f64)
}

/// Splits off the leading number, which has no sign and no exponent.
fn split(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    Some((number.parse().ok()?, unit.trim_start()))
}

fn format_bytes(bytes: f64) -> String {
    let units = [("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("KB", 1e3)];
    scaled(bytes, &units, "B")
}

/// Writes `value` in the first of `units` that it fills, or else unscaled in `base`.
fn scaled(value: f64, units: &[(&str, f64)], base: &str) -> String {
    let filled = units.iter().find(|(_, size)| value >= *size);
    let (unit, number) = filled.map_or((base, value), |(unit, size)| (unit, value / size));
    let steps = match number {
        100.0.. => 1.0,
        10.0.. => 10.0,
        _ => 100.0,
    };
    format!("{}{unit}", (number * steps).round() / steps)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_sizes_and_rates() {
        assert_eq!("64MB".parse(), Ok(ByteSize(64_000_000)));
        assert_eq!("1.5 KiB".parse(), Ok(ByteSize(1_536)));
        assert_eq!("900B/s".parse(), Ok(ByteRate(900.0)));
        assert_eq!("2Mbit/s".parse(), Ok(ByteRate(250_000.0)));
    }

    #[test]
    fn refuses_what_is_unclear_or_absurd() {
        for text in ["", "64", "MB", "-1MB", "1Mb", "1e3B", "99999999TB", "1é"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
        assert!("1MB".parse::<ByteRate>().is_err());
        for text in ["5", "s", "-1s", "1.2.3s", "9999999999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_what_it_reads() {
        for text in ["0s", "40us", "250ms", "1.5s", "10m", "2h", "3d"] {
            assert_eq!(format_duration(parse_duration(text).unwrap()), text);
        }
        for text in ["0B/s", "900B/s", "12.5KB/s", "1MB/s"] {
            assert_eq!(text.parse::<ByteRate>().unwrap().to_string(), text);
        }
        assert_eq!(parse_duration("1 minute"), Ok(Duration::from_secs(60)));
        assert_eq!(ByteSize(1_234_567).to_string(), "1.23MB");
    }
}
