//! The syntax of a point: `measurement,tag=value field=1.5,other="text" 1700000000000000000`.

use std::borrow::Cow;

use crate::format::chunk::excerpt;

/// Each column is looked for among all of a point's keys.
const MAX_KEYS: usize = 10_000;

pub struct Point<'a> {
    pub measurement: Cow<'a, [u8]>,
    /// The tags, then the fields.
    pub values: Vec<(Cow<'a, [u8]>, Value<'a>)>,
    pub time: Option<i64>,
}

pub enum Value<'a> {
    Text(Cow<'a, [u8]>),
    /// A number without its suffix, or `true` or `false`.
    Typed(&'a [u8]),
}

#[derive(Debug, thiserror::Error)]
pub enum Mistake {
    #[error("it has no measurement")]
    NoMeasurement,
    #[error("it has no fields")]
    NoFields,
    #[error("`{0}` is not key=value; a space or a comma in a name needs a backslash")]
    NotPair(String),
    #[error("`{0}` is not a number or a boolean; text needs double quotes")]
    NotValue(String),
    #[error("a quoted string is not closed")]
    Unclosed,
    #[error("`{0}` is not a timestamp")]
    NotTime(String),
    #[error("`{0}` is left over")]
    LeftOver(String),
    #[error("it has more than {MAX_KEYS} tags and fields")]
    TooManyKeys,
}

/// Whether `line` is blank or a comment.
pub fn is_ignored(line: &[u8]) -> bool {
    matches!(line.iter().find(|byte| !is_blank(byte)), None | Some(b'#'))
}

pub fn is_point(text: &[u8]) -> bool {
    Point::parse(text).is_ok()
}

/// As [`is_point`], after any comments.
pub fn starts_with_point(mut text: &[u8]) -> bool {
    while !text.is_empty() && is_ignored(&text[..line_length(text)]) {
        text = &text[line_length(text)..];
    }
    !text.trim_ascii_start().starts_with(b"{") && is_point(text)
}

fn is_blank(byte: &u8) -> bool {
    byte.is_ascii_whitespace() || *byte == 0
}

impl<'a> Point<'a> {
    /// The point with which `text` starts.
    pub fn parse(text: &'a [u8]) -> Result<Self, Mistake> {
        Cursor(text).point()
    }
}

/// Cuts text into points. One ends with its line, unless a string in it holds a line end.
#[derive(Default)]
pub struct Framer {
    /// How much of the text ahead has been parsed in vain. Parsing it again from each of its lines
    /// would take quadratic time.
    parsed_in_vain: usize,
}

impl Framer {
    /// The length of the first point of `text`, with its line end. A broken one costs only its
    /// first line. `None` if the text `can_grow`, and ends inside a string.
    pub fn measure(&mut self, text: &[u8], can_grow: bool) -> Option<usize> {
        let mut length = line_length(text);
        let line = &text[..length];
        if self.parsed_in_vain == 0 && line.contains(&b'"') && !is_ignored(line) {
            let mut cursor = Cursor(text);
            let outcome = cursor.point();
            let parsed = text.len() - cursor.0.len();
            match outcome {
                Ok(_) => length = parsed + line_length(cursor.0),
                Err(Mistake::Unclosed) if can_grow => return None,
                Err(_) => {
                    self.parsed_in_vain =
                        memchr::memrchr2(b'\n', b'\r', &text[..parsed]).unwrap_or(0)
                }
            }
        }
        self.parsed_in_vain = self.parsed_in_vain.saturating_sub(length);
        Some(length)
    }
}

/// With its line end, which is a carriage return alone on some serial devices.
fn line_length(text: &[u8]) -> usize {
    match memchr::memchr2(b'\n', b'\r', text) {
        Some(at) if text[at..].starts_with(b"\r\n") => at + 2,
        Some(at) => at + 1,
        None => text.len(),
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    /// Stops at the point's line end.
    fn point(&mut self) -> Result<Point<'a>, Mistake> {
        self.take_while(is_blank);
        let measurement = self.name(false);
        if measurement.is_empty() {
            return Err(Mistake::NoMeasurement);
        }
        let mut values = Vec::with_capacity(16);
        while self.skip(b',') {
            let key = self.key(values.len())?;
            let value = self.name(false);
            if value.is_empty() {
                return Err(Mistake::NotPair(shown(&key)));
            }
            values.push((key, Value::Text(value)));
        }
        self.skip_spaces();
        if matches!(self.0, [] | [b'\n' | b'\r', ..]) {
            return Err(Mistake::NoFields);
        }
        loop {
            values.push((self.key(values.len())?, self.field_value()?));
            if !self.skip(b',') {
                break;
            }
        }
        let time = match self
            .skip_spaces()
            .then(|| self.take_while(|byte| !is_blank(byte)))
        {
            None | Some([]) => None,
            Some(time) => Some(parsed(time).ok_or_else(|| Mistake::NotTime(shown(time)))?),
        };
        self.skip_spaces();
        match self.0 {
            [] | [b'\n' | b'\r', ..] => Ok(Point {
                measurement,
                values,
                time,
            }),
            rest => Err(Mistake::LeftOver(shown(&rest[..line_length(rest)]))),
        }
    }

    /// With its `=`.
    fn key(&mut self, count: usize) -> Result<Cow<'a, [u8]>, Mistake> {
        let key = self.name(true);
        match !key.is_empty() && self.skip(b'=') {
            true if count == MAX_KEYS => Err(Mistake::TooManyKeys),
            true => Ok(key),
            false => Err(Mistake::NotPair(shown(&key))),
        }
    }

    /// A backslash escapes a comma, a space or `=`. Ahead of anything else it is itself, as in InfluxDB.
    fn name(&mut self, ends_at_equals: bool) -> Cow<'a, [u8]> {
        let (text, mut length, mut has_escapes) = (self.0, 0, false);
        loop {
            match text[length..] {
                [] | [b',' | b' ' | b'\n' | b'\r', ..] => break,
                [b'=', ..] if ends_at_equals => break,
                [b'\\', b',' | b' ' | b'=', ..] => (length, has_escapes) = (length + 2, true),
                _ => length += 1,
            }
        }
        self.0 = &text[length..];
        match has_escapes {
            true => unescaped(&text[..length], b", =").into(),
            false => text[..length].into(),
        }
    }

    fn field_value(&mut self) -> Result<Value<'a>, Mistake> {
        if self.skip(b'"') {
            return self.string().map(Value::Text);
        }
        let word = self.take_while(|byte| *byte != b',' && !is_blank(byte));
        let typed = match word {
            b"t" | b"T" | b"true" | b"True" | b"TRUE" => Some(&b"true"[..]),
            b"f" | b"F" | b"false" | b"False" | b"FALSE" => Some(&b"false"[..]),
            [digits @ .., b'i'] => parsed::<i64>(digits).map(|_| digits),
            [digits @ .., b'u'] => parsed::<u64>(digits).map(|_| digits),
            _ => fast_float2::parse::<f64, _>(word).ok().map(|_| word),
        };
        typed
            .map(Value::Typed)
            .ok_or_else(|| Mistake::NotValue(shown(word)))
    }

    /// After its opening quote.
    fn string(&mut self) -> Result<Cow<'a, [u8]>, Mistake> {
        let (text, mut length, mut has_escapes) = (self.0, 0, false);
        loop {
            let next = text
                .get(length..)
                .and_then(|rest| memchr::memchr2(b'"', b'\\', rest));
            length += next.ok_or(Mistake::Unclosed)?;
            if text[length] == b'"' {
                break;
            }
            (length, has_escapes) = (length + 2, true);
        }
        self.0 = &text[length + 1..];
        Ok(match has_escapes {
            true => unescaped(&text[..length], b"\"\\").into(),
            false => text[..length].into(),
        })
    }

    fn skip(&mut self, byte: u8) -> bool {
        self.0
            .strip_prefix(&[byte])
            .map(|rest| self.0 = rest)
            .is_some()
    }

    /// Tells whether there were any.
    fn skip_spaces(&mut self) -> bool {
        !self
            .take_while(|byte| matches!(byte, b' ' | b'\t' | 0))
            .is_empty()
    }

    fn take_while(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.0) = self
            .0
            .split_at(self.0.iter().take_while(|byte| belongs(byte)).count());
        taken
    }
}

fn unescaped(mut text: &[u8], escapable: &[u8]) -> Vec<u8> {
    let mut plain = Vec::with_capacity(text.len());
    loop {
        text = match text {
            [b'\\', byte, rest @ ..] if escapable.contains(byte) => {
                plain.push(*byte);
                rest
            }
            [byte, rest @ ..] => {
                plain.push(*byte);
                rest
            }
            [] => return plain,
        };
    }
}

fn parsed<T: std::str::FromStr>(digits: &[u8]) -> Option<T> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn shown(text: &[u8]) -> String {
    excerpt(text.trim_ascii(), 60)
}
