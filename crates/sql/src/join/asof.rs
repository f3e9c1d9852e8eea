//! The parser knows `ASOF` only in Snowflake's form, but takes `GLOBAL` wherever DuckDB has that word.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// Turns each `ASOF` of a join into the keyword `GLOBAL`, which is otherwise a plain name by now.
pub(crate) fn respell_asof(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::{ASOF, FULL, INNER, JOIN, LEFT, RIGHT};
    let mut next = None;
    for TokenWithSpan { token, .. } in tokens.iter_mut().rev() {
        let keyword = match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) => Some(word.keyword),
            _ => None,
        };
        let after = std::mem::replace(&mut next, keyword);
        if keyword == Some(ASOF) && matches!(after, Some(JOIN | INNER | LEFT | RIGHT | FULL)) {
            *token = Token::make_keyword("GLOBAL");
        }
    }
    tokens
}
