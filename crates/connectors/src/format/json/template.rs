//! Reads an object that is written as the last one was, with other values, without parsing its keys.

use std::ops::Range;

use serde::de::IgnoredAny;

use super::decoder::Object;

const ONES: u64 = 0x0101_0101_0101_0101;

#[derive(Default)]
pub struct Template {
    /// All that stood around the values of the last object, and where each part of that ends.
    fixed: Vec<u8>,
    ends: Vec<usize>,
    /// Where the values are in the object that it has matched.
    pub values: Vec<Range<usize>>,
}

impl Template {
    pub fn forget(&mut self) {
        self.fixed.clear();
        self.ends.clear();
    }

    /// `object` has been parsed from `text`.
    pub fn learn(&mut self, text: &[u8], object: &Object) {
        self.forget();
        let values = object.members().map(|(_, value)| {
            let start = value.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + value.get().len()
        });
        let mut from = 0;
        for value in values.chain(std::iter::once(text.len()..text.len())) {
            self.fixed.extend(&text[from..value.start]);
            self.ends.push(self.fixed.len());
            from = value.end;
        }
    }

    /// Whether `text` is such an object, and so is valid JSON.
    #[inline]
    pub fn matches(&mut self, text: &str) -> bool {
        let (text, mut at, mut from) = (text.as_bytes(), 0, 0);
        self.values.clear();
        let Some((_, ends)) = self.ends.split_last() else {
            return false;
        };
        for &end in ends {
            let before = &self.fixed[std::mem::replace(&mut from, end)..end];
            let Some(length) = text[at..].strip_prefix(before).and_then(value_length) else {
                return false;
            };
            at += before.len() + length;
            self.values.push(at - length..at);
        }
        text[at..] == self.fixed[from..]
    }
}

/// Of the valid value that `text` starts with.
#[inline]
fn value_length(text: &[u8]) -> Option<usize> {
    let plain = match *text.first()? {
        b'"' => plain_string_length(text),
        b'-' | b'0'..=b'9' => plain_number_length(text),
        _ => None,
    };
    plain.or_else(|| any_length(text))
}

fn any_length(text: &[u8]) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
    (!text[0].is_ascii_whitespace() && values.next()?.is_ok()).then(|| values.byte_offset())
}

/// Unless it has an escape. It looks at eight bytes at a time.
#[inline]
fn plain_string_length(text: &[u8]) -> Option<usize> {
    let below = |word: u64, bound: u8| word.wrapping_sub(ONES * u64::from(bound)) & !word;
    let is = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let mut at = 1;
    while let Some(word) = text[at..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        let stops = (is(word, b'"') | is(word, b'\\') | below(word, b' ')) & (ONES << 7);
        at += stops.trailing_zeros() as usize / 8;
        if stops != 0 {
            break;
        }
    }
    at += text[at..]
        .iter()
        .position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    (text[at] == b'"').then_some(at + 1)
}

/// Unless it has an exponent.
#[inline]
fn plain_number_length(text: &[u8]) -> Option<usize> {
    let digits = |from: usize| {
        from + text[from..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    };
    let start = usize::from(text[0] == b'-');
    let mut end = digits(start);
    if end == start || end > start + 1 && text[start] == b'0' {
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
    fn it_matches_only_what_the_parser_reads_alike() {
        let first = r#"{"a": 1,"b":"x" , "c": [1]}"#;
        let values = [
            "0",
            "-12.50",
            "1e5",
            "null",
            "true",
            "\"\"",
            r#""a \"long\" one""#,
            "\"naïve, and longer\"",
            r#"{"d": []}"#,
        ];
        let (mut template, mut matched) = (Template::default(), 0);
        template.learn(first.as_bytes(), &Object::parse(first.as_bytes()).unwrap());
        for seed in 0..20_000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let [a, b, c] = [(); 3].map(|()| rng.choice(values).unwrap());
            let mut chars = Vec::from_iter(format!(r#"{{"a": {a},"b":{b} , "c": {c}}}"#).chars());
            let (place, fault) = (
                rng.usize(..chars.len()),
                rng.choice(*b"0.-e\"\\\t ,}a").unwrap(),
            );
            match seed % 4 {
                0 => {}
                1 => chars[place] = fault.into(),
                2 => chars.insert(place, fault.into()),
                _ => drop(chars.remove(place)),
            }
            let text = String::from_iter(chars);
            if template.matches(&text) {
                let object = Object::parse(text.as_bytes()).expect(&text);
                let found = template.values.iter().map(|value| &text[value.clone()]);
                assert!(
                    object.members().map(|(_, value)| value.get()).eq(found),
                    "{text}"
                );
                assert!(object.keys().eq(["a", "b", "c"]), "{text}");
                matched += 1;
            } else {
                assert_ne!(seed % 4, 0, "{text}");
            }
        }
        assert!(matched > 6_000, "{matched}");
    }
}
