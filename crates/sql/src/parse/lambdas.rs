//! Tells the `->` of a lambda from that of a JSON path. The parser would take both for the former.

use sqlparser::tokenizer::{Token, TokenWithSpan};

/// The functions whose second argument is a lambda.
const FUNCTIONS: [&str; 6] = [
    "array_apply",
    "array_filter",
    "array_transform",
    "list_apply",
    "list_filter",
    "list_transform",
];

pub(crate) fn takes_lambda(function: &str) -> bool {
    (FUNCTIONS.iter()).any(|name| name.eq_ignore_ascii_case(function))
}

/// Turns `x -> ...` and `(x, i) -> ...` into `lambda x: ...` where a lambda belongs.
pub(super) fn respell(tokens: &mut Vec<TokenWithSpan>) {
    let significant: Vec<_> = (0..tokens.len())
        .filter(|&index| !matches!(tokens[index].token, Token::Whitespace(_)))
        .collect();
    // For each open bracket, whether it is of such a call.
    let (mut open, mut lambdas) = (Vec::new(), Vec::new());
    for (nth, &index) in significant.iter().enumerate() {
        let near = |offset| {
            let nth = nth.checked_add_signed(offset);
            (nth.and_then(|nth| significant.get(nth))).map_or(&Token::EOF, |&at| &tokens[at].token)
        };
        match near(0) {
            Token::LParen => {
                open.push(matches!(near(-1), Token::Word(name) if takes_lambda(&name.value)))
            }
            Token::LBracket | Token::LBrace => open.push(false),
            Token::RParen | Token::RBracket | Token::RBrace => drop(open.pop()),
            Token::Comma if open.last() == Some(&true) => {
                use Token::{Arrow, Comma, LParen, RParen, Word};
                let arrow = match [1, 2, 3, 4, 5, 6].map(near) {
                    [Word(_), Arrow, ..] => 2,
                    [LParen, Word(_), RParen, Arrow, ..] => 4,
                    [LParen, Word(_), Comma, Word(_), RParen, Arrow] => 6,
                    _ => continue,
                };
                lambdas.push((index, significant[nth + arrow]));
            }
            _ => {}
        }
    }
    for (comma, arrow) in lambdas.into_iter().rev() {
        tokens[arrow].token = Token::Colon;
        let keyword = TokenWithSpan::new(Token::make_keyword("LAMBDA"), tokens[comma].span);
        tokens.insert(comma + 1, keyword);
    }
}
