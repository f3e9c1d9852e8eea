//! Keeps a spreadsheet from evaluating text. Quotes do not stop it, but an apostrophe in front does.

use std::borrow::Cow;

use fogline_plan::graph::Escape;

pub fn escaped(text: &str, escape: Escape) -> Cow<'_, str> {
    if text
        .as_bytes()
        .first()
        .is_none_or(u8::is_ascii_alphanumeric)
    {
        return text.into();
    }
    let start = text.trim_start();
    let is_signed = || start.starts_with(['+', '-', '@']);
    let is_formula = match escape {
        Escape::Nothing => false,
        Escape::Formulas => start.starts_with('=') || (is_signed() && has_call_or_link(start)),
        Escape::AllSigns => {
            start.starts_with('=') || is_signed() || text.starts_with(['\t', '\r', '\n'])
        }
    };
    match is_formula {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

/// The inverse of [`escaped`], except that text which looked escaped already loses its apostrophe too.
pub fn unescaped(text: &str, escape: Escape) -> &str {
    let rest = text.strip_prefix('\'');
    (rest.filter(|rest| escaped(rest, escape) == text)).unwrap_or(text)
}

fn has_call_or_link(text: &str) -> bool {
    let is_call = |(at, _)| {
        let mut name = text[..at].trim_end().chars().rev();
        name.find(|c| !c.is_ascii_digit() && *c != '.')
            .is_some_and(|c| c.is_alphabetic() || c == '_')
    };
    // As in `Sheet!A1`, `cmd|'x'!A0` and `'file:///x'#$Sheet.A1`.
    let is_reference = |(at, _): (usize, _)| {
        text[at + 1..].starts_with(|c: char| c.is_alphanumeric() || matches!(c, '$' | '\''))
    };
    text.match_indices('(').any(is_call)
        || text.match_indices('!').any(is_reference)
        || text
            .split_once('|')
            .is_some_and(|(_, rest)| rest.contains('!'))
        || text.contains("://")
        || text.contains("'#")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formulas_are_escaped_by_default_and_signed_text_is_not() {
        let formulas = [
            "=1+1",
            " \t=A1",
            "+SUM(1,2)",
            "@LOG10 (2)",
            "-2+3+cmd|' /C calc'!A0",
            "-'[book]Sheet'!$A$1",
            "+'file:///etc/passwd'#$passwd.A1",
        ];
        for text in formulas {
            assert_eq!(escaped(text, Escape::Formulas), format!("'{text}"));
            assert_eq!(escaped(text, Escape::AllSigns), format!("'{text}"));
            assert_eq!(escaped(text, Escape::Nothing), text);
        }
        for text in ["-5", "-", "+1 (555) 010-0199", "@home", "- cold!", "-1.5e3"] {
            assert_eq!(escaped(text, Escape::Formulas), text);
            assert_eq!(escaped(text, Escape::AllSigns), format!("'{text}"));
        }
        assert_eq!(escaped("a=SUM(1)", Escape::AllSigns), "a=SUM(1)");
    }
}
