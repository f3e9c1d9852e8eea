//! Names the forms of DuckDB's SQL that the parser cannot read.

use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::SqlError;

/// How far the parser may get past the start of a form, in tokens.
const REACH: usize = 4;

/// Runs of tokens, in which `_` is any name and `'` any text, with what they are.
const FORMS: &[(&str, &str)] = &[
    ("USING SAMPLE", "`USING SAMPLE`"),
    ("USING KEY", "`USING KEY`"),
    ("E '", "a text with escapes, as `E'...'`,"),
    ("PIVOT", "`PIVOT`"),
    ("UNPIVOT", "`UNPIVOT`"),
    ("SUMMARIZE", "`SUMMARIZE`"),
    ("BY POSITION", "`BY POSITION`"),
    ("* RENAME", "`* RENAME`"),
    ("* LIKE", "`* LIKE`"),
    ("* ILIKE", "`* ILIKE`"),
    ("* GLOB", "`* GLOB`"),
    ("* SIMILAR", "`* SIMILAR TO`"),
    ("* COLUMNS", "`*COLUMNS`"),
    ("EXCLUDE CURRENT", "`EXCLUDE` in a frame"),
    ("EXCLUDE GROUP", "`EXCLUDE` in a frame"),
    ("EXCLUDE TIES", "`EXCLUDE` in a frame"),
    ("EXCLUDE NO", "`EXCLUDE` in a frame"),
    (") EXPORT_STATE", "`EXPORT_STATE`"),
    ("FILTER ( _", "`FILTER` without `WHERE`"),
    ("FOR _ IN", "a list comprehension"),
    ("IN _", "`IN` without parentheses"),
    ("IN '", "`IN` without parentheses"),
    ("IN [", "`IN` without parentheses"),
    ("SELECT _ :", "an alias before `:`"),
    ("FROM _ :", "an alias before `:`"),
    (", _ :", "an alias before `:`"),
    ("AT (", "`AT (...)`"),
    ("PERCENT", "`PERCENT`"),
    ("TIMESTAMP_S '", "a constant after `TIMESTAMP_S`"),
    ("TIMESTAMP_MS '", "a constant after `TIMESTAMP_MS`"),
    ("TIMESTAMP_NS '", "a constant after `TIMESTAMP_NS`"),
    ("#", "a column by its position, as `#1`,"),
];

/// The refusal of the form on which the parser has stopped at `at`, if it is a known one.
pub(super) fn refusal(tokens: &[TokenWithSpan], at: Location) -> Option<SqlError> {
    let reached = tokens.partition_point(|token| token.span.start <= at);
    (reached.saturating_sub(REACH)..reached)
        .rev()
        .find_map(|start| {
            let (_, name) = FORMS.iter().find(|(run, _)| {
                let mut tokens = tokens[start..].iter();
                let length = run.split(' ').count();
                start + length + 1 >= reached
                    && run
                        .split(' ')
                        .all(|wanted| tokens.next().is_some_and(|next| fits(&next.token, wanted)))
            })?;
            Some(SqlError::unsupported(name, tokens[start].span.start))
        })
}

fn fits(token: &Token, wanted: &str) -> bool {
    match (wanted, token) {
        ("_", Token::Word(word)) => !word.value.eq_ignore_ascii_case("WHERE"),
        ("'", Token::SingleQuotedString(_)) => true,
        _ => token.to_string().eq_ignore_ascii_case(wanted),
    }
}
