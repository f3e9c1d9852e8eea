//! Finds the end of a JSON value. Plain strings and numbers are read eight bytes at a time.

use serde::Deserialize;
use serde_json::Deserializer;
use serde_json::value::RawValue;

const ONES: u64 = u64::MAX / 0xff;
const HIGH_BITS: u64 = ONES << 7;

/// Of the valid value that `text` starts with. It does not check that a string is UTF-8.
#[inline(always)]
pub fn value_length(text: &[u8]) -> Option<usize> {
    let plain = match *text.first()? {
        b'"' => plain_string_length(text),
        b'-' | b'0'..=b'9' => plain_number_length(text),
        _ => None,
    };
    plain.or_else(|| any_length(text))
}

#[inline(never)]
fn any_length(text: &[u8]) -> Option<usize> {
    let value = <&RawValue>::deserialize(&mut Deserializer::from_slice(text)).ok()?;
    (!text[0].is_ascii_whitespace()).then(|| value.get().len())
}

/// The first place at or after `at` whose byte `stops` marks, by its high bit. Past the end are zeros,
/// which it must mark.
#[inline(always)]
fn first_marked(text: &[u8], mut at: usize, stops: impl Fn(u64) -> u64) -> usize {
    loop {
        let word = match text[at..].first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => (text[at..].iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        match stops(word) & HIGH_BITS {
            0 => at += 8,
            marks => return at + marks.trailing_zeros() as usize / 8,
        }
    }
}

/// Unless it has an escape.
#[inline(always)]
fn plain_string_length(text: &[u8]) -> Option<usize> {
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let is = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let end = first_marked(text, 1, |word| {
        is(word, b'"') | is(word, b'\\') | below(word, b' ')
    });
    (text.get(end) == Some(&b'"')).then_some(end + 1)
}

/// Unless it has an exponent.
#[inline(always)]
fn plain_number_length(text: &[u8]) -> Option<usize> {
    let digits = |from| {
        first_marked(text, from, |word| {
            let values = word ^ (ONES * u64::from(b'0'));
            values | values.wrapping_add(ONES * (0x80 - 10))
        })
    };
    let start = usize::from(text[0] == b'-');
    let mut end = digits(start);
    if end == start || (end > start + 1) & (text[start] == b'0') {
        return None;
    }
    if text.get(end) == Some(&b'.') {
        end = Some(digits(end + 1)).filter(|&last| last > end + 1)?;
    }
    (!matches!(text.get(end), Some(b'e' | b'E'))).then_some(end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_ways_agree_with_the_parser() {
        let parts = [
            "0",
            "7",
            "1234567",
            "-",
            ".",
            "e",
            "\"",
            "\"",
            "\\",
            "é",
            "\t",
            ",",
            "plain text",
        ];
        let mut valid = 0;
        for seed in 0..30_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let text: String = (0..rng.usize(1..7))
                .flat_map(|_| rng.choice(parts))
                .collect();
            let length = value_length(text.as_bytes());
            assert_eq!(length, any_length(text.as_bytes()), "{text:?}");
            valid += usize::from(length.is_some());
        }
        assert!(valid > 5_000, "{valid}");
    }
}
