//! A topic with `{column}` in it, which each row fills in.

use std::fmt::Write;

use fogline_base::spelling;
use fogline_operators::Schema;

use crate::Outgoing;
use crate::format::values::Cells;

/// No escaped text looks like these, since `%` is otherwise followed by two hexadecimal digits.
const NULL: &str = "%null";
const EMPTY: &str = "%empty";

pub struct Template(Vec<Part>);

enum Part {
    Text(String),
    Column(String),
}

fn find(schema: &Schema, name: &str) -> Option<usize> {
    (schema.columns.iter()).position(|column| column.name.eq_ignore_ascii_case(name))
}

impl Template {
    /// `{{` and `}}` stand for one brace. So does a brace that has no partner in its level.
    pub fn parse(topic: &str) -> Self {
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), topic);
        while let Some(first) = rest.chars().next() {
            let name = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let name = name.filter(|(name, _)| !name.is_empty() && !name.contains(['{', '/']));
            if let Some((name, after)) = name {
                parts.extend([
                    Part::Text(std::mem::take(&mut text)),
                    Part::Column(name.into()),
                ]);
                rest = after;
            } else {
                let is_doubled = rest.starts_with("{{") || rest.starts_with("}}");
                text.push(first);
                rest = &rest[first.len_utf8() + usize::from(is_doubled)..];
            }
        }
        parts.push(Part::Text(text));
        Template(parts)
    }

    pub fn check(&self, schema: &Schema) -> Result<(), String> {
        for part in &self.0 {
            if let Part::Column(name) = part
                && find(schema, name).is_none()
            {
                let mut hint = spelling::hint(name, schema.columns.iter().map(|own| &own.name));
                if hint.is_empty() {
                    hint = "; for a brace itself, write it twice".into();
                }
                return Err(format!(
                    "the topic has `{{{name}}}`, but the target has no such column{hint}"
                ));
            }
        }
        Ok(())
    }

    /// For a job that is older than such topics, and so was never checked: what names no column of
    /// it stays as it is written.
    pub fn keeping_unknown(mut self, schema: &Schema) -> Self {
        for part in &mut self.0 {
            if let Part::Column(name) = part
                && find(schema, name).is_none()
            {
                *part = Part::Text(format!("{{{name}}}"));
            }
        }
        self
    }

    /// The topic of each row, settled or not, or why they have none.
    pub fn fill(&self, rows: &Outgoing) -> Result<Vec<String>, String> {
        let mut topics = vec![String::new(); rows.batch().rows()];
        for part in &self.0 {
            match part {
                Part::Text(text) => topics.iter_mut().for_each(|topic| topic.push_str(text)),
                Part::Column(name) => {
                    let lacking =
                        || format!("it is from before a reset, and has no `{name}` for the topic");
                    let column = find(rows.schema(), name).ok_or_else(lacking)?;
                    let ty = rows.schema().columns[column].ty;
                    let cells = Cells::new(&rows.batch().columns()[column], ty);
                    for (row, topic) in topics.iter_mut().enumerate() {
                        escape(cells.get(row), topic);
                    }
                }
            }
        }
        Ok(topics)
    }
}

fn escape(value: Option<&[u8]>, topic: &mut String) {
    let text = match value {
        None => return topic.push_str(NULL),
        Some([]) => return topic.push_str(EMPTY),
        Some(text) => String::from_utf8_lossy(text),
    };
    for letter in text.chars() {
        // A broker may hang up on Unicode's non-characters, as on control characters.
        let is_unassigned =
            matches!(letter, '\u{fdd0}'..='\u{fdef}') || letter as u32 & 0xfffe == 0xfffe;
        if "%/#+$".contains(letter) || letter.is_control() || is_unassigned {
            for byte in letter.encode_utf8(&mut [0; 4]).bytes() {
                write!(topic, "%{byte:02X}").expect("writing to memory cannot fail");
            }
        } else {
            topic.push(letter);
        }
    }
}

#[cfg(test)]
mod tests {
    use fogline_operators::{Column, Type};

    use super::*;

    #[test]
    fn only_a_name_in_single_braces_is_a_column() {
        let schema = Schema::new(vec![Column::new("room", Type::Text)]);
        let shown = |template: Template| -> String {
            let show = |part| match part {
                Part::Text(text) => text,
                Part::Column(name) => format!("<{name}>"),
            };
            template.0.into_iter().map(show).collect()
        };
        let template = || Template::parse("é/{Room}-{{room}}/{}/{a/b}/{{{rom}}}");
        assert_eq!(shown(template()), "é/<Room>-{room}/{}/{a/b}/{<rom>}");
        assert!(
            template()
                .check(&schema)
                .unwrap_err()
                .ends_with("did you mean `room`?")
        );
        assert!(
            shown(template().keeping_unknown(&schema)).ends_with("<Room>-{room}/{}/{a/b}/{{rom}}")
        );
    }
}
