//! Text to and from codes: code points, digits in other bases, hashes and escapes.

use std::fmt::Write;
use std::iter::repeat_n;

use md5::Md5;
use sha2::{Digest, Sha256};

use super::{Row, by_row};
use crate::Type;
use crate::expr::functions::{ScalarFunction, function};

const MAX_DIGITS: i64 = 64;

/// The bits of an integer, or of each byte of a text, in one of Rust's formats.
macro_rules! digits {
    ($name:literal, $of_integer:literal, $of_byte:literal) => {
        function($name, 1..=1, |args| match args[0].ty {
            Type::Text => by_row!($name, 1..=1, 0, written, |row, out| {
                row.text(0)
                    .bytes()
                    .try_for_each(|byte| write!(out, $of_byte, byte).ok())
            })
            .call(args),
            _ => by_row!($name, 1..=1, 1.., written, |row, out| {
                write!(out, $of_integer, row.integer(0)).ok()
            })
            .call(args),
        })
    };
}

pub(in crate::expr) static FUNCTIONS: &[ScalarFunction] = &[
    by_row!("chr", 1..=1, 1.., written, |row, out| {
        char::from_u32(row.integer(0).try_into().ok()?).map(|c| out.push(c))
    }),
    by_row!("ascii", 1..=1, 0, Type::INT, |row| first_code(row)
        .or(Some(0))),
    by_row!("unicode", 1..=1, 0, Type::INT, |row| first_code(row)
        .or(Some(-1))),
    digits!("hex", "{:X}", "{:02X}"),
    digits!("bin", "{:b}", "{:08b}"),
    by_row!("to_base", 2..=3, 3.., written, to_base),
    by_row!("md5", 1..=1, 0, written, hash::<Md5>),
    by_row!("sha256", 1..=1, 0, written, hash::<Sha256>),
    by_row!("url_encode", 1..=1, 0, written, |row, out| {
        row.text(0)
            .bytes()
            .try_for_each(|byte| match byte {
                _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => {
                    out.write_char(byte.into())
                }
                _ => write!(out, "%{byte:02X}"),
            })
            .ok()
    }),
    by_row!("url_decode", 1..=1, 0, written, url_decode),
    by_row!("regexp_escape", 1..=1, 0, written, |row, out| {
        row.text(0)
            .chars()
            .try_for_each(|c| match c {
                '\0' => out.write_str(r"\x00"),
                _ if c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii() => out.write_char(c),
                _ => write!(out, "\\{c}"),
            })
            .ok()
    }),
];

fn first_code(row: Row) -> Option<i64> {
    row.text(0).chars().next().map(|c| u32::from(c).into())
}

fn to_base(row: Row, out: &mut String) -> Option<()> {
    let (value, base) = (row.integer(0), row.integer(1));
    let least = if row.has(2) { row.integer(2) } else { 0 };
    if value < 0 || !(2..=36).contains(&base) || !(0..=MAX_DIGITS).contains(&least) {
        return None;
    }
    let highest = value.max(1).ilog(base);
    out.extend(repeat_n(
        '0',
        (least as usize).saturating_sub(highest as usize + 1),
    ));
    for place in (0..=highest).rev() {
        let digit = char::from_digit((value / base.pow(place) % base) as u32, base as u32)?;
        out.push(digit.to_ascii_uppercase());
    }
    Some(())
}

fn hash<D: Digest>(row: Row, out: &mut String) -> Option<()> {
    for byte in D::digest(row.text(0)).iter() {
        for digit in [byte >> 4, byte & 15] {
            out.push(char::from_digit(digit.into(), 16)?);
        }
    }
    Some(())
}

/// A `%` without two digits stands for itself.
fn url_decode(row: Row, out: &mut String) -> Option<()> {
    let (mut rest, mut bytes) = (row.text(0).as_bytes(), std::mem::take(out).into_bytes());
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    while let Some(&byte) = rest.split_off_first() {
        if let (b'%', [high, low, after @ ..]) = (byte, rest)
            && let Some((high, low)) = digit(high).zip(digit(low))
        {
            bytes.push((high * 16 + low) as u8);
            rest = after;
        } else {
            bytes.push(byte);
        }
    }
    *out = String::from_utf8(bytes).ok()?;
    Some(())
}
