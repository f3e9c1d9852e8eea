//! `LIKE`, `ILIKE` and `GLOB`.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use memchr::memmem::Finder;

use super::evaluate::Kernel;
use super::text::{lower, of_texts, verdicts};
use super::{Expr, TypeError};
use crate::Type;
use crate::arrays::booleans;

static LIKE: Kernel = Kernel::strict("like", |call, arrays| {
    let plain = call.args[1]
        .as_text()
        .filter(|pattern| arrays.len() == 2 && !pattern.contains('_'));
    match plain {
        Some(pattern) => by_substrings(&arrays[0], pattern),
        None => run(arrays, read_like, |c| c),
    }
});
static ILIKE: Kernel = Kernel::strict("ilike", |_, arrays| run(arrays, read_like, lower));
static GLOB: Kernel = Kernel::strict("glob", |_, arrays| run(arrays, read_glob, |c| c));

type Fold = fn(char) -> char;

/// Adds the tokens of a pattern that has this escape character.
type Read = for<'a> fn(&'a str, Option<char>, Fold, &mut Vec<Token<'a>>) -> Option<()>;

#[derive(Clone, Copy)]
enum Token<'a> {
    Exactly(char),
    /// The characters and ranges between brackets, and whether one of them is wanted.
    Set(&'a str, bool),
    AnyOne,
    AnyRun,
}

impl Token<'_> {
    fn takes(self, c: char) -> bool {
        match self {
            Token::Exactly(wanted) => c == wanted,
            Token::Set(members, wanted) => is_member(members, c) == wanted,
            Token::AnyOne | Token::AnyRun => true,
        }
    }
}

fn is_member(members: &str, c: char) -> bool {
    let mut members = members.chars();
    while let Some(low) = members.next() {
        let (mut ahead, mut high) = (members.clone(), low);
        if let (Some('-'), Some(last)) = (ahead.next(), ahead.next()) {
            (members, high) = (ahead, last);
        }
        if (low..=high).contains(&c) {
            return true;
        }
    }
    false
}

impl Expr {
    /// Its arguments are the text, the pattern and perhaps an escape character.
    pub fn like(args: &[Expr], ignore_case: bool) -> Result<Expr, TypeError> {
        of_texts(
            if ignore_case { &ILIKE } else { &LIKE },
            args,
            args.len(),
            Type::Boolean,
        )
    }

    /// Its arguments are the text and the pattern.
    pub fn glob(args: &[Expr]) -> Result<Expr, TypeError> {
        of_texts(&GLOB, args, args.len(), Type::Boolean)
    }
}

/// For a pattern whose only wildcard is `%`.
fn by_substrings(array: &ArrayRef, pattern: &str) -> ArrayRef {
    let (texts, mut parts) = (array.as_string::<i32>(), pattern.split('%'));
    let (prefix, suffix) = (parts.next().unwrap_or_default(), parts.next_back());
    let inner = Vec::from_iter(parts.map(Finder::new));
    let matches = |text: &str| {
        let Some(suffix) = suffix else {
            return text == prefix;
        };
        let rest = text
            .strip_prefix(prefix)
            .and_then(|rest| rest.strip_suffix(suffix));
        let past = |rest: &[u8], part: &Finder| Some(part.find(rest)? + part.needle().len());
        let found = |rest: &str| {
            inner
                .iter()
                .try_fold(0, |at, part| Some(at + past(&rest.as_bytes()[at..], part)?))
        };
        rest.and_then(found).is_some()
    };
    let verdicts = BooleanBuffer::collect_bool(texts.len(), |row| matches(texts.value(row)));
    booleans(verdicts, texts.nulls().cloned())
}

fn run(arrays: &[ArrayRef], read: Read, fold: Fold) -> ArrayRef {
    let (mut tokens, mut last_read) = (Vec::new(), None);
    verdicts(arrays, |row| {
        let mut escapes = if row.has(2) { row.text(2) } else { "" }.chars();
        let (escape, None) = (escapes.next(), escapes.next()) else {
            return None;
        };
        if last_read.take() != Some((row.text(1), escape)) {
            tokens.clear();
            read(row.text(1), escape, fold, &mut tokens)?;
        }
        last_read = Some((row.text(1), escape));
        Some(matches(&tokens, row.text(0), fold))
    })
}

fn read_like(
    pattern: &str,
    escape: Option<char>,
    fold: Fold,
    tokens: &mut Vec<Token>,
) -> Option<()> {
    let mut pattern = pattern.chars();
    while let Some(c) = pattern.next() {
        tokens.push(match c {
            _ if Some(c) == escape => Token::Exactly(fold(pattern.next()?)),
            '%' => Token::AnyRun,
            '_' => Token::AnyOne,
            _ => Token::Exactly(fold(c)),
        });
    }
    Some(())
}

/// As in DuckDB, a pattern that breaks off is no error, and matches nothing.
fn read_glob<'a>(
    pattern: &'a str,
    _: Option<char>,
    _: Fold,
    tokens: &mut Vec<Token<'a>>,
) -> Option<()> {
    const NOTHING: Token = Token::Set("", true);
    let mut pattern = pattern.chars();
    while let Some(c) = pattern.next() {
        tokens.push(match c {
            '\\' => pattern.next().map_or(NOTHING, Token::Exactly),
            '*' => Token::AnyRun,
            '?' => Token::AnyOne,
            '[' => {
                let negated = pattern.as_str().strip_prefix('!');
                let rest = negated.unwrap_or(pattern.as_str());
                // A bracket that comes first is a member.
                let end = rest.char_indices().skip(1).find(|(_, c)| *c == ']');
                pattern = end.map_or("", |(end, _)| &rest[end + 1..]).chars();
                end.map_or(NOTHING, |(end, _)| {
                    Token::Set(&rest[..end], negated.is_none())
                })
            }
            _ => Token::Exactly(c),
        });
    }
    Some(())
}

/// Only the latest `%` is ever retried, so the time is at worst the product of the lengths.
fn matches(mut tokens: &[Token], text: &str, fold: Fold) -> bool {
    let (mut text, mut retry) = (text.chars(), None);
    loop {
        if let [Token::AnyRun, rest @ ..] = tokens {
            (tokens, retry) = (rest, Some((rest, text.clone())));
            continue;
        }
        match (tokens.split_off_first(), text.next()) {
            (None, None) => return true,
            (Some(_), None) => return false,
            (Some(token), Some(c)) if token.takes(fold(c)) => {}
            _ => {
                let Some((rest, from)) = &mut retry else {
                    return false;
                };
                from.next();
                (tokens, text) = (*rest, from.clone());
            }
        }
    }
}
