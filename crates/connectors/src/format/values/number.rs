//! Reading numbers.

use std::ops::Range;

use fogline_operators::expr::decimal;

use super::Problem;
use super::numeral::with_decimal_point;

const ONES: u64 = 0x0101_0101_0101_0101;
const HIGH_BITS: u64 = 0x80 * ONES;
const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// Up to eight digits, read as one word: fields vary in length, so a loop would mispredict.
#[inline]
pub(crate) fn short_integer(text: &[u8], field: Range<usize>) -> Option<i64> {
    digits_value(right_aligned(text, field)?).map(i64::from)
}

/// Up to eighteen digits, perhaps after a minus sign.
pub(crate) fn long_integer(text: &[u8]) -> Option<i64> {
    let (sign, digits) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let add = |sum: i64, digit: &u8| {
        digit
            .is_ascii_digit()
            .then(|| sum * 10 + i64::from(digit - b'0'))
    };
    (1..=18).contains(&digits.len()).then_some(())?;
    Some(sign * digits.iter().try_fold(0, add)?)
}

/// Up to eight bytes of digits and one point, read as one word.
#[inline]
pub(crate) fn short_double(text: &[u8], field: Range<usize>) -> Option<f64> {
    let length = field.len();
    let word = right_aligned(text, field)?;
    let unlike_point = word ^ (u64::from(b'.' ^ b'0') * ONES);
    let points = unlike_point.wrapping_sub(ONES) & !unlike_point & HIGH_BITS;
    // With no point, both masks are empty and the word stays as it is.
    let point = points & points.wrapping_neg();
    let through_point = (point << 1).wrapping_sub(u64::from(point != 0));
    let digits = word & !through_point | (word << 8) & through_point;
    let decimals = point.leading_zeros() as usize / 8 % 8;
    if length == 1 && point != 0 {
        return None;
    }
    // Both sides are exact, so the quotient is correctly rounded.
    Some(f64::from(digits_value(digits)?) / POWERS_OF_TEN[decimals])
}

/// The field's bytes less `'0'`, last byte highest, behind leading zeros.
#[inline]
fn right_aligned(text: &[u8], field: Range<usize>) -> Option<u64> {
    if !(1..=8).contains(&field.len()) {
        return None;
    }
    let word = u64::from_le_bytes(*text.get(field.start..)?.first_chunk()?);
    Some((word ^ (u64::from(b'0') * ONES)) << (8 * (8 - field.len())))
}

/// Whether every byte of `word` is at most nine.
#[inline]
pub(crate) fn all_digits(word: u64) -> bool {
    (word | word.wrapping_add(0x76 * ONES)) & HIGH_BITS == 0
}

#[inline]
fn digits_value(word: u64) -> Option<u32> {
    if !all_digits(word) {
        return None;
    }
    let pairs = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32)
}

pub fn double(text: &[u8]) -> Result<f64, Problem> {
    fast_float2::parse(text).map_err(|_| not_a_number(text))
}

pub fn fits(value: i64, bits: u8) -> bool {
    matches!(value >> (bits - 1), 0 | -1)
}

/// Takes `2.0` and `1e3` too, as tools write counts that may be missing as floating point.
pub fn integer(text: &[u8], bits: u8) -> Result<i64, Problem> {
    // As many places as leave room for any 64-bit integer in 128 bits.
    const PLACES: u8 = 18;
    const UNIT: i128 = 10i128.pow(PLACES as u32);
    let value = match str::from_utf8(text).map(str::parse) {
        Ok(Ok(value)) => Some(value),
        _ => match scaled(text, PLACES)? {
            value if value % UNIT == 0 => i64::try_from(value / UNIT).ok(),
            _ => return Err(Problem::NotWhole),
        },
    };
    value
        .filter(|&value| fits(value, bits))
        .ok_or(Problem::OutOfRange)
}

pub fn decimal(text: &[u8], precision: u8, scale: u8) -> Result<i128, Problem> {
    decimal::fit(scaled(text, scale)?, precision).ok_or(Problem::OutOfRange)
}

/// The number times ten to the `scale`, rounded as `CAST` rounds it.
pub fn scaled(text: &[u8], scale: u8) -> Result<i128, Problem> {
    match str::from_utf8(text)
        .ok()
        .and_then(|text| decimal::parse(text, scale))
    {
        Some(value) => Ok(value),
        None if double(text)?.is_nan() => Err(Problem::NotNumber),
        None => Err(Problem::OutOfRange),
    }
}

fn not_a_number(text: &[u8]) -> Problem {
    match fast_float2::parse::<f64, _>(with_decimal_point(text)) {
        Ok(_) if text.contains(&b',') => Problem::DecimalComma,
        _ => Problem::NotNumber,
    }
}
