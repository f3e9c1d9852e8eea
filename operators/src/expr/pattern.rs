//! Regular expressions. Matching takes time in proportion to the text, whatever the pattern.

use std::borrow::Cow;

use regex_lite::{Captures, Regex, RegexBuilder};

use super::evaluate::{Call, Kernel};
use super::text::{MAX_BUILT_BYTES, of_mixed, texts, verdicts};
use super::{Expr, TypeError};
use crate::Type;

/// Of a compiled pattern, which bounds the work for each character.
const MAX_COMPILED_BYTES: usize = 1 << 16;
/// Each state of a search holds the bounds of every group.
const MAX_GROUPS: usize = 32;

// Each kernel takes the text, the pattern and the options, and then what is its own.
static MATCHES: Kernel = Kernel::strict("regexp_matches", |call, arrays| {
    let regex = regex_of(call);
    verdicts(arrays, |row| Some(regex.as_ref()?.is_match(row.text(0))))
});
static EXTRACT: Kernel = Kernel::text("regexp_extract", |call, arrays| {
    let regex = regex_of(call);
    texts(arrays, |row| {
        let found = regex.as_ref()?.captures(row.text(0));
        let group = found.and_then(|groups| groups.get(row.integer(3) as usize));
        Some(group.map_or("", |group| group.as_str()).into())
    })
});
static REPLACE: Kernel = Kernel::text("regexp_replace", |call, arrays| {
    let regex = regex_of(call);
    texts(arrays, |row| {
        let most = if row.text(2).contains('g') {
            usize::MAX
        } else {
            1
        };
        replace(regex.as_ref()?, row.text(0), row.text(3), most).map(Cow::Owned)
    })
});

fn regex_of(call: &Call) -> Option<Regex> {
    compile(call.args[1].as_text()?, call.args[2].as_text()?).ok()
}

fn compile(pattern: &str, options: &str) -> Result<Regex, regex_lite::Error> {
    let case = options.chars().rfind(|option| "ci".contains(*option));
    RegexBuilder::new(pattern)
        .case_insensitive(case == Some('i'))
        .dot_matches_new_line(options.contains('s'))
        .size_limit(MAX_COMPILED_BYTES)
        .build()
}

fn replace(regex: &Regex, text: &str, template: &str, most: usize) -> Option<String> {
    let (mut built, mut copied) = (String::new(), 0);
    for groups in regex.captures_iter(text).take(most) {
        let found = groups.get(0)?;
        built += &text[copied..found.start()];
        expand(template, &groups, &mut built)?;
        copied = found.end();
    }
    Some(built + &text[copied..])
}

/// Appends `template`, in which `\1` is a group and `\\` a backslash.
fn expand(mut template: &str, groups: &Captures, built: &mut String) -> Option<()> {
    while built.len() <= MAX_BUILT_BYTES {
        let Some((plain, rest)) = template.split_once('\\') else {
            *built += template;
            return Some(());
        };
        let escaped;
        (escaped, template) = rest.split_at_checked(1)?;
        *built += plain;
        *built += match escaped.parse() {
            Ok(group) if group < groups.len() => groups.get(group).map_or("", |it| it.as_str()),
            _ => (escaped == "\\").then_some(escaped)?,
        };
    }
    None
}

/// The operands that every kernel starts with, and the pattern's number of groups.
fn operands(
    user: &str,
    args: &[Expr],
    options: Option<&Expr>,
    known_options: &str,
) -> Result<(Vec<Expr>, usize), TypeError> {
    let (Some(pattern), Some(options)) =
        (args[1].as_text(), options.map_or(Some(""), Expr::as_text))
    else {
        let message = format!("`{user}` needs a constant pattern and constant options");
        return Err(TypeError::new(message));
    };
    if let Some(option) = options
        .chars()
        .find(|option| !known_options.contains(*option))
    {
        return Err(TypeError::new(format!("`{user}` has no option `{option}`"))
            .help(&format!("its options are the letters of '{known_options}'")));
    }
    let wrong = |why: &dyn std::fmt::Display| {
        TypeError::new(format!("the pattern of `{user}` cannot be used: {why}"))
    };
    let groups = compile(pattern, options)
        .map_err(|error| wrong(&error))?
        .captures_len()
        - 1;
    if groups > MAX_GROUPS {
        return Err(wrong(&format!("it has more than {MAX_GROUPS} groups")));
    }
    Ok((
        vec![args[0].clone(), Expr::text(pattern), Expr::text(options)],
        groups,
    ))
}

pub(super) fn matches(args: &[Expr]) -> Result<Expr, TypeError> {
    let (operands, _) = operands(MATCHES.name, args, args.get(2), "cis")?;
    of_mixed(&MATCHES, &operands, |_| true, Type::Boolean)
}

pub(super) fn full_match(args: &[Expr]) -> Result<Expr, TypeError> {
    // Checked as written first, or `a)(b` would pass once it is in parentheses.
    let (mut operands, _) = operands("regexp_full_match", args, args.get(2), "cis")?;
    operands[1] = Expr::text(&format!(
        r"\A(?:{})\z",
        args[1].as_text().unwrap_or_default()
    ));
    matches(&operands)
}

pub(super) fn extract(args: &[Expr]) -> Result<Expr, TypeError> {
    let (mut operands, groups) = operands(EXTRACT.name, args, args.get(3), "cis")?;
    let group = args.get(2).map_or(Some(0), Expr::as_integer);
    let Some(group) = group.filter(|group| (0..=groups as i64).contains(group)) else {
        return Err(TypeError::new(format!(
            "`regexp_extract` needs a constant group from 0 to {groups}"
        )));
    };
    operands.push(Expr::native(group, Type::BIGINT));
    of_mixed(&EXTRACT, &operands, |index| index < 3, Type::Text)
}

pub(super) fn substitute(args: &[Expr]) -> Result<Expr, TypeError> {
    let (mut operands, _) = operands(REPLACE.name, args, args.get(3), "cgis")?;
    operands.push(args[2].clone());
    of_mixed(&REPLACE, &operands, |_| true, Type::Text)
}
