//! Reads a time in a format of the query's choosing.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use chrono::format::{Fixed, Item, Parsed, StrftimeItems, parse_and_remainder};
use chrono::{NaiveDate, TimeDelta, Weekday};

use super::display::Notation;
use super::evaluate::{Body, Call, Kernel};
use super::strftime::{FORMAT_HELP, for_chrono};
use super::text::of_texts;
use super::{Expr, TypeError, calendar};
use crate::Type;
use crate::arrays::collect;

/// The letters that chrono reads as DuckDB does.
const READ: &str = "aAbBdGhHIjmMpSTuUVwWXyYz%";

pub(super) static STRPTIME: Kernel =
    Kernel::strict("strptime", |call, arrays| read_all(call, &arrays[0]));

/// Lazy only so that its NULLs, which the query asked for, are not counted as failures.
pub(super) static TRY_STRPTIME: Kernel = Kernel {
    name: "try_strptime",
    notation: Notation::Function,
    body: Body::Lazy(|call, evaluator, wanted| {
        Ok(read_all(call, &evaluator.run(&call.args[0], wanted)?))
    }),
};

fn for_parsing(format: &str) -> Result<String, String> {
    let translated = for_chrono(format, READ)?;
    // After a point, a fraction may have any number of digits.
    Ok([".%3f", ".%6f", ".%9f"]
        .iter()
        .fold(translated, |format, fraction| {
            format.replace(fraction, "%.f")
        }))
}

fn read_all(call: &Call, texts: &ArrayRef) -> ArrayRef {
    let format = call.args[1]
        .as_text()
        .and_then(|format| for_parsing(format).ok());
    let items: Option<Vec<_>> = format
        .as_deref()
        .map(|format| StrftimeItems::new(format).collect());
    let times = texts.as_string::<i32>().iter();
    collect(
        call.ty,
        times.map(|text| read(text?, items.as_ref()?)),
        None,
    )
}

/// What the format leaves out is taken from midnight on 1 January 1900, as in DuckDB.
fn read(text: &str, format: &[Item]) -> Option<i64> {
    // Apart, because chrono takes `08` for the morning and would refuse a `PM` after it.
    let (mut parts, mut half_day, mut rest) = (Parsed::new(), Parsed::new(), text.trim_ascii());
    for item in format {
        let is_half_day = *item == Item::Fixed(Fixed::UpperAmPm);
        let into = if is_half_day {
            &mut half_day
        } else {
            &mut parts
        };
        rest = parse_and_remainder(into, rest, [item].into_iter()).ok()?;
    }
    let written = match (parts.hour_div_12(), parts.hour_mod_12()) {
        (None, Some(0)) => 12,
        (half, hour) => 12 * half.unwrap_or(0) + hour.unwrap_or(0),
    };
    let hour = match half_day.hour_div_12() {
        Some(half) => (written <= 12).then_some(12 * half + written % 12)?,
        None => written,
    };
    let [minute, second, nanos] =
        [parts.minute(), parts.second(), parts.nanosecond()].map(Option::unwrap_or_default);
    let time = date(&parts)?.and_hms_nano_opt(hour, minute, second, nanos)?;
    let offset = i64::from(parts.offset().unwrap_or(0)) * calendar::SECOND;
    rest.is_empty().then(|| calendar::micros(time) - offset)
}

fn date(parts: &Parsed) -> Option<NaiveDate> {
    let year = match parts.year_mod_100() {
        Some(short @ ..69) => 2000 + short,
        short => 1900 + short.unwrap_or(0),
    };
    let year = parts.year().or(parts.isoyear()).unwrap_or(year);
    let in_week = |first: Option<NaiveDate>, start: Weekday, week: u32| {
        let day = parts.weekday().map_or(0, |day| day.days_since(start));
        first?.checked_add_signed(TimeDelta::days(i64::from(7 * week + day) - 7))
    };
    let from_first = |start, week| {
        in_week(
            NaiveDate::from_weekday_of_month_opt(year, 1, start, 1),
            start,
            week,
        )
    };
    let iso_week = parts.isoweek().or(parts.isoyear().map(|_| 1));
    let weeks = [iso_week, parts.week_from_mon(), parts.week_from_sun()];
    match (parts.ordinal(), parts.month().or(parts.day()), weeks) {
        (Some(day), ..) => NaiveDate::from_yo_opt(year, day),
        (_, None, [Some(week), ..]) => in_week(
            NaiveDate::from_isoywd_opt(year, 1, Weekday::Mon),
            Weekday::Mon,
            week,
        ),
        (_, None, [_, Some(week), _]) => from_first(Weekday::Mon, week),
        (_, None, [.., Some(week)]) => from_first(Weekday::Sun, week),
        _ => NaiveDate::from_ymd_opt(year, parts.month().unwrap_or(1), parts.day().unwrap_or(1)),
    }
}

/// `kernel` on a text and a format.
pub(super) fn call(kernel: &'static Kernel, args: &[Expr]) -> Result<Expr, TypeError> {
    let user = kernel.name;
    let message = match args[1].as_text().map(for_parsing) {
        Some(Ok(_)) => return of_texts(kernel, args, 2, Type::Timestamp),
        Some(Err(specifier)) => format!("`{user}` has no specifier `%{specifier}`"),
        None => format!("`{user}` needs a text and then a constant format"),
    };
    Err(TypeError::new(message).help(FORMAT_HELP))
}
