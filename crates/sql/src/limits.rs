//! Bounds on a job, so that no text can exhaust the stack, the memory or the user's patience.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::functions::module_spans;
use super::{Result, SqlError};

/// Without its modules.
pub const MAX_JOB_BYTES: usize = 256_000;
/// Of all of a job's modules. In its text they take twice as much.
pub const MAX_MODULE_BYTES: usize = 4_000_000;
/// Each is started when the job is read, and may hold its memory on every core.
pub(super) const MAX_WASM_FUNCTIONS: usize = 16;
/// Before pruning, so unused views count.
pub(super) const MAX_OPERATORS: usize = 1000;
pub(super) const MAX_COLUMNS: usize = 1000;
/// From the sources to one operator. A row can be copied along each.
pub(super) const MAX_PATHS: usize = 256;
/// The size of a hopping window over its slide. One row is in that many results.
pub(super) const MAX_OVERLAP: usize = 100_000;
/// Each is an operator that sorts.
pub(super) const MAX_OVERS: usize = 64;
/// Of an expression, where `a + b + c` is `(a + b) + c`. Evaluation recurses about this deep.
pub(super) const MAX_DEPTH: usize = 200;
/// In a whole job, with aliases written out.
pub(super) const MAX_TERMS: usize = 200_000;
/// A constant is repeated for every row of a batch.
pub(super) const MAX_TEXT_BYTES: usize = 4096;
/// Of parentheses, `CASE` and the like, for which the parser recurses.
pub(super) const MAX_NESTING: usize = 64;
/// Keywords and signs in a statement. The parser builds chains in a loop, past its own recursion
/// limit, but each level of a tree takes one of these tokens.
const MAX_KEYWORDS: usize = 4000;
/// Room for one level of a tree in a debug build, and for everything else.
const STACK_A_LEVEL: usize = 16 << 10;
const STACK_BASE: usize = 3 << 20;

/// Syntax trees are walked and dropped by recursion, so `work` gets a stack that fits the deepest
/// tree that `texts` could hold, whichever thread calls. A small job must not reserve the most,
/// because that counts against a cap on the process's memory.
pub(super) fn with_stack<T>(texts: &[&str], work: impl FnOnce() -> T) -> T {
    with_deeper_stack(texts, 0, work)
}

/// As [`with_stack`], for trees that may be `more` levels deeper than their text.
pub(super) fn with_deeper_stack<T>(texts: &[&str], more: usize, work: impl FnOnce() -> T) -> T {
    // A word ends at a space or a sign, and a sign is a token itself.
    let tokens = |text: &&str| {
        text.bytes()
            .filter(|byte| !byte.is_ascii_alphanumeric())
            .count()
    };
    let levels = texts.iter().map(tokens).sum::<usize>().min(MAX_KEYWORDS);
    let needed = STACK_BASE + (levels + more) * STACK_A_LEVEL;
    stacker::maybe_grow(needed, needed + STACK_BASE, work)
}

/// An error unless `count` is within `limit`.
pub(super) fn check(count: usize, limit: usize, what: &str, at: Location) -> Result<()> {
    if count > limit {
        return Err(SqlError::new(format!("more than {limit} {what}"), at));
    }
    Ok(())
}

pub(super) fn check_size(text: &str) -> Result<()> {
    let digits: usize = module_spans(text).map(|span| span.len()).sum();
    let at = Location::new(1, 1);
    check(text.len() - digits, MAX_JOB_BYTES, "bytes in one job", at)?;
    check_modules(digits / 2, at)
}

pub(super) fn check_modules(bytes: usize, at: Location) -> Result<()> {
    check(bytes, MAX_MODULE_BYTES, "bytes of modules in one job", at)
}

pub(super) fn check_tokens(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut keywords, mut open) = (0, 0usize);
    for TokenWithSpan { token, span } in tokens {
        match token {
            Token::SemiColon if open == 0 => keywords = 0,
            Token::LParen => open += 1,
            Token::RParen => open = open.saturating_sub(1),
            Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) => {}
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {}
            _ => keywords += 1,
        }
        check(open, MAX_NESTING, "levels of parentheses", span.start)?;
        check(
            keywords,
            MAX_KEYWORDS,
            "keywords and signs in one statement",
            span.start,
        )
        .map_err(|error| error.help("move part of it into a view, or use `IN` for a long list"))?;
    }
    Ok(())
}
