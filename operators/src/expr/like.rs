//! `LIKE` and `ILIKE`.

use arrow_array::ArrayRef;

use super::evaluate::Kernel;
use super::text::{lower, of_texts, verdicts};
use super::{Expr, TypeError};
use crate::Type;

static LIKE: Kernel = Kernel::strict("like", |_, arrays| like(arrays, |c| c));
static ILIKE: Kernel = Kernel::strict("ilike", |_, arrays| like(arrays, lower));

#[derive(Clone, Copy, PartialEq)]
enum Token {
    Exactly(char),
    AnyOne,
    AnyRun,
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
}

fn like(arrays: &[ArrayRef], fold: fn(char) -> char) -> ArrayRef {
    let mut tokens = Vec::new();
    verdicts(arrays, |row| {
        let mut escapes = if row.has(2) { row.text(2) } else { "" }.chars();
        let (escape, None) = (escapes.next(), escapes.next()) else {
            return None;
        };
        let mut pattern = row.text(1).chars();
        tokens.clear();
        while let Some(c) = pattern.next() {
            tokens.push(match c {
                _ if Some(c) == escape => Token::Exactly(fold(pattern.next()?)),
                '%' => Token::AnyRun,
                '_' => Token::AnyOne,
                _ => Token::Exactly(fold(c)),
            });
        }
        Some(matches(&tokens, row.text(0), fold))
    })
}

/// Only the latest `%` is ever retried, so the time is at worst the product of the lengths.
fn matches(mut tokens: &[Token], text: &str, fold: fn(char) -> char) -> bool {
    let (mut text, mut retry) = (text.chars(), None);
    loop {
        if let [Token::AnyRun, rest @ ..] = tokens {
            (tokens, retry) = (rest, Some((rest, text.clone())));
            continue;
        }
        match (tokens.split_off_first(), text.next()) {
            (None, None) => return true,
            (Some(_), None) => return false,
            (Some(&token), Some(c))
                if token == Token::AnyOne || token == Token::Exactly(fold(c)) => {}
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
