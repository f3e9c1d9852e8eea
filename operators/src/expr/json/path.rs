//! Paths into a document: `$.a[0]`, the pointer `/a/0`, or a plain key.

use super::scan::{items, member, members};

/// Each step scans what is left of the document.
const MAX_STEPS: usize = 64;

pub(super) struct Path(Vec<Step>);

enum Step {
    Key(String),
    Index(usize),
    /// The last is 1.
    FromEnd(usize),
    /// Of a pointer, where the document decides.
    KeyOrIndex(String, usize),
    EveryItem,
    EveryMember,
}

impl Path {
    pub(super) fn parse(text: &str) -> Option<Path> {
        let mut steps = Vec::new();
        if let Some(mut rest) = text.strip_prefix('$') {
            while !rest.is_empty() && steps.len() <= MAX_STEPS {
                let step;
                (step, rest) = match rest.strip_prefix('.') {
                    Some(rest) => key(rest)?,
                    None => index(rest.strip_prefix('[')?)?,
                };
                steps.push(step);
            }
        } else if let Some(rest) = text.strip_prefix('/') {
            steps.extend(rest.split('/').take(MAX_STEPS + 1).map(token));
        } else if !text.is_empty() {
            steps.push(Step::Key(text.to_owned()));
        }
        (steps.len() <= MAX_STEPS).then_some(Path(steps))
    }

    pub(super) fn has_wildcard(&self) -> bool {
        (self.0.iter()).any(|step| matches!(step, Step::EveryItem | Step::EveryMember))
    }

    /// Calls `found` with each value that it leads to.
    pub(super) fn follow(&self, json: &str, found: &mut dyn FnMut(&str)) {
        follow(&self.0, json.trim_ascii(), found);
    }
}

fn follow(steps: &[Step], json: &str, found: &mut dyn FnMut(&str)) {
    let Some((step, steps)) = steps.split_first() else {
        return found(json);
    };
    let mut go_on = |inner: &str| follow(steps, inner, found);
    let inner = match step {
        Step::Key(key) => member(json, key),
        Step::Index(index) => items(json).nth(*index),
        Step::FromEnd(back) => {
            let index = items(json).count().checked_sub(*back);
            index.and_then(|index| items(json).nth(index))
        }
        Step::KeyOrIndex(key, index) => member(json, key).or_else(|| items(json).nth(*index)),
        Step::EveryItem => return items(json).for_each(go_on),
        Step::EveryMember => return members(json).for_each(|(_, value)| go_on(value)),
    };
    inner.into_iter().for_each(go_on);
}

/// The step after a point, and the rest.
fn key(text: &str) -> Option<(Step, &str)> {
    let Some(quoted) = text.strip_prefix('"') else {
        return match text.split_at(text.find(['.', '[']).unwrap_or(text.len())) {
            ("" | "**", _) => None,
            ("*", rest) => Some((Step::EveryMember, rest)),
            (key, rest) => Some((Step::Key(key.to_owned()), rest)),
        };
    };
    let (mut key, mut chars) = (String::new(), quoted.chars());
    loop {
        match chars.next()? {
            '"' => return Some((Step::Key(key), chars.as_str())),
            '\\' if chars.as_str().starts_with(['"', '\\']) => key.extend(chars.next()),
            other => key.push(other),
        }
    }
}

/// The step after a bracket, and the rest.
fn index(text: &str) -> Option<(Step, &str)> {
    let (index, rest) = text.split_once(']')?;
    let step = match (index, index.strip_prefix("#-").or(index.strip_prefix('-'))) {
        ("*", _) => Step::EveryItem,
        ("#", _) => Step::FromEnd(0),
        (_, Some("0")) => Step::Index(0),
        (_, Some(back)) => Step::FromEnd(back.parse().ok()?),
        (_, None) => Step::Index(index.parse().ok()?),
    };
    Some((step, rest))
}

fn token(text: &str) -> Step {
    let key = text.replace("~1", "/").replace("~0", "~");
    match key.parse() {
        Ok(index) if key == "0" || !key.starts_with(['0', '+']) => Step::KeyOrIndex(key, index),
        _ => Step::Key(key),
    }
}
