//! Errors that point at their place in the job and suggest a fix.

use std::fmt::Display;

use fogline_operators::expr::TypeError;
use sqlparser::tokenizer::Location;

use super::{Result, without_bom};
use fogline_base::spelling::nearest;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}{}", help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
pub struct SqlError {
    pub message: String,
    /// Counts from 1.
    pub line: u64,
    /// Counts characters from 1.
    pub column: u64,
    pub help: Option<String>,
}

/// The characters shown on either side of an error in a long line, and of quoted SQL.
const CONTEXT_CHARS: usize = 80;

impl SqlError {
    pub(super) fn new(message: impl Into<String>, at: Location) -> Self {
        SqlError {
            message: message.into(),
            line: at.line.max(1),
            column: at.column.max(1),
            help: None,
        }
    }

    pub(super) fn unsupported(what: impl Display, at: Location) -> Self {
        SqlError::new(format!("{what} is not supported"), at)
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        SqlError {
            help: Some(help.into()),
            ..self
        }
    }

    /// Suggests the candidate that `word` is a slip for, or else lists them as `plural`.
    pub(super) fn suggest<'a>(
        self,
        word: &str,
        plural: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        const MOST_LISTED: usize = 20;
        let candidates: Vec<_> = candidates.into_iter().collect();
        if let Some(meant) = nearest(word, &candidates) {
            return self.help(format!("did you mean `{meant}`?"));
        }
        match candidates.len() {
            0 => self,
            1..=MOST_LISTED => self.help(format!("the {plural} are {}", candidates.join(", "))),
            _ => self.help(format!(
                "the {plural} include {}",
                candidates[..MOST_LISTED].join(", ")
            )),
        }
    }

    /// The message, the line of `text` with a mark under the place, and the help. The caller adds
    /// `error: ` in front.
    pub fn render(&self, file_name: &str, text: &str) -> String {
        let SqlError {
            message,
            line,
            column,
            help,
        } = self;
        let mut out = format!("{message}\n --> {file_name}:{line}:{column}");
        if let Some(source) = without_bom(text).lines().nth(*line as usize - 1) {
            let before = *column as usize - 1;
            let skipped = before.saturating_sub(CONTEXT_CHARS);
            // One space for a tab keeps the mark in line, and no escape code reaches the terminal.
            let shown = source.chars().skip(skipped).take(2 * CONTEXT_CHARS);
            let shown: String = shown
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect();
            out += &format!("\n  | {shown}\n  | {}^", " ".repeat(before - skipped));
        }
        if let Some(help) = help {
            out += &format!("\nhelp: {help}");
        }
        out
    }
}

/// A piece of SQL in backquotes, cut short if it is long.
pub(super) fn quoted(sql: impl Display) -> String {
    let sql = sql.to_string();
    match sql.char_indices().nth(CONTEXT_CHARS) {
        Some((end, _)) => format!("`{}...`", &sql[..end]),
        None => format!("`{sql}`"),
    }
}

/// Refuses the first of `clauses` that is present.
pub(super) fn refuse(clauses: &[(bool, &str)], at: Location) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, name)) => Err(SqlError::unsupported(name, at)),
        None => Ok(()),
    }
}

/// Gives a type error its place in the text.
pub(super) trait At<T> {
    fn at(self, at: Location) -> Result<T>;
}

impl<T> At<T> for std::result::Result<T, TypeError> {
    fn at(self, at: Location) -> Result<T> {
        self.map_err(|TypeError { message, help }| SqlError {
            help,
            ..SqlError::new(message, at)
        })
    }
}
