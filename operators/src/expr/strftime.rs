//! Writes a time in a format of the query's choosing.

use chrono::format::StrftimeItems;

use super::calendar::{SECOND, civil, timestamp};
use super::evaluate::Kernel;
use super::text::written;
use super::{Expr, TypeError};
use crate::{DAY, Type};

pub(super) const FORMAT_HELP: &str =
    "write a format such as '%Y-%m-%d %H:%M:%S'; docs/functions.md lists the specifiers";

/// The letters that chrono writes as DuckDB does, and those of them that may follow `-`.
const WRITTEN: &str = "aAbBdGhHIjmMpSTuUVwWXyY%";
const UNPADDED: &str = "dHIjmMSy";

static STRFTIME: Kernel = Kernel::text("strftime", |call, arrays| {
    let format = call.args[1]
        .as_text()
        .and_then(|format| for_chrono(format, WRITTEN).ok());
    let items: Option<Vec<_>> = format
        .as_deref()
        .map(|format| StrftimeItems::new(format).collect());
    // Neighbouring rows mostly agree in all that the format shows.
    let (unit, mut last) = (
        format.as_deref().map_or(1, resolution),
        (None, String::new()),
    );
    written(arrays, |row, out| {
        let time = row.integer(0);
        if last.0 != Some(time.div_euclid(unit)) {
            last.0 = None;
            last.1.clear();
            let shown = civil(time)?.format_with_items(items.as_ref()?.iter());
            shown.write_to(&mut last.1).ok()?;
            last.0 = Some(time.div_euclid(unit));
        }
        out.push_str(&last.1);
        Some(())
    })
});

/// A span of microseconds within which chrono's `format` shows no difference. Any letter counts as
/// a specifier.
fn resolution(format: &str) -> i64 {
    let units = [
        ("f", 1),
        ("STX", SECOND),
        ("M", 60 * SECOND),
        ("HIp", 3600 * SECOND),
    ];
    let is_shown = |(letters, _): &(&str, i64)| format.contains(|own| letters.contains(own));
    units
        .into_iter()
        .find(is_shown)
        .map_or(DAY, |(_, unit)| unit)
}

/// One of DuckDB's formats as chrono spells it, or else the specifier that is unknown.
pub(super) fn for_chrono(mut format: &str, letters: &str) -> Result<String, String> {
    let mut translated = String::new();
    while let Some((plain, rest)) = format.split_once('%') {
        let length = if rest.starts_with('-') { 2 } else { 1 };
        let specifier: String = rest.chars().take(length).collect();
        translated.extend([plain, "%"]);
        translated += match specifier.as_bytes() {
            b"f" => "6f",
            b"g" => "3f",
            b"n" => "9f",
            b"x" => "F",
            b"c" => "F %T",
            b"z" if letters.contains('z') => "#z",
            &[letter] if letters.contains(char::from(letter)) => &specifier,
            &[b'-', letter] if UNPADDED.contains(char::from(letter)) => &specifier,
            _ => return Err(specifier),
        };
        format = &rest[specifier.len()..];
    }
    Ok(translated + format)
}

/// `time` in `format`, for the function `user`.
pub(super) fn call(user: &str, time: &Expr, format: &Expr) -> Result<Expr, TypeError> {
    let message = match format.as_text().map(|format| for_chrono(format, WRITTEN)) {
        Some(Ok(_)) => {
            let args = vec![timestamp(time, user)?, format.clone()];
            return Ok(Expr::call(&STRFTIME, args, Type::Text));
        }
        Some(Err(specifier)) => format!("`{user}` has no specifier `%{specifier}`"),
        None => format!("`{user}` needs a time and then a constant format"),
    };
    Err(TypeError::new(message).help(FORMAT_HELP))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_specifier_shows_a_difference_within_its_resolution() {
        for letter in WRITTEN.chars().chain("cfgnx".chars()) {
            let format = for_chrono(&format!("%{letter}"), WRITTEN).unwrap();
            let (unit, shown) = (resolution(&format), |time| {
                civil(time).unwrap().format(&format).to_string()
            });
            for start in [-DAY, 0, 13 * 3600 * SECOND / unit * unit] {
                assert_eq!(shown(start), shown(start + unit - 1), "{format}");
            }
        }
    }
}
