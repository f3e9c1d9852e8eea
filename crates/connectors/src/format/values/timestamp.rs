//! Reading dates and times.

use std::ops::RangeInclusive;

use chrono::{Month, NaiveDate, NaiveTime};
use fogline_operators::{DAY, Zone};

use super::{DateOrder, Notation, Problem, epoch, number};

pub(super) const SECOND: i64 = 1_000_000;

/// The years 1 to 9999, in microseconds since 1970.
pub const TIMESTAMPS: RangeInclusive<i64> = -62_135_596_800 * SECOND..=253_402_300_800 * SECOND - 1;

/// Reads `2015-12-01 08:15:00`, with up to six decimals, and nothing else, quickly.
/// Neighbouring rows mostly share their date, so the last one is remembered.
#[derive(Debug)]
pub struct PlainTimestamps {
    date: [u8; 10],
    midnight: i64,
}

impl Default for PlainTimestamps {
    fn default() -> Self {
        PlainTimestamps {
            date: *b"1970-01-01",
            midnight: 0,
        }
    }
}

impl PlainTimestamps {
    #[inline(always)]
    pub fn read(&mut self, text: &[u8]) -> Option<i64> {
        let (date, [b' ' | b'T', time @ ..]) = text.split_first_chunk::<10>()? else {
            return None;
        };
        let (time, fraction) = time.split_first_chunk()?;
        let micros = match fraction {
            [] => 0,
            [b'.', digits @ ..]
                if (1..=6).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit) =>
            {
                value(digits) * [0, 100_000, 10_000, 1_000, 100, 10, 1][digits.len()]
            }
            _ => return None,
        };
        let digits = u64::from_le_bytes(*time) ^ u64::from_le_bytes(*b"00:00:00");
        if !number::all_digits(digits) || digits & 0x0000_ff00_00ff_0000 != 0 {
            return None;
        }
        let [hour, _, _, minute, _, _, second, _] =
            (digits * 10 + (digits >> 8)).to_le_bytes().map(i64::from);
        if hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        if *date != self.date {
            self.remember(date)?;
        }
        Some(self.midnight + (hour * 3600 + minute * 60 + second) * SECOND + micros)
    }

    #[inline(never)]
    fn remember(&mut self, date: &[u8; 10]) -> Option<()> {
        let parts = [&date[..4], &date[5..7], &date[8..]];
        let is_iso = [date[4], date[7]] == *b"--"
            && parts.iter().all(|part| part.iter().all(u8::is_ascii_digit));
        let mut cursor = Cursor(date);
        self.midnight = midnight(match parts.map(|part| is_iso.then(|| value(part) as u32)) {
            [Some(year @ 1..), Some(month), Some(day)] => {
                NaiveDate::from_ymd_opt(year as i32, month, day)?
            }
            _ => cursor.date(None).ok().filter(|_| cursor.0.is_empty())?,
        });
        self.date = *date;
        Some(())
    }
}

/// Reads any spelling of a time, as microseconds since 1970.
pub fn timestamp(text: &[u8], notation: &Notation) -> Result<i64, Problem> {
    let time = match calendar_time(text, notation) {
        Err(Problem::NotTime) => epoch::time(text, notation),
        other => other,
    }?;
    TIMESTAMPS
        .contains(&time)
        .then_some(time)
        .ok_or(Problem::OutOfRange)
}

/// Whether `text` is a date, perhaps with a time, and not a mere number.
pub fn is_calendar_time(text: &[u8]) -> bool {
    let time = calendar_time(text.trim_ascii(), &Notation::default());
    !matches!(time, Err(Problem::NotTime | Problem::ShortYear))
}

/// The order that `text` proves, if any; an error if it needs one and proves none.
pub fn date_order_evidence(text: &[u8]) -> Result<Option<DateOrder>, Problem> {
    if Cursor(text.trim_ascii()).date(None) == Err(Problem::ShortYear) {
        return Err(Problem::ShortYear);
    }
    let read = |order| Cursor(text.trim_ascii()).date(Some(order)).ok();
    match (read(DateOrder::DayFirst), read(DateOrder::MonthFirst)) {
        (Some(_), None) => Ok(Some(DateOrder::DayFirst)),
        (None, Some(_)) => Ok(Some(DateOrder::MonthFirst)),
        (one, other) if one != other => Err(Problem::DayOrMonth),
        _ => Ok(None),
    }
}

/// What clocks in `zone` show at the instant `utc`.
pub fn in_zone(utc: i64, zone: Zone) -> i64 {
    let local = zone.local(utc).filter(|_| TIMESTAMPS.contains(&utc));
    local.unwrap_or(utc)
}

pub fn calendar_time(text: &[u8], notation: &Notation) -> Result<i64, Problem> {
    let extended = with_separators(text);
    let mut cursor = Cursor(extended.as_deref().unwrap_or(text));
    let midnight = midnight(cursor.date(notation.date_order)?);
    if cursor.0.is_empty() {
        return Ok(midnight);
    }
    let written = midnight + cursor.time_of_day().ok_or(Problem::NotTime)?;
    if cursor.0.is_empty() {
        return Ok(written);
    }
    let offset = cursor
        .offset()
        .filter(|_| cursor.0.is_empty())
        .ok_or(Problem::NotTime)?;
    Ok(in_zone(written - offset, notation.timezone))
}

/// ISO 8601's basic format, `20240113T100000Z`, in its extended one.
fn with_separators(text: &[u8]) -> Option<Vec<u8>> {
    let (date, [b'T' | b't', rest @ ..]) = text.split_first_chunk::<8>()? else {
        return None;
    };
    let (time, rest) = rest.split_first_chunk::<6>()?;
    let date = [&date[..4], &date[4..6], &date[6..]].join(&b'-');
    let time = [&time[..2], &time[2..4], &time[4..]].join(&b':');
    let is_basic = text[..8].iter().chain(&text[9..15]).all(u8::is_ascii_digit);
    is_basic.then(|| [&date[..], b"T", &time, rest].concat())
}

fn midnight(date: NaiveDate) -> i64 {
    date.and_time(NaiveTime::MIN).and_utc().timestamp_micros()
}

/// The text that is left to read.
struct Cursor<'a>(&'a [u8]);

/// One of the three parts of a date.
#[derive(Clone, Copy)]
enum Part {
    Year(i32),
    NamedMonth(u32),
    DayOrMonth(u32),
}

impl<'a> Cursor<'a> {
    fn date(&mut self, order: Option<DateOrder>) -> Result<NaiveDate, Problem> {
        use Part::*;
        let text = self.0;
        let mut parts = self.date_parts().ok_or(Problem::NotTime)?;
        if let [DayOrMonth(_) | NamedMonth(_), middle, DayOrMonth(year)] = parts
            && !matches!(middle, Year(_))
            && let [.., b'0'..=b'9', _] = text[..text.len() - self.0.len()]
        {
            // The year could as well be first, unless the middle part can only be a day.
            if order.is_none() && !matches!(middle, DayOrMonth(13..)) {
                return Err(Problem::ShortYear);
            }
            // The century is POSIX's.
            parts[2] = Year(year as i32 + if year < 69 { 2000 } else { 1900 });
        }
        let date = match parts {
            [
                Year(year),
                DayOrMonth(month) | NamedMonth(month),
                DayOrMonth(day),
            ]
            | [DayOrMonth(day), NamedMonth(month), Year(year)]
            | [NamedMonth(month), DayOrMonth(day), Year(year)] => {
                NaiveDate::from_ymd_opt(year, month, day)
            }
            [DayOrMonth(first), DayOrMonth(second), Year(year)] => {
                let day_first = NaiveDate::from_ymd_opt(year, second, first);
                let month_first = NaiveDate::from_ymd_opt(year, first, second);
                match order {
                    Some(DateOrder::DayFirst) => day_first,
                    Some(DateOrder::MonthFirst) => month_first,
                    None if day_first.or(month_first) == month_first.or(day_first) => {
                        day_first.or(month_first)
                    }
                    None => return Err(Problem::DayOrMonth),
                }
            }
            _ => None,
        };
        date.ok_or(Problem::NotTime)
    }

    fn date_parts(&mut self) -> Option<[Part; 3]> {
        let separator = |byte: &u8| b"-/., ".contains(byte);
        let first = self.date_part()?;
        self.take(2, separator);
        let second = self.date_part()?;
        self.take(2, separator);
        Some([first, second, self.date_part()?])
    }

    fn date_part(&mut self) -> Option<Part> {
        match self.take(5, u8::is_ascii_digit) {
            [] => {
                let name = str::from_utf8(self.take(9, u8::is_ascii_alphabetic)).ok()?;
                Some(Part::NamedMonth(
                    name.parse::<Month>().ok()?.number_from_month(),
                ))
            }
            digits @ ([_] | [_, _]) => Some(Part::DayOrMonth(value(digits) as u32)),
            digits if digits.len() == 4 && digits != b"0000" => {
                Some(Part::Year(value(digits) as i32))
            }
            _ => None,
        }
    }

    fn time_of_day(&mut self) -> Option<i64> {
        if self.take(2, |byte| b"Tt, ".contains(byte)).is_empty() {
            return None;
        }
        let mut hour = self.up_to(24)?;
        let minute = self.skip(":").then(|| self.up_to(59))??;
        let second = if self.skip(":") { self.up_to(59)? } else { 0 };
        let mut micros = 0;
        if self.skip(".") || self.skip(",") {
            let digits = self.take(6, u8::is_ascii_digit);
            micros = value(digits) * 10i64.pow(6 - digits.len() as u32);
            self.take(usize::MAX, u8::is_ascii_digit);
        }
        self.skip(" ");
        let afternoon = self.skip("pm");
        if afternoon || self.skip("am") {
            hour = (hour <= 12).then_some(hour % 12 + 12 * i64::from(afternoon))?;
            self.skip(" ");
        }
        // `24:00:00` is the end of the day.
        Some((hour * 3600 + minute * 60 + second) * SECOND + micros).filter(|&time| time <= DAY)
    }

    /// Microseconds ahead of UTC.
    fn offset(&mut self) -> Option<i64> {
        if (self.skip("z") || self.skip("utc") || self.skip("gmt")) && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.skip("-") {
            -1
        } else {
            self.skip("+").then_some(1)?
        };
        let hours = self.up_to(23)?;
        let minutes = if self.skip(":") || !self.0.is_empty() {
            self.up_to(59)?
        } else {
            0
        };
        Some(sign * (hours * 3600 + minutes * 60) * SECOND)
    }

    /// One or two digits.
    fn up_to(&mut self, limit: i64) -> Option<i64> {
        let digits = self.take(2, u8::is_ascii_digit);
        Some(value(digits)).filter(|&number| !digits.is_empty() && number <= limit)
    }

    fn take(&mut self, limit: usize, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let count = self
            .0
            .iter()
            .take(limit)
            .take_while(|byte| wanted(byte))
            .count();
        let taken;
        (taken, self.0) = self.0.split_at(count);
        taken
    }

    fn skip(&mut self, word: &str) -> bool {
        match self.0.split_at_checked(word.len()) {
            Some((start, rest)) if start.eq_ignore_ascii_case(word.as_bytes()) => {
                self.0 = rest;
                true
            }
            _ => false,
        }
    }
}

fn value(digits: &[u8]) -> i64 {
    digits
        .iter()
        .fold(0, |value, digit| value * 10 + i64::from(digit - b'0'))
}
