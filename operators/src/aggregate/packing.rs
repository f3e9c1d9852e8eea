//! Values as bytes, for state that holds many of them for each group.

use crate::Type;
use crate::value::Value;

/// Seven bits a byte, lowest first.
pub(super) fn put_number(out: &mut Vec<u8>, mut number: u128) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

pub(super) fn take_number(bytes: &mut &[u8]) -> Option<u128> {
    let mut number = 0;
    for shift in (0..u128::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

pub(super) fn put_value(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Exact(value) => put_number(out, (value << 1 ^ value >> 127) as u128),
        // Swapped, since the low bytes of round numbers are zero.
        Value::Double(value) => put_number(out, value.0.to_bits().swap_bytes().into()),
        Value::Text(text) => {
            put_number(out, text.len() as u128);
            out.extend_from_slice(text.as_bytes());
        }
    }
}

pub(super) fn take_value(bytes: &mut &[u8], ty: Type) -> Option<Value> {
    let number = take_number(bytes)?;
    Some(match ty {
        Type::Double => Value::double(f64::from_bits((number as u64).swap_bytes())).canonical(),
        Type::Text => {
            let text = bytes.split_off(..usize::try_from(number).ok()?)?;
            Value::Text(str::from_utf8(text).ok()?.into())
        }
        _ => Value::Exact((number >> 1) as i128 ^ -((number & 1) as i128)),
    })
}
