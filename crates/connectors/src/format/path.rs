//! Column names such as `gps.lat` and `readings[0].value`, which reach into nested values.

pub enum PathSegment {
    Key(String),
    Index(usize),
}

/// The way from an outermost key to a value. Empty for that key's own value.
#[derive(Default)]
pub struct Path(pub Vec<PathSegment>);

impl Path {
    /// The outermost key in `name`, and the path from there. `None` if `name` is no path.
    pub fn split(name: &str) -> Option<(&str, Path)> {
        let (key, mut rest) = name.split_at(name.find(['.', '['])?);
        let mut steps = Vec::new();
        while !rest.is_empty() {
            let step;
            (step, rest) = if let Some(inner) = rest.strip_prefix('[') {
                let (index, rest) = inner.split_once(']')?;
                (PathSegment::Index(index.parse().ok()?), rest)
            } else {
                let inner = rest.strip_prefix('.')?;
                let (key, rest) = inner.split_at(inner.find(['.', '[']).unwrap_or(inner.len()));
                (PathSegment::Key(key.to_owned()), rest)
            };
            steps.push(step);
        }
        Some((key, Path(steps)))
    }
}
