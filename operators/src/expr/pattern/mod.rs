//! Regular expressions. A search takes time in proportion to the text, whatever the pattern. The option `g`
//! makes one search for each match.

mod ascii;
mod compile;

use std::borrow::Cow;
use std::sync::Arc;

use regex_automata::util::captures::Captures;

use self::compile::{Pattern, compile};
use super::evaluate::{Call, Kernel};
use super::text::{MAX_BUILT_BYTES, of_mixed, texts, verdicts};
use super::{Expr, TypeError};
use crate::Type;

/// Each state of a search holds the bounds of every group.
const MAX_GROUPS: usize = 32;

// Each kernel takes the text, the pattern and the options, and then what is its own.
static MATCHES: Kernel = Kernel::strict("regexp_matches", |call, arrays| {
    let pattern = pattern_of(call);
    verdicts(arrays, |row| Some(pattern.as_ref()?.is_match(row.text(0))))
});
static EXTRACT: Kernel = Kernel::text("regexp_extract", |call, arrays| {
    let pattern = pattern_of(call);
    let mut groups = pattern.as_ref().map(|own| own.regex.create_captures());
    texts(arrays, |row| {
        let (text, groups) = (row.text(0), groups.as_mut()?);
        pattern.as_ref()?.regex.captures(text, groups);
        Some(group(text, groups, row.integer(3) as usize).into())
    })
});
static REPLACE: Kernel = Kernel::text("regexp_replace", |call, arrays| {
    let pattern = pattern_of(call);
    texts(arrays, |row| {
        let most = if row.text(2).contains('g') {
            usize::MAX
        } else {
            1
        };
        replace(pattern.as_ref()?, row.text(0), row.text(3), most).map(Cow::Owned)
    })
});

fn pattern_of(call: &Call) -> Option<Arc<Pattern>> {
    compile(call.args[1].as_text()?, call.args[2].as_text()?).ok()
}

fn group<'a>(text: &'a str, groups: &Captures, index: usize) -> &'a str {
    groups.get_group(index).map_or("", |span| &text[span])
}

fn replace(pattern: &Pattern, text: &str, template: &str, most: usize) -> Option<String> {
    let (mut built, mut copied) = (String::new(), 0);
    for groups in pattern.regex.captures_iter(text).take(most) {
        let found = groups.get_match()?;
        built += &text[copied..found.start()];
        expand(template, pattern, text, &groups, &mut built)?;
        copied = found.end();
    }
    Some(built + &text[copied..])
}

/// Appends `template`, in which `\1` is a group and `\\` a backslash.
fn expand(
    mut template: &str,
    pattern: &Pattern,
    text: &str,
    groups: &Captures,
    built: &mut String,
) -> Option<()> {
    while built.len() <= MAX_BUILT_BYTES {
        let Some((plain, rest)) = template.split_once('\\') else {
            *built += template;
            return Some(());
        };
        let escaped;
        (escaped, template) = rest.split_at_checked(1)?;
        *built += plain;
        *built += match escaped.parse() {
            Ok(index) if index <= pattern.groups => group(text, groups, index),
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
        .groups;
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
