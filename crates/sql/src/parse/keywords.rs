//! Frees for use as names the words that the parser reserves and DuckDB does not.

use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// Makes a plain word of each that does not stand where its clause would.
pub(super) fn free_names(tokens: &mut [TokenWithSpan]) {
    let significant: Vec<_> = (0..tokens.len())
        .filter(|&index| !matches!(tokens[index].token, Token::Whitespace(_)))
        .collect();
    for (nth, &index) in significant.iter().enumerate() {
        let near = |offset| {
            let index = nth
                .checked_add_signed(offset)
                .and_then(|nth| significant.get(nth));
            index.map_or(&Token::SemiColon, |&index| &tokens[index].token)
        };
        if is_name(near(-1), keyword(near(0)), near(1))
            && let Token::Word(word) = &mut tokens[index].token
        {
            word.keyword = K::NoKeyword;
        }
    }
}

fn keyword(token: &Token) -> K {
    match token {
        Token::Word(word) => word.keyword,
        _ => K::NoKeyword,
    }
}

fn is_name(before: &Token, word: K, after: &Token) -> bool {
    let (previous, next, opens) = (keyword(before), keyword(after), *after == Token::LParen);
    match word {
        _ if *before == Token::SemiColon => false,
        _ if *before == Token::Period || *after == Token::Period => true,
        K::IF if next == K::NOT || next == K::EXISTS => false,
        K::TABLE | K::SELECT => false,
        _ if matches!(previous, K::INTO | K::TABLE | K::VIEW) => true,
        K::VIEW => !matches!(
            previous,
            K::CREATE
                | K::REPLACE
                | K::TEMP
                | K::TEMPORARY
                | K::MATERIALIZED
                | K::DROP
                | K::ALTER
                | K::LATERAL
        ),
        K::CLUSTER | K::CONNECT | K::DISTRIBUTE | K::PARTITION | K::SORT => next != K::BY,
        K::TOP => !matches!(after, Token::Number(..)),
        K::INTERVAL => !opens && !matches!(after, Token::Number(..) | Token::SingleQuotedString(_)),
        K::MINUS => next != K::SELECT,
        K::START => next != K::WITH,
        K::GROUPING => next != K::SETS && !opens,
        K::SET => !matches!(after, Token::Word(_)) || is_reserved(next),
        K::EXCLUDE => {
            *before != Token::Mul
                || !(opens || matches!(after, Token::Word(_)))
                || is_reserved(next)
        }
        K::CUBE
        | K::EXISTS
        | K::MATCH_CONDITION
        | K::MATCH_RECOGNIZE
        | K::ROLLUP
        | K::SAMPLE
        | K::STRUCT
        | K::TRIM
        | K::UNNEST
        | K::VALUES
        | K::FILTER
        | K::CURRENT_DATE
        | K::CURRENT_TIME
        | K::CURRENT_TIMESTAMP
        | K::LOCALTIME
        | K::LOCALTIMESTAMP => !opens,
        K::DIV
        | K::EXPLAIN
        | K::FORMAT
        | K::GLOBAL
        | K::MATCH
        | K::MEMBER
        | K::OPEN
        | K::OPERATOR
        | K::OUTPUT
        | K::PREWHERE
        | K::REGEXP
        | K::RLIKE
        | K::SETTINGS
        | K::XOR => true,
        _ => false,
    }
}

/// Whether the word can follow a name, and cannot be one.
fn is_reserved(word: K) -> bool {
    matches!(
        word,
        K::AND
            | K::AS
            | K::ASC
            | K::BETWEEN
            | K::CROSS
            | K::DESC
            | K::ELSE
            | K::END
            | K::FROM
            | K::FULL
            | K::GROUP
            | K::HAVING
            | K::IN
            | K::INNER
            | K::IS
            | K::JOIN
            | K::LEFT
            | K::LIMIT
            | K::NOT
            | K::ON
            | K::OR
            | K::ORDER
            | K::QUALIFY
            | K::RIGHT
            | K::THEN
            | K::UNION
            | K::USING
            | K::WHEN
            | K::WHERE
            | K::WINDOW
    )
}
