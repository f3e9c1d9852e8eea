//! Reads an object that is written as the last one was, with other values, without parsing its keys.

use std::array::from_fn;
use std::iter::once;
use std::ops::Range;

use fogline_operators::expr::json::value_length;

use super::decoder::Object;

#[derive(Default)]
pub struct Template {
    /// All that stood around the values of the last object.
    fixed: Vec<Fixed>,
    /// Where the values are in the objects that it has matched, one object after another.
    pub values: Vec<Range<usize>>,
}

/// Keys are short, so most are compared as two numbers and without a call.
struct Fixed {
    text: Vec<u8>,
    /// If it fits: its bytes, and which of these are its.
    words: Option<[[u128; 2]; 2]>,
}

fn words(bytes: &[u8; 32]) -> [u128; 2] {
    [0, 1].map(|half| u128::from_le_bytes(bytes.as_chunks().0[half]))
}

impl Fixed {
    fn new(text: &[u8]) -> Self {
        let padded = |byte: &dyn Fn(u8) -> u8| {
            words(&from_fn(|at| text.get(at).map_or(0, |&own| byte(own))))
        };
        Fixed {
            text: text.into(),
            words: (text.len() <= 32).then(|| [padded(&|own| own), padded(&|_| u8::MAX)]),
        }
    }

    #[inline(always)]
    fn starts(&self, text: &[u8]) -> bool {
        match (&self.words, text.first_chunk().map(words)) {
            (Some([own, mask]), Some(other)) => {
                (other[0] & mask[0] ^ own[0]) | (other[1] & mask[1] ^ own[1]) == 0
            }
            _ => text.starts_with(&self.text),
        }
    }
}

impl Template {
    /// How many values an object has.
    pub fn members(&self) -> usize {
        self.fixed.len().saturating_sub(1)
    }

    /// `object` has been parsed from `text`.
    pub fn learn(&mut self, text: &[u8], object: &Object) {
        let values = object.members().map(|(_, value)| {
            let start = value.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + value.get().len()
        });
        let mut from = 0;
        self.fixed.truncate(object.members().count() + 1);
        for (index, value) in values.chain(once(text.len()..text.len())).enumerate() {
            let before = &text[std::mem::replace(&mut from, value.end)..value.start];
            match self.fixed.get_mut(index) {
                Some(known) if known.text == before => {}
                Some(known) => *known = Fixed::new(before),
                None => self.fixed.push(Fixed::new(before)),
            }
        }
    }

    /// Whether that part of `text` is such an object, and so is valid JSON. If so it adds its values.
    #[inline]
    pub fn matches(&mut self, text: &str, object: Range<usize>) -> bool {
        // With some of the text after it, its end can be read by the word.
        let text = &text.as_bytes()[..text.len().min(object.end + 32)];
        let Some((last, others)) = self.fixed.split_last() else {
            return false;
        };
        let (mut at, known) = (object.start, self.values.len());
        let is_match = others.iter().all(|before| {
            let start = at + before.text.len();
            let length = before
                .starts(&text[at..])
                .then(|| value_length(&text[start..]));
            length.flatten().is_some_and(|length| {
                at = start + length;
                self.values.push(start..at);
                true
            })
        });
        let is_match = is_match && at + last.text.len() == object.end && last.starts(&text[at..]);
        if !is_match {
            self.values.truncate(known);
        }
        is_match
    }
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
            template.values.clear();
            if template.matches(
                &(text.clone() + &"1}".repeat(seed as usize % 23)),
                0..text.len(),
            ) {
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
