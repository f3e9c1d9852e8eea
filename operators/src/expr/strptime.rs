//! Reads a time in a format of the query's choosing.

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use chrono::format::{Item, Parsed, StrftimeItems};

use super::display::Notation;
use super::evaluate::{Body, Call, Kernel};
use super::strftime::{FORMAT_HELP, for_chrono};
use super::text::of_texts;
use super::{Expr, TypeError, calendar};
use crate::Type;
use crate::arrays::collect;

/// The letters that chrono reads as DuckDB does. Weeks are left out, as they seldom make a date.
const READ: &str = "aAbBdHIjmMpSTXyYz%";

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
    Ok(translated.replace(".%6f", "%.f").replace(".%3f", "%.f"))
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
    let mut parts = Parsed::new();
    chrono::format::parse(&mut parts, text.trim_ascii(), format.iter()).ok()?;
    let year = match parts.year_mod_100() {
        Some(short @ ..69) => 2000 + short,
        short => 1900 + short.unwrap_or(0),
    };
    let year = parts.year().unwrap_or(year);
    let date = match parts.ordinal() {
        Some(day) => chrono::NaiveDate::from_yo_opt(year, day),
        None => chrono::NaiveDate::from_ymd_opt(
            year,
            parts.month().unwrap_or(1),
            parts.day().unwrap_or(1),
        ),
    };
    let hour = 12 * parts.hour_div_12().unwrap_or(0) + parts.hour_mod_12().unwrap_or(0);
    let [minute, second, nanos] =
        [parts.minute(), parts.second(), parts.nanosecond()].map(Option::unwrap_or_default);
    let time = date?.and_hms_nano_opt(hour, minute, second, nanos)?;
    let offset = i64::from(parts.offset().unwrap_or(0)) * calendar::SECOND;
    Some(time.and_utc().timestamp_micros() - offset)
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
