//! Values as bytes, for state that holds many of them for each group.

use crate::Type;
use crate::expr::SqlOrd;
use crate::value::ValueRef;

const MAX_NUMBER_BYTES: usize = u128::BITS.div_ceil(7) as usize;

/// Seven bits a byte, lowest first.
#[inline]
pub(super) fn put_number(out: &mut Vec<u8>, mut number: u128) {
    let (mut bytes, start) = ([0; MAX_NUMBER_BYTES], out.len());
    let length = (number | 1).ilog2() as usize / 7 + 1;
    for byte in &mut bytes[..length] {
        *byte = number as u8 | 0x80;
        number >>= 7;
    }
    // A copy of a fixed length needs no call.
    out.extend_from_slice(&bytes);
    out.truncate(start + length);
    out[start + length - 1] &= 0x7f;
}

#[inline]
pub(super) fn take_number(bytes: &mut &[u8]) -> Option<u128> {
    let last = (bytes.iter().take(MAX_NUMBER_BYTES)).position(|&byte| byte < 0x80)?;
    let own = bytes.split_off(..=last)?.iter().rev();
    Some(own.fold(0, |number, byte| number << 7 | u128::from(byte & 0x7f)))
}

pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as u128);
    out.extend_from_slice(bytes);
}

pub(super) fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(take_number(bytes)?).ok()?;
    bytes.split_off(..length)
}

#[inline]
pub(super) fn put_value(out: &mut Vec<u8>, value: ValueRef) {
    match value {
        ValueRef::Exact(value) => put_number(out, (value << 1 ^ value >> 127) as u128),
        // Swapped, since the low bytes of round numbers are zero.
        ValueRef::Double(value) => put_number(out, value.canonical().to_bits().swap_bytes().into()),
        ValueRef::Text(text) => put_bytes(out, text.as_bytes()),
    }
}

#[inline]
pub(super) fn take_value<'a>(bytes: &mut &'a [u8], ty: Type) -> Option<ValueRef<'a>> {
    if ty.held() == Type::Text {
        return str::from_utf8(take_bytes(bytes)?).ok().map(ValueRef::Text);
    }
    let number = take_number(bytes)?;
    Some(match ty {
        Type::Double => ValueRef::Double(f64::from_bits((number as u64).swap_bytes())),
        _ => ValueRef::Exact((number >> 1) as i128 ^ -((number & 1) as i128)),
    })
}
