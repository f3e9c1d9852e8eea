//! What the plain values of one column have in common.

use std::ops::Range;

use fogline_operators::Type;

use super::names;
use crate::format::chunk::excerpt;
use crate::format::values::{
    DateOrder, Notation, PlainTimestamps, Problem, calendar_time, date_order_evidence, double,
    evident_unit, is_missing, plain_numeral,
};

/// The years 2000 to 2099, in seconds. A number outside them is seldom a time.
const LIKELY_TIMES: Range<i128> = 946_684_800..4_102_444_800;
/// A double holds every whole number of this many digits.
const EXACT_DIGITS: usize = 15;
/// With a plus sign, as many digits make a telephone number.
const PHONE_DIGITS: usize = 8;
/// So many words settle that a column is text. Fewer may be a row of units above its numbers.
const TELLING_WORDS: usize = 8;

/// How a format has given a value.
#[derive(Clone, Copy)]
pub enum Written {
    /// As CSV does, which has only text.
    Untyped(Notation),
    /// As a number or a boolean.
    Literal,
    /// As text, by a format that could have written a number.
    Quoted,
}

/// What the columns of a table must agree on, and what they have to say.
#[derive(Default)]
pub struct Context {
    /// Whether any values may yet follow.
    pub is_live: bool,
    pub date_order: Option<DateOrder>,
    pub needs_date_order: bool,
    /// In nanoseconds, for each column of numbers that are times.
    pub epoch_units: Vec<i64>,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Scalars {
    /// The type that Parquet files give it.
    stored: Option<Type>,
    has_booleans: bool,
    numbers: Option<Numbers>,
    /// Whether a number has been written as one, which `"1.10"` alone is not.
    has_unquoted_number: bool,
    has_non_finite: bool,
    times: Option<Times>,
    /// The first value that is nothing but text, and what kept it from being more.
    text: Option<(String, Option<Problem>)>,
    words: usize,
    plain_times: PlainTimestamps,
}

struct Numbers {
    has_fractions: bool,
    exceeds_64_bits: bool,
    most_digits: usize,
    /// The one in which they are all likely times.
    epoch_unit: Option<i64>,
}

#[derive(Default)]
struct Times {
    has_time_of_day: bool,
    /// Whether some value can only be read day first, and month first.
    proves: [bool; 2],
    /// The first value that needs an order and proves none.
    doubt: Option<(String, Problem)>,
}

impl Scalars {
    pub fn add(&mut self, value: &[u8], written: Written) {
        let value = value.trim_ascii();
        if self.words == TELLING_WORDS || value.is_empty() {
            return;
        }
        // `19/03/2025 09:10:00` reads as quickly, but tells the order of other dates.
        if value.get(4) == Some(&b'-') && self.plain_times.read(value).is_some() {
            self.times.get_or_insert_default().has_time_of_day = true;
            return;
        }
        let notation = match written {
            Written::Untyped(notation) => notation,
            Written::Literal | Written::Quoted => Notation::default(),
        };
        let is_quoted = matches!(written, Written::Quoted);
        let problem = match self.add_number(value, &notation) {
            Ok(()) => return self.has_unquoted_number |= !is_quoted,
            Err(problem) => problem,
        };
        if value.eq_ignore_ascii_case(b"true") || value.eq_ignore_ascii_case(b"false") {
            self.has_booleans = true;
        } else if double(value).is_ok_and(|number| !number.is_finite())
            && !value.iter().any(u8::is_ascii_digit)
        {
            self.has_non_finite = true;
        } else if !is_missing(value) && !self.add_time(value) {
            (self.text).get_or_insert_with(|| (excerpt(value, 60), problem));
            self.words += 1;
        }
    }

    pub fn add_stored(&mut self, ty: Type) {
        self.stored = Some(self.stored.map_or(ty, |known| widest(known, ty)));
    }

    /// The error has any option that would make it a number.
    fn add_number(&mut self, value: &[u8], notation: &Notation) -> Result<(), Option<Problem>> {
        let numeral = plain_numeral(value, notation).map_err(Some)?;
        let unsigned = match &numeral[..] {
            [b'-' | b'+', rest @ ..] => rest,
            all => all,
        };
        let digits = unsigned.iter().take_while(|c| c.is_ascii_digit()).count();
        let is_whole = digits == unsigned.len();
        // A postcode or a telephone number would lose its first sign.
        let is_code = matches!(unsigned, [b'0', b'0'..=b'9', ..] if is_whole)
            || is_whole && numeral.starts_with(b"+") && digits >= PHONE_DIGITS
            || is_whole && digits > Type::MAX_PRECISION.into();
        if is_code || unsigned.is_empty() {
            return Err(None);
        }
        match (!is_whole).then(|| double(&numeral)) {
            None => {}
            Some(Ok(number)) if number.is_finite() => {}
            Some(other) => return Err(other.err().filter(|&own| own == Problem::DecimalComma)),
        }
        let whole = || {
            let text = &numeral[..numeral.len() - unsigned.len() + digits];
            str::from_utf8(text).ok()?.parse::<i64>().ok()
        };
        let unit = || whole().and_then(likely_unit);
        let numbers = self.numbers.get_or_insert_with(|| Numbers {
            has_fractions: false,
            exceeds_64_bits: false,
            most_digits: 0,
            epoch_unit: unit(),
        });
        numbers.has_fractions |= !is_whole;
        numbers.exceeds_64_bits |= digits > EXACT_DIGITS && whole().is_none();
        numbers.most_digits = numbers.most_digits.max(digits);
        numbers.epoch_unit.take_if(|known| unit() != Some(*known));
        Ok(())
    }

    fn add_time(&mut self, value: &[u8]) -> bool {
        let reads = |order| {
            let notation = Notation {
                date_order: Some(order),
                ..Notation::default()
            };
            calendar_time(value, &notation).is_ok()
        };
        if is_version(value) || !reads(DateOrder::DayFirst) && !reads(DateOrder::MonthFirst) {
            return false;
        }
        let times = self.times.get_or_insert_default();
        // ISO 8601's basic format has no colon.
        times.has_time_of_day |= value.contains(&b':') || matches!(value.get(8), Some(b'T' | b't'));
        match date_order_evidence(value) {
            Ok(Some(order)) => times.proves[usize::from(order == DateOrder::MonthFirst)] = true,
            Ok(None) => {}
            Err(problem) => {
                (times.doubt).get_or_insert_with(|| (excerpt(value, 60), problem));
            }
        }
        true
    }

    /// Whether its values are times that can only be read day first, and month first.
    pub fn date_orders(&self) -> [bool; 2] {
        let times = self.times.as_ref().filter(|_| self.text.is_none());
        times.map_or([false; 2], |times| times.proves)
    }

    pub fn ty(&self, name: &str, context: &mut Context) -> Type {
        match (self.stored, self.parsed_type(name, context)) {
            (Some(stored), Some(parsed)) => widest(stored, parsed),
            (stored, parsed) => stored.or(parsed).unwrap_or(Type::Text),
        }
    }

    /// `None` without a value to go by.
    fn parsed_type(&self, name: &str, context: &mut Context) -> Option<Type> {
        let kinds = (&self.numbers, &self.times, self.has_booleans);
        if let Some((value, problem)) = &self.text {
            let why = match problem {
                Some(problem) => format!("`{value}` {problem}"),
                None if self.has_unquoted_number || self.times.is_some() => {
                    format!("it also holds `{value}`")
                }
                None => return Some(Type::Text),
            };
            return Some(as_text(name, &why, context));
        }
        Some(match kinds {
            (None, None, false) => return None,
            (None, None, true) if !self.has_non_finite => Type::Boolean,
            (Some(numbers), None, false) => self.number_type(numbers, name, context),
            (None, Some(times), false) if !self.has_non_finite => times.ty(name, context),
            _ => as_text(name, "its values are of several types", context),
        })
    }

    fn number_type(&self, numbers: &Numbers, name: &str, context: &mut Context) -> Type {
        let unit = numbers.epoch_unit.filter(|_| !self.has_non_finite);
        if let Some(unit) = unit.filter(|_| names::suggests_time(name)) {
            context.epoch_units.push(unit);
            return Type::Timestamp;
        }
        // A sensor that has sent 21 may send 21.5 next.
        let may_get_fractions =
            context.is_live && numbers.most_digits <= EXACT_DIGITS && !names::suggests_count(name);
        if !self.has_unquoted_number && numbers.has_fractions {
            as_text(
                name,
                "its numbers are in quotes, though DOUBLE would read them",
                context,
            )
        } else if !self.has_unquoted_number {
            Type::Text
        } else if numbers.has_fractions || self.has_non_finite || may_get_fractions {
            Type::Double
        } else if numbers.exceeds_64_bits {
            Type::widest_decimal(0)
        } else {
            Type::BIGINT
        }
    }
}

impl Times {
    fn ty(&self, name: &str, context: &mut Context) -> Type {
        match (&self.doubt, context.date_order) {
            _ if self.proves == [true; 2] => {
                return as_text(
                    name,
                    "some dates have the day first, some the month",
                    context,
                );
            }
            (Some((value, problem)), None) => {
                return as_text(name, &format!("`{value}` {problem}"), context);
            }
            _ => context.needs_date_order |= self.doubt.is_some() || self.proves.contains(&true),
        }
        match self.has_time_of_day {
            true => Type::Timestamp,
            false => Type::Date,
        }
    }
}

fn as_text(name: &str, why: &str, context: &mut Context) -> Type {
    context.notes.push(format!("`{name}` is VARCHAR: {why}"));
    Type::Text
}

/// As `1.13.10` is, which could be read as a date.
fn is_version(value: &[u8]) -> bool {
    let parts = || value.split(|&byte| byte == b'.');
    value.len() < "13.01.24".len() && parts().count() == 3 && parts().all(|part| part.len() <= 2)
}

fn likely_unit(count: i64) -> Option<i64> {
    let seconds = |unit: i64| i128::from(count) * i128::from(unit) / 1_000_000_000;
    evident_unit(count).filter(|&unit| LIKELY_TIMES.contains(&seconds(unit)))
}

/// A type that can read the values of both.
fn widest(one: Type, other: Type) -> Type {
    match (one, other) {
        _ if one == other => one,
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => Type::Timestamp,
        (Type::Decimal { scale, .. }, Type::BIGINT)
        | (Type::BIGINT, Type::Decimal { scale, .. }) => Type::widest_decimal(scale),
        (Type::Decimal { scale, .. }, Type::Decimal { scale: more, .. }) => {
            Type::widest_decimal(scale.max(more))
        }
        _ if one.is_numeric() && other.is_numeric() => Type::Double,
        _ => Type::Text,
    }
}
