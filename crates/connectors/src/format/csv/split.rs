//! Finds the fields of a block of CSV without copying or interpreting them.

use std::borrow::Cow;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// The records of one block.
#[derive(Default)]
pub struct Split {
    /// Field `i` starts at `bounds[i]`, and its delimiter or line end is just before `bounds[i + 1]`.
    bounds: Vec<u32>,
    pub records: Vec<CsvRecord>,
    /// The bytes and lines that the records cover.
    pub bytes: usize,
    pub lines: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CsvRecord {
    pub first_field: u32,
    pub fields: u32,
    /// Counted from 0 at the start of the block.
    pub line: u32,
    /// A quote is not closed where a field ends. The record is then just its first line, so that
    /// one stray quote does not swallow the rows after it.
    pub bad_quote: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub line_end: u8,
}

enum Unclosed {
    SoFar,
    ForGood,
}

impl Split {
    /// Splits `text`, which ends with a line end. If it `can_grow`, a last record that is still
    /// inside quotes is left for the next block.
    pub fn scan(&mut self, text: &[u8], dialect: Dialect, can_grow: bool) {
        self.records.clear();
        let has_quotes = memchr::memchr(b'"', text).is_some();
        if !dispatch!(Level::new(), simd => self.scan_by_masks(simd, text, dialect, has_quotes)) {
            self.records.clear();
            self.scan_by_bytes(text, dialect, can_grow);
        }
    }

    /// Where a field of `record` is in the text, with its quotes but without a carriage return.
    #[inline]
    pub fn field(&self, text: &[u8], record: &CsvRecord, index: usize) -> Range<usize> {
        let at = record.first_field as usize + index;
        let (start, end) = (self.bounds[at] as usize, self.bounds[at + 1] as usize - 1);
        let is_last = index + 1 == record.fields as usize;
        start..end - usize::from(is_last && text[start..end].ends_with(b"\r"))
    }

    /// What a field says, or `None` if it is empty and has no quotes.
    pub fn value<'a>(
        &self,
        text: &'a [u8],
        record: &CsvRecord,
        index: usize,
    ) -> Option<Cow<'a, [u8]>> {
        let field = &text[self.field(text, record, index)];
        let [b'"', inner @ .., b'"'] = field.trim_ascii() else {
            return (!field.is_empty()).then_some(Cow::Borrowed(field));
        };
        if !inner.contains(&b'"') {
            return Some(Cow::Borrowed(inner));
        }
        let mut escaping = false;
        let unescaped = inner.iter().copied().filter(|&byte| {
            escaping = byte == b'"' && !escaping;
            !escaping
        });
        Some(Cow::Owned(unescaped.collect()))
    }

    /// Where `record` is in the text, with its line end.
    pub fn span(&self, record: &CsvRecord) -> Range<usize> {
        let first = record.first_field as usize;
        self.bounds[first] as usize..self.bounds[first + record.fields as usize] as usize
    }

    /// Whether the fields of `record` hold nothing but space, starting at index `from`.
    #[inline]
    pub fn is_blank(&self, text: &[u8], record: &CsvRecord, from: usize) -> bool {
        (from..record.fields as usize).all(|index| {
            text[self.field(text, record, index)]
                .iter()
                .all(u8::is_ascii_whitespace)
        })
    }

    /// Whether `record` starts with something that makes it not blank.
    #[inline]
    pub fn starts_with_text(&self, text: &[u8], record: &CsvRecord) -> bool {
        let first = record.first_field as usize;
        let start = self.bounds[first];
        self.bounds[first + 1] > start + 1 && text[start as usize] > b' '
    }

    /// Works on 64 bytes at a time, as bit masks, so that no branch depends on a single byte.
    /// Returns false at a quote that does not enclose a whole field of one line.
    #[inline(always)]
    fn scan_by_masks<S: Simd>(
        &mut self,
        simd: S,
        text: &[u8],
        dialect: Dialect,
        has_quotes: bool,
    ) -> bool {
        let (whole, rest) = text.as_chunks::<64>();
        let mut padded = [0; 64];
        padded[..rest.len()].copy_from_slice(rest);

        let (mut fields, mut first_field, mut quotes) = (0, 0, Quotes::default());
        for index in 0..whole.len() + 1 {
            let bytes = u8x64::simd_from(simd, *whole.get(index).unwrap_or(&padded));
            let offset = 64 * index as u32 + 1;
            let mut line_ends = positions(bytes, dialect.line_end);
            let mut ends = positions(bytes, dialect.delimiter) | line_ends;
            if has_quotes {
                let Some(inside) = quotes.inside(bytes, ends, line_ends) else {
                    return false;
                };
                ends &= !inside;
            }
            while line_ends != 0 {
                let next_first = fields + (ends & (line_ends ^ (line_ends - 1))).count_ones();
                let line = self.records.len() as u32;
                self.records.push(CsvRecord {
                    first_field,
                    fields: next_first - first_field,
                    line,
                    bad_quote: false,
                });
                first_field = next_first;
                line_ends &= line_ends - 1;
            }
            let next = fields as usize + 1;
            fields += ends.count_ones();
            self.make_room(next + 64);
            // It writes a little past the last, which spares a branch for each.
            for bounds in self.bounds[next..next + 64].as_chunks_mut::<8>().0 {
                for bound in bounds {
                    *bound = offset + ends.trailing_zeros();
                    ends &= ends.wrapping_sub(1);
                }
                if ends == 0 {
                    break;
                }
            }
        }
        (self.bytes, self.lines) = (text.len(), self.records.len() as u32);
        true
    }

    #[inline]
    fn make_room(&mut self, bounds: usize) {
        if self.bounds.len() < bounds {
            self.bounds.resize(2 * bounds, 0);
        }
    }

    fn scan_by_bytes(&mut self, text: &[u8], dialect: Dialect, can_grow: bool) {
        (self.bytes, self.lines) = (0, 0);
        self.make_room(1);
        let mut first_field = 0;
        while self.bytes < text.len() {
            let start = self.bytes;
            let (fields, bad_quote) = match self.scan_record(text, dialect, first_field) {
                Ok(fields) => (fields, false),
                // After other records, the next block starts here and so has room to grow.
                Err(Unclosed::SoFar) if can_grow || start > 0 => return,
                Err(_) => {
                    let length = memchr::memchr(dialect.line_end, &text[start..])
                        .expect("text ends with a line end");
                    self.make_room(first_field + 2);
                    self.bounds[first_field + 1] = (start + length + 1) as u32;
                    (1, true)
                }
            };
            self.records.push(CsvRecord {
                first_field: first_field as u32,
                fields: fields as u32,
                line: self.lines,
                bad_quote,
            });
            first_field += fields;
            self.bytes = self.bounds[first_field] as usize;
            self.lines +=
                memchr::memchr_iter(dialect.line_end, &text[start..self.bytes]).count() as u32;
        }
    }

    /// Writes the bounds of one record, and counts its fields.
    fn scan_record(
        &mut self,
        text: &[u8],
        dialect: Dialect,
        first_field: usize,
    ) -> Result<usize, Unclosed> {
        let ends_field = |byte| byte == dialect.delimiter || byte == dialect.line_end;
        let skip_space = |mut at: usize| {
            while text[at].is_ascii_whitespace() && !ends_field(text[at]) {
                at += 1;
            }
            at
        };
        let (mut at, mut fields) = (self.bounds[first_field] as usize, 0);
        loop {
            at = skip_space(at);
            if text[at] == b'"' {
                // A doubled quote reads as the end of one quoted stretch and the start of another.
                while text[at] == b'"' {
                    at += memchr::memchr(b'"', &text[at + 1..]).ok_or(Unclosed::SoFar)? + 2;
                }
                at = skip_space(at);
                if !ends_field(text[at]) {
                    return Err(Unclosed::ForGood);
                }
            }
            while !ends_field(text[at]) {
                at += 1;
            }
            at += 1;
            fields += 1;
            self.make_room(first_field + fields + 1);
            self.bounds[first_field + fields] = at as u32;
            if text[at - 1] == dialect.line_end {
                return Ok(fields);
            }
        }
    }
}

/// What the last byte of the 64 before was, each as the lowest bit.
#[derive(Default)]
struct Quotes {
    was_inside: u64,
    /// Neither the end of a field nor a closing quote.
    was_text: u64,
    was_closing: u64,
    /// A carriage return after a closing quote.
    was_return: u64,
}

impl Quotes {
    /// The bytes within quotes, unless a quote is out of place or a line ends inside them.
    #[inline(always)]
    fn inside<S: Simd>(&mut self, bytes: u8x64<S>, ends: u64, line_ends: u64) -> Option<u64> {
        let quotes = positions(bytes, b'"');
        let flips = [1, 2, 4, 8, 16, 32]
            .iter()
            .fold(quotes, |mask, shift| mask ^ mask << shift);
        let inside = flips ^ self.was_inside.wrapping_neg();
        self.was_inside = inside >> 63;
        let after = |mask: u64, carry: &mut u64| mask << 1 | std::mem::replace(carry, mask >> 63);
        let closing = quotes & !inside;
        let trailing = after(closing, &mut self.was_closing) & !(ends | quotes);
        let returns = trailing & positions(bytes, b'\r');
        let faults = quotes & inside & after(!(ends | closing), &mut self.was_text)
            | trailing & !returns
            | after(returns, &mut self.was_return) & !line_ends
            | line_ends & inside;
        (faults == 0).then_some(inside)
    }
}

/// One bit for each byte that is `wanted`.
#[inline(always)]
fn positions<S: Simd>(bytes: u8x64<S>, wanted: u8) -> u64 {
    bytes.simd_eq(wanted).to_bitmask()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_find_what_bytes_do_or_give_up() {
        let parts = [
            "a",
            "12.5",
            "",
            "\"b,c\"",
            "\"d\"\"e\"",
            "\"\"",
            "a long field of text",
        ];
        let faults = ["\"", "\r", " ", "\n", ","];
        let (dialect, mut done) = (
            Dialect {
                delimiter: b',',
                line_end: b'\n',
            },
            0,
        );
        for seed in 0..3_000 {
            let (mut rng, mut text) = (fastrand::Rng::with_seed(seed), String::new());
            for _ in 0..rng.usize(..40) {
                text.extend(
                    [rng.choice(parts), rng.choice([",", ",", "\n", "\r\n"])].map(Option::unwrap),
                );
            }
            if rng.bool() {
                text.insert_str(rng.usize(..=text.len()), rng.choice(faults).unwrap());
            }
            text.push('\n');
            let [mut masks, mut bytes] = [(); 2].map(|()| Split::default());
            let level = [Level::new(), Level::baseline()][seed as usize % 2];
            if dispatch!(level, simd => masks.scan_by_masks(simd, text.as_bytes(), dialect, true)) {
                bytes.scan_by_bytes(text.as_bytes(), dialect, false);
                let count = bytes.records.iter().map(|own| own.fields as usize).sum();
                assert_eq!(masks.records, bytes.records, "{text:?}");
                assert_eq!(masks.bounds[..=count], bytes.bounds[..=count], "{text:?}");
                done += 1;
            }
        }
        assert!((1_800..2_900).contains(&done), "{done}");
    }
}
