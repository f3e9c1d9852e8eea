//! The parser's DuckDB dialect, with the operators that it lacks and DuckDB's ranks for the others.

use std::any::TypeId;

use sqlparser::ast::{BinaryOperator, Expr};
use sqlparser::dialect::{Dialect, DuckDbDialect};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

// Among the parser's own ranks: 20 for `=`, 21 for the `:` of a slice, 30 for `+`, 40 for a sign.
const OTHER_OPERATOR: u8 = 22;
const PRODUCT: u8 = 35;
const POWER: u8 = 38;
const MATCH: u8 = 19;
const NULL_TEST: u8 = 17;

#[derive(Debug)]
pub(super) struct FoglineDialect;

macro_rules! as_in_duckdb {
    ($($flag:ident)*) => {$(
        fn $flag(&self) -> bool {
            DuckDbDialect.$flag()
        }
    )*};
}

impl Dialect for FoglineDialect {
    fn dialect(&self) -> TypeId {
        DuckDbDialect.dialect()
    }

    // Not `name = value` for a named argument, which would take the comparison in `if(a = 1, ...)`.
    as_in_duckdb! {
        allow_extract_single_quotes support_map_literal_syntax
        supports_aggregate_order_by_with_empty_args supports_array_typedef_with_brackets
        supports_bitwise_shift_operators supports_comma_separated_trim
        supports_comparison_in_between_low_bound supports_cte_materialization supports_detach
        supports_dictionary_syntax supports_explain_with_utility_options
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_install supports_load_extension
        supports_named_fn_args_with_assignment_operator
        supports_notnull_operator supports_order_by_all supports_select_wildcard_exclude
        supports_select_wildcard_replace supports_trailing_commas supports_add_column_if_not_exists
        supports_nested_comments supports_numeric_literal_underscores
        supports_tilde_like_match_operator
    }

    fn is_identifier_start(&self, c: char) -> bool {
        DuckDbDialect.is_identifier_start(c)
    }

    fn is_identifier_part(&self, c: char) -> bool {
        DuckDbDialect.is_identifier_part(c)
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        DuckDbDialect.supports_string_literal_column_alias(explicit)
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        DuckDbDialect.supports_string_literal_table_alias(explicit)
    }

    fn allow_extract_custom(&self) -> bool {
        true
    }

    fn supports_factorial_operator(&self) -> bool {
        true
    }

    fn supports_lambda_keyword_syntax(&self) -> bool {
        true
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        if let Some((.., rank)) = added_operator(parser) {
            return Some(Ok(rank));
        }
        Some(Ok(match &parser.peek_token_ref().token {
            Caret => POWER,
            Mul | Div | DuckIntDiv | Mod => PRODUCT,
            StringConcat | Ampersand | Pipe | ShiftLeft | ShiftRight | Arrow | LongArrow => {
                OTHER_OPERATOR
            }
            token if is_word(token, "ISNULL") => NULL_TEST,
            _ => return None,
        }))
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        rank: u8,
    ) -> Option<Result<Expr, ParserError>> {
        if is_word(&parser.peek_token_ref().token, "ISNULL") {
            parser.advance_token();
            return Some(Ok(Expr::IsNull(Box::new(left.clone()))));
        }
        let (name, tokens, _) = added_operator(parser)?;
        (0..tokens).for_each(|_| parser.advance_token());
        Some(parser.parse_subexpr(rank).map(|right| Expr::BinaryOp {
            left: Box::new(left.clone()),
            op: BinaryOperator::Custom(name.to_owned()),
            right: Box::new(right),
        }))
    }
}

fn is_word(token: &Token, wanted: &str) -> bool {
    matches!(token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

/// The name of the operator that comes next, its number of tokens and its rank.
fn added_operator(parser: &Parser) -> Option<(&'static str, usize, u8)> {
    Some(
        match [0, 1].map(|nth| &parser.peek_nth_token_ref(nth).token) {
            [Token::Mul, Token::Mul] => ("**", 2, POWER),
            [Token::CaretAt, _] => ("^@", 1, OTHER_OPERATOR),
            [Token::DoubleTilde, Token::Tilde] => ("GLOB", 2, MATCH),
            [Token::Word(glob), _] if glob.keyword == Keyword::GLOB => ("GLOB", 1, MATCH),
            [Token::Word(not), glob] if not.keyword == Keyword::NOT && is_word(glob, "GLOB") => {
                ("NOT GLOB", 2, MATCH)
            }
            _ => return None,
        },
    )
}
