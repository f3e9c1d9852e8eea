//! Values as bytes that sort as the values do. They are part of a stored format.

use crate::Direction;
use crate::value::ValueRef;

/// The first byte of zero and of a text. That of another number is further off the longer it is.
const MIDDLE: u8 = 0x80;

/// Appends one key of an order. No key is the start of another, so several can follow each other.
pub(super) fn put_key(out: &mut Vec<u8>, value: Option<ValueRef>, direction: Direction) {
    let Some(value) = value else {
        return out.push(if direction.nulls_first { 0 } else { u8::MAX });
    };
    let start = out.len();
    match value.ordinal() {
        Ok(ordinal) => put_ordinal(out, ordinal),
        Err(text) => {
            out.push(MIDDLE);
            // UTF-8 has no byte 255, so this frees 0 to end the text.
            out.extend(text.bytes().map(|byte| byte + 1));
            out.push(0);
        }
    }
    if direction.descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

pub(super) fn put_ordinal(out: &mut Vec<u8>, ordinal: i128) {
    let sign = ordinal >> 127;
    let skipped = (ordinal ^ sign).leading_zeros() as usize / 8;
    let digits = &ordinal.to_be_bytes()[skipped..];
    out.push((MIDDLE + digits.len() as u8) ^ sign as u8);
    out.extend_from_slice(digits);
}

pub(super) fn ordinal(bytes: &[u8]) -> Option<i128> {
    let (&head, digits) = bytes.split_first()?;
    let sign = -i128::from(head < MIDDLE);
    Some((digits.iter()).fold(sign, |ordinal, &digit| ordinal << 8 | i128::from(digit)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_keep_their_order_and_come_back() {
        let powers = (0..127).flat_map(|bit| [1i128 << bit, (1 << bit) - 1]);
        let mut numbers: Vec<_> = powers.chain([i128::MAX]).flat_map(|n| [n, !n]).collect();
        numbers.sort_unstable();
        let keys = numbers.iter().map(|&number| {
            let mut key = Vec::new();
            put_ordinal(&mut key, number);
            assert_eq!(ordinal(&key), Some(number));
            key
        });
        assert!(keys.is_sorted());
    }
}
