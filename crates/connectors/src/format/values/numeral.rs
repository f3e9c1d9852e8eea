//! Numbers as people write them: with decimal commas, thousands set off, and other minus signs.

use std::borrow::Cow;

use super::{Notation, Problem, double};

/// What may stand between thousands. Only the first two can be anything else.
const SEPARATORS: [&str; 7] = [",", ".", " ", "'", "\u{2019}", "\u{a0}", "\u{202f}"];

/// `text` as programs write it, as far as it is a number at all.
pub fn plain<'a>(text: &'a [u8], notation: &Notation) -> Result<Cow<'a, [u8]>, Problem> {
    let decimal_mark = if notation.decimal_comma == Some(true) {
        b','
    } else {
        b'.'
    };
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let is_plain = |byte: &u8| byte.is_ascii_digit() || (*byte, decimal_mark) == (b'.', b'.');
    if digits.iter().all(is_plain) && digits.iter().filter(|&&byte| byte == b'.').count() < 2 {
        return Ok(text.into());
    }
    let (sign, digits) = split_sign(text);
    let digits = match Grouped::of(digits) {
        Some(grouped) => match grouped.doubtful {
            Some(mark) if mark == decimal_mark => digits.into(),
            Some(b'.') if notation.thousands != Some(b'.') => return Err(Problem::ThousandsPoint),
            Some(b',') if notation.thousands != Some(b',') => return Err(Problem::ThousandsComma),
            _ => grouped.joined,
        },
        None => digits.into(),
    };
    let signed = [sign, &digits].concat();
    Ok(if decimal_mark == b',' {
        with_decimal_point(&signed)
    } else {
        signed
    }
    .into())
}

/// Whether `text` is a finite number.
pub fn is_number(text: &[u8], notation: &Notation) -> bool {
    plain(text.trim_ascii(), notation).is_ok_and(|text| double(&text).is_ok_and(f64::is_finite))
}

/// Typesetters have their own minus, accountants use brackets, and SAP puts the minus last.
fn split_sign(text: &[u8]) -> (&'static [u8], &[u8]) {
    match text {
        [b'-', digits @ ..]
        | [0xe2, 0x88, 0x92, digits @ ..]
        | [b'(', digits @ .., b')']
        | [digits @ .., b'-'] => (b"-", digits),
        [b'+', digits @ ..] => (b"+", digits),
        _ => (b"", text),
    }
}

/// A number whose digits come in threes.
struct Grouped {
    separator: &'static [u8],
    joined: Vec<u8>,
    /// The separator, if it could as well be the decimal mark.
    doubtful: Option<u8>,
}

impl Grouped {
    fn of(text: &[u8]) -> Option<Grouped> {
        let count_digits =
            |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (first, mut rest) = text.split_at(count_digits(text));
        let separator = SEPARATORS
            .map(str::as_bytes)
            .into_iter()
            .find(|separator| rest.starts_with(separator))?;
        if !matches!(first, [b'1'..=b'9', more @ ..] if more.len() < 3) {
            return None;
        }
        let mut joined = first.to_vec();
        while let Some(group) = rest.strip_prefix(separator) {
            let digits;
            (digits, rest) = (count_digits(group) == 3).then(|| group.split_at(3))?;
            joined.extend(digits);
        }
        let doubtful = match (separator, rest) {
            (&[mark @ (b'.' | b',')], []) if joined.len() == first.len() + 3 => Some(mark),
            (_, [] | [b'.' | b',', ..]) => None,
            _ => return None,
        };
        joined.extend(rest);
        Some(Grouped {
            separator,
            joined,
            doubtful,
        })
    }
}

/// Whether `text` proves that `mark` sets off thousands, or that it does not.
pub fn thousands_evidence(text: &[u8], mark: u8) -> Option<bool> {
    match Grouped::of(split_sign(text.trim_ascii()).1) {
        Some(grouped) if grouped.separator == [mark] => grouped.doubtful.is_none().then_some(true),
        _ => (decimal_mark(text) == Some(mark)).then_some(false),
    }
}

/// The last point or comma in `text`, if it is made of what numbers are made of.
pub fn decimal_mark(text: &[u8]) -> Option<u8> {
    let (_, digits) = split_sign(text.trim_ascii());
    let joined = Grouped::of(digits).filter(|grouped| grouped.doubtful.is_none());
    let digits = joined.as_ref().map_or(digits, |grouped| &grouped.joined);
    let numeric = digits.iter().all(|byte| b"0123456789+-.,eE".contains(byte));
    digits
        .iter()
        .copied()
        .rfind(|byte| numeric && b".,".contains(byte))
}

pub(crate) fn with_decimal_point(text: &[u8]) -> Vec<u8> {
    text.iter()
        .map(|&byte| if byte == b',' { b'.' } else { byte })
        .collect()
}
