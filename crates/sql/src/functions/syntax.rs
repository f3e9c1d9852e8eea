//! `CREATE FUNCTION ... RETURNS`, which the parser's DuckDB dialect would take for a macro.

use sqlparser::ast::{
    self, CreateFunction, CreateFunctionBody, FunctionReturnType, ObjectName, OperateFunctionArg,
    Statement, Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

type Parsed<T> = Result<T, ParserError>;

/// Where a function's module is.
pub(super) enum Source<'a> {
    File(&'a str),
    /// In the text, in hexadecimal.
    Digits(&'a str),
}

impl Source<'_> {
    pub fn of(create: &CreateFunction) -> Option<(Source<'_>, Span)> {
        let Some(CreateFunctionBody::AsAfterOptions(ast::Expr::Value(body))) =
            &create.function_body
        else {
            return None;
        };
        match &body.value {
            Value::SingleQuotedString(file) => Some((Source::File(file), body.span)),
            Value::HexStringLiteral(digits) => Some((Source::Digits(digits), body.span)),
            _ => None,
        }
    }
}

pub(crate) fn parse_statement(parser: &mut Parser) -> Parsed<Statement> {
    let Some((or_replace, name, args)) = parser.maybe_parse(head)? else {
        return other_statement(parser);
    };
    let result = parser.parse_data_type()?;
    parser.expect_keyword_is(Keyword::LANGUAGE)?;
    let language = parser.parse_identifier()?;
    parser.expect_keyword_is(Keyword::AS)?;
    Ok(Statement::CreateFunction(CreateFunction {
        or_replace,
        name,
        args: Some(args),
        return_type: Some(FunctionReturnType::DataType(result)),
        language: Some(language),
        function_body: Some(CreateFunctionBody::AsAfterOptions(source(parser)?)),
        or_alter: false,
        temporary: false,
        if_not_exists: false,
        behavior: None,
        called_on_null: None,
        parallel: None,
        security: None,
        set_params: Vec::new(),
        using: None,
        determinism_specifier: None,
        options: None,
        remote_connection: None,
    }))
}

/// Names the forms of DuckDB's macros that the parser does not know.
fn other_statement(parser: &mut Parser) -> Parsed<Statement> {
    let refusal = |what: &str, token: &TokenWithSpan| {
        let message = format!("{what} is not supported{}", token.span.start);
        Err(ParserError::ParserError(message))
    };
    if let Some(ty) = parser.maybe_parse(typed_macro)? {
        return refusal("a type on a macro's parameter", &ty);
    }
    match (parser.parse_statement()?, parser.peek_token_ref()) {
        (Statement::CreateMacro { .. }, next) if next.token == Token::Comma => {
            refusal("a macro with overloads", next)
        }
        (statement, _) => Ok(statement),
    }
}

/// Gives the type of a macro's first parameter.
fn typed_macro(parser: &mut Parser) -> Parsed<TokenWithSpan> {
    opening(parser)?;
    parser.parse_identifier()?;
    let ty = parser.peek_token();
    parser.parse_data_type().map(|_| ty)
}

/// Up to the first parameter: whether it says `OR REPLACE`, and the name.
fn opening(parser: &mut Parser) -> Parsed<(bool, ObjectName)> {
    parser.expect_keyword_is(Keyword::CREATE)?;
    let or_replace = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
    parser.expect_one_of_keywords(&[Keyword::FUNCTION, Keyword::MACRO])?;
    let name = parser.parse_object_name(false)?;
    parser.expect_token(&Token::LParen)?;
    Ok((or_replace, name))
}

/// Up to and with `RETURNS`.
fn head(parser: &mut Parser) -> Parsed<(bool, ObjectName, Vec<OperateFunctionArg>)> {
    let (or_replace, name) = opening(parser)?;
    let args = parser.parse_comma_separated0(parameter, Token::RParen)?;
    parser.expect_token(&Token::RParen)?;
    parser.expect_keyword_is(Keyword::RETURNS)?;
    Ok((or_replace, name, args))
}

/// A type, perhaps after a name, which is only for the reader.
fn parameter(parser: &mut Parser) -> Parsed<OperateFunctionArg> {
    let alone = parser.maybe_parse(|parser| {
        let ty = parser.parse_data_type()?;
        match parser.peek_token_ref().token {
            Token::Comma | Token::RParen => Ok(ty),
            _ => parser.expected_ref("`,` or `)`", parser.peek_token_ref()),
        }
    })?;
    let named = || {
        parser
            .parse_identifier()
            .and_then(|_| parser.parse_data_type())
    };
    alone
        .map_or_else(named, Ok)
        .map(OperateFunctionArg::unnamed)
}

/// `'file'`, `X'bytes'` or both. With both, the name only tells where the bytes came from.
fn source(parser: &mut Parser) -> Parsed<ast::Expr> {
    let is_digits = |token: &Token| matches!(token, Token::HexStringLiteral(_));
    let mut next = parser.next_token();
    if matches!(next.token, Token::SingleQuotedString(_))
        && is_digits(&parser.peek_token_ref().token)
    {
        next = parser.next_token();
    }
    let value = match next.token {
        Token::SingleQuotedString(file) => Value::SingleQuotedString(file),
        Token::HexStringLiteral(digits) => Value::HexStringLiteral(digits),
        _ => return parser.expected("the module's file in single quotes", next),
    };
    Ok(ast::Expr::Value(value.with_span(next.span)))
}
