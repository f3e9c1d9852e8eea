//! The parser knows `ASOF` only in Snowflake's form, but takes `GLOBAL` wherever DuckDB has that word.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::{Result, SqlError};

/// Turns each `ASOF` of a join into `GLOBAL`, and refuses a `GLOBAL` that was there.
pub(crate) fn respell_asof(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    use Keyword::{ASOF, FULL, GLOBAL, INNER, JOIN, LEFT, RIGHT};
    let mut next = None;
    for TokenWithSpan { token, span } in tokens.iter_mut().rev() {
        let keyword = match token {
            Token::Whitespace(_) => continue,
            Token::Word(word) => Some(word.keyword),
            _ => None,
        };
        match (keyword, std::mem::replace(&mut next, keyword)) {
            (Some(ASOF), Some(JOIN | INNER | LEFT | RIGHT | FULL)) => {
                *token = Token::make_keyword("GLOBAL")
            }
            (Some(GLOBAL), Some(JOIN | INNER | LEFT | RIGHT | FULL)) => {
                return Err(SqlError::unsupported("`GLOBAL JOIN`", span.start));
            }
            _ => {}
        }
    }
    Ok(tokens)
}
