//! Takes JSON text apart, one level at a time. The parts are slices of it.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::length::value_length;

/// `text` without the space around it, if it is valid.
pub fn parse(text: &str) -> Option<&str> {
    let value = serde_json::from_str::<&RawValue>(text).ok()?;
    Some(value.get())
}

/// The value with which `text` starts.
pub(super) fn first_value(text: &str) -> Option<&str> {
    let text = text.trim_start_matches([' ', '\t', '\n', '\r']);
    text.get(..value_length(text.as_bytes())?)
}

/// The rest of an array or an object, from the sign ahead of its next key or value.
pub(super) struct Parts<'a>(pub &'a str);

impl<'a> Iterator for Parts<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let rest = std::mem::take(&mut self.0).trim_ascii_start();
        let rest = rest.strip_prefix(['[', '{', ',', ':'])?.trim_ascii_start();
        if rest.starts_with([']', '}']) {
            return None;
        }
        let part = first_value(rest)?;
        self.0 = rest.get(part.len()..)?;
        Some(part)
    }
}

/// None, unless `json` is an array.
pub fn items(json: &str) -> impl Iterator<Item = &str> {
    Parts(if json.starts_with('[') { json } else { "" })
}

/// Keys and values. None, unless `json` is an object.
pub fn members(json: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut parts = Parts(if json.starts_with('{') { json } else { "" });
    std::iter::from_fn(move || Some((string(parts.next()?)?, parts.next()?)))
}

/// The first of that name.
pub(in crate::expr) fn member<'a>(json: &'a str, key: &str) -> Option<&'a str> {
    members(json).find_map(|(own, value)| (own == key).then_some(value))
}

/// The contents, if `json` is a string. Half a surrogate pair leaves its escapes as they are.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let written = json.strip_prefix('"')?.strip_suffix('"')?;
    let unescaped = written.contains('\\').then(|| serde_json::from_str(json));
    Some(match unescaped {
        Some(Ok(text)) => Cow::Owned(text),
        _ => Cow::Borrowed(written),
    })
}
