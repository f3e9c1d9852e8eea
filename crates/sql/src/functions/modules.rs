//! Modules inside a job's text, as `X'0061736d...'`, so that text stays all that nodes store.

use std::io;
use std::ops::Range;

use sqlparser::ast::Statement;

use super::syntax::Source;
use crate::edit::Offsets;
use crate::error::quoted;
use crate::{Result, SqlError, limits, parse, without_bom};

/// How every module begins.
const MAGIC: &[u8] = b"\0asm";
const OPENING: &str = "X'0061736d";

/// `text` with the bytes of each module that it names, which `read` gives, after that name.
pub fn attach_modules(text: &str, read: &dyn Fn(&str) -> io::Result<Vec<u8>>) -> Result<String> {
    limits::with_stack(&[text], || {
        // Whoever compiles it will say what is wrong.
        let statements = parse::statements(text).unwrap_or_default();
        let rest = without_bom(text);
        let (mut whole, mut offsets) = (String::new(), Offsets::new(rest));
        let (mut copied, mut bytes) = (0, 0);
        for (_, statement) in &statements {
            let Statement::CreateFunction(create) = statement else {
                continue;
            };
            let Some((Source::File(file), span)) = Source::of(create) else {
                continue;
            };
            let refusal = |why: &dyn std::fmt::Display| {
                let message = format!("cannot read the module {}: {why}", quoted(file));
                SqlError::new(message, span.start)
            };
            let module = read(file)
                .map_err(|error| refusal(&error).help("its path starts at the job's folder"))?;
            if !module.starts_with(MAGIC) {
                return Err(refusal(&"it is not WebAssembly in the binary format"));
            }
            bytes += module.len();
            limits::check_modules(bytes, span.start)?;
            let end = offsets.advance_to(span.end);
            whole.extend([&rest[copied..end], " X'"]);
            whole.extend(to_hex(&module).chain(['\'']));
            copied = end;
        }
        Ok(whole + &rest[copied..])
    })
}

/// Where the digits of each module are. It needs no tokens, so it is cheap on text of any size.
pub(crate) fn module_spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices(OPENING).map(|(opening, _)| {
        let start = opening + "X'".len();
        let digits = text[start..].bytes();
        let digits = digits.take_while(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        start..start + digits.count() / 2 * 2
    })
}

/// `text` without its modules, and each of those after its place in what is left.
pub fn split_modules(text: &str) -> (String, Vec<(usize, Vec<u8>)>) {
    let (mut rest, mut modules, mut copied) = (String::new(), Vec::new(), 0);
    for span in module_spans(text) {
        rest += &text[copied..span.start];
        copied = span.end;
        let module = from_hex(&text[span]).expect("a span holds pairs of digits");
        modules.push((rest.len(), module));
    }
    (rest + &text[copied..], modules)
}

/// The inverse of [`split_modules`]. `None` if no job could have given these parts.
pub fn join_modules(rest: &str, modules: &[(usize, impl AsRef<[u8]>)]) -> Option<String> {
    let (mut text, mut copied, mut room) = (String::new(), 0, limits::MAX_MODULE_BYTES);
    for (place, module) in modules {
        room = room.checked_sub(module.as_ref().len())?;
        text += rest.get(copied..*place)?;
        text.extend(to_hex(module.as_ref()));
        copied = *place;
    }
    Some(text + &rest[copied..])
}

fn to_hex(bytes: &[u8]) -> impl Iterator<Item = char> {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))
}

pub(super) fn from_hex(digits: &str) -> Option<Vec<u8>> {
    let (pairs, []) = digits.as_bytes().as_chunks() else {
        return None;
    };
    let value = |digit: u8| char::from(digit).to_digit(16);
    let byte = |&[high, low]: &[u8; 2]| Some((value(high)? << 4 | value(low)?) as u8);
    pairs.iter().map(byte).collect()
}
