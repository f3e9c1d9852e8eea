//! Decimals as integers that count units of their last place.

use crate::Type;

const POWERS: [i128; Type::MAX_PRECISION as usize + 1] = {
    let mut powers = [1; Type::MAX_PRECISION as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

pub(super) fn power_of_ten(exponent: u8) -> i128 {
    POWERS[usize::from(exponent)]
}

/// `value`, if it has at most `precision` digits.
pub fn fit(value: i128, precision: u8) -> Option<i128> {
    (value.unsigned_abs() < power_of_ten(precision).unsigned_abs()).then_some(value)
}

/// Multiplies by ten to the power `places`, rounding halves away from zero.
pub(super) fn shift(value: i128, places: i64) -> Option<i128> {
    let power = usize::try_from(places.unsigned_abs())
        .ok()
        .and_then(|places| POWERS.get(places));
    match power {
        Some(&power) if places >= 0 => value.checked_mul(power),
        Some(&power) => {
            let carries = (value % power).abs() >= power / 2;
            Some(value / power + if carries { value.signum() } else { 0 })
        }
        None => (places < 0 || value == 0).then_some(0),
    }
}

pub(super) fn to_double(value: i128, scale: u8) -> f64 {
    let power = power_of_ten(scale);
    if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS {
        return value as i64 as f64 / power as f64;
    }
    // Converting the whole would round away digits that the quotient can keep.
    (value / power) as f64 + (value % power) as f64 / power as f64
}

/// Reads `-12.5` or `1.25e3`, rounded to `scale` places.
pub fn parse(text: &str, scale: u8) -> Option<i128> {
    let (mantissa, exponent) = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let count = (whole.len() + fraction.len()) as i64;
    if count == 0 || !digits().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    // The digits at or above the last place. The one after them decides the rounding.
    let kept = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0i128;
    for (place, digit) in (0..=kept).zip(digits()) {
        value = if place < kept {
            value
                .checked_mul(10)?
                .checked_add(i128::from(digit - b'0'))?
        } else {
            value.checked_add(i128::from(digit >= b'5'))?
        };
    }
    let value = shift(value, (kept - count).max(0))?;
    Some(if mantissa.starts_with('-') {
        -value
    } else {
        value
    })
}
