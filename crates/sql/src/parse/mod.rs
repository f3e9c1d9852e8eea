//! Text to statements, with the parser's errors put into our form.

mod dialect;
mod keywords;
mod lambdas;
mod unparsed;

use sqlparser::ast::Statement;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

pub(crate) use self::lambdas::takes_lambda;
use super::join::respell_asof;
use super::{Result, SqlError, limits, without_bom};
use fogline_base::spelling::nearest;

/// Other systems' spellings, as runs of tokens, with ours.
const FOREIGN: &[(&[&str], &str, &str)] = &[
    (
        &["WATERMARK", "FOR"],
        "`WATERMARK FOR`",
        "write `WITH (event_time = 'column', max_delay = '5 seconds')` after the columns",
    ),
    (
        &["TABLE", "(", "TUMBLE"],
        "`TABLE(TUMBLE(TABLE ...))`",
        WINDOW_SPELLING,
    ),
    (
        &["TUMBLE", "(", "TABLE"],
        "`TUMBLE(TABLE ...)`",
        WINDOW_SPELLING,
    ),
    (
        &["TABLE", "(", "HOP"],
        "`TABLE(HOP(TABLE ...))`",
        WINDOW_SPELLING,
    ),
    (
        &["TABLE", "(", "SESSION"],
        "`TABLE(SESSION(TABLE ...))`",
        WINDOW_SPELLING,
    ),
    (
        &["POSITIONAL", "JOIN"],
        "`POSITIONAL JOIN`",
        "rows have no position, so join them with `ON` or `USING`",
    ),
    (
        &["CREATE", "STREAM"],
        "`CREATE STREAM`",
        "write `CREATE TABLE name (column TYPE, ...) WITH (event_time = 'column')`",
    ),
];

pub(super) const WINDOW_SPELLING: &str =
    "write `FROM TUMBLE(table, time_column, INTERVAL '15' MINUTE)` and `GROUP BY window_start`";

const KEYWORDS: [&str; 13] = [
    "BETWEEN", "CREATE", "FROM", "GROUP", "HAVING", "INSERT", "INTERVAL", "INTO", "SELECT",
    "TABLE", "VIEW", "WHERE", "WITH",
];

/// Each statement, with the place where it starts.
pub(super) fn statements(text: &str) -> Result<Vec<(Location, Statement)>> {
    limits::check_size(text)?;
    let dialect = dialect::FoglineDialect;
    let mut tokens = Tokenizer::new(&dialect, without_bom(text))
        .tokenize_with_location()
        .map_err(|error| SqlError::new(lower_first(&error.message), error.location))?;
    let significant: Vec<_> = tokens
        .iter()
        .filter(|token| !matches!(token.token, Token::Whitespace(_)))
        .cloned()
        .collect();
    limits::check_tokens(&significant)?;
    refuse_foreign(&significant)?;

    lambdas::respell(&mut tokens);
    keywords::free_names(&mut tokens);
    let mut parser = Parser::new(&dialect)
        .with_recursion_limit(limits::MAX_NESTING)
        .with_tokens_with_locations(move_null_treatments(respell_asof(tokens)));
    let mut statements = Vec::new();
    loop {
        while parser.consume_token(&Token::SemiColon) {}
        let TokenWithSpan { token, span } = parser.peek_token();
        if token == Token::EOF {
            return Ok(statements);
        }
        let statement = crate::functions::parse_statement(&mut parser)
            .map_err(|error| syntax_error(error, span.start, &significant))?;
        statements.push((span.start, statement));
        let next = parser.peek_token();
        if !matches!(next.token, Token::SemiColon | Token::EOF) {
            let error = SqlError::new(
                format!("expected the end of the statement, found `{next}`"),
                next.span.start,
            );
            return Err(explain(
                error.help("is a `;` or a `,` missing?"),
                &significant,
            ));
        }
    }
}

/// DuckDB writes `last_value(x IGNORE NULLS)`, but the parser's DuckDB dialect reads those two
/// words only after the parenthesis.
fn move_null_treatments(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let significant: Vec<_> = (0..tokens.len())
        .filter(|&index| !matches!(tokens[index].token, Token::Whitespace(_)))
        .collect();
    for run in significant.windows(3) {
        if let [Token::Word(treatment), Token::Word(nulls), Token::RParen] =
            [0, 1, 2].map(|nth| &tokens[run[nth]].token)
            && matches!(treatment.keyword, Keyword::IGNORE | Keyword::RESPECT)
            && nulls.keyword == Keyword::NULLS
        {
            tokens[run[0]..=run[2]].rotate_right(1);
        }
    }
    tokens
}

fn refuse_foreign(tokens: &[TokenWithSpan]) -> Result<()> {
    let words: Vec<_> = tokens
        .iter()
        .map(|token| token.to_string().to_ascii_uppercase())
        .collect();
    for (start, token) in tokens.iter().enumerate() {
        for (run, name, ours) in FOREIGN {
            if words[start..].iter().take(run.len()).eq(run.iter()) {
                return Err(SqlError::unsupported(name, token.span.start).help(*ours));
            }
        }
    }
    Ok(())
}

fn syntax_error(error: ParserError, statement: Location, tokens: &[TokenWithSpan]) -> SqlError {
    let (ParserError::TokenizerError(text) | ParserError::ParserError(text)) = error else {
        return SqlError::new(
            format!("more than {} levels of nesting", limits::MAX_NESTING),
            statement,
        );
    };
    let (message, at) = match (split_location(&text), tokens.last()) {
        (Some(found), _) => found,
        (None, Some(last)) if text.ends_with("EOF") => (&*text, last.span.end),
        (None, _) => (&*text, statement),
    };
    if message.starts_with("No infix parser")
        && let Some(sign) = tokens.iter().find(|token| token.span.start == at)
    {
        let refusal = unparsed::refusal(tokens, at);
        return refusal
            .unwrap_or_else(|| SqlError::unsupported(format!("the operator `{sign}`"), at));
    }
    let message = match message
        .strip_prefix("Expected: ")
        .and_then(|rest| rest.split_once(", found: "))
    {
        Some((expected, "EOF")) => format!("expected {expected}, but the job ends"),
        Some((expected, found)) => format!("expected {expected}, found `{found}`"),
        None => lower_first(message),
    };
    explain(SqlError::new(message, at), tokens)
}

fn explain(error: SqlError, tokens: &[TokenWithSpan]) -> SqlError {
    let at = Location::new(error.line, error.column);
    unparsed::refusal(tokens, at).unwrap_or_else(|| suggest_keyword(error, tokens))
}

/// The parser gives the place only as the end of its message.
fn split_location(text: &str) -> Option<(&str, Location)> {
    let (message, place) = text.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    Some((
        message,
        Location::new(line.parse().ok()?, column.parse().ok()?),
    ))
}

/// A misspelt keyword often passes for an alias, so the parser stops on it or on the next token.
fn suggest_keyword(error: SqlError, tokens: &[TokenWithSpan]) -> SqlError {
    let at = Location::new(error.line, error.column);
    let reached = tokens.partition_point(|token| token.span.start <= at);
    let meant = tokens[..reached]
        .iter()
        .rev()
        .take(2)
        .find_map(|token| match &token.token {
            Token::Word(word) if word.keyword == Keyword::NoKeyword => {
                Some((word, nearest(&word.value, KEYWORDS)?))
            }
            _ => None,
        });
    match meant {
        Some((word, keyword)) => error.help(format!("did you mean `{keyword}` for `{word}`?")),
        None => error,
    }
}

fn lower_first(message: &str) -> String {
    let mut chars = message.chars();
    chars
        .next()
        .into_iter()
        .flat_map(char::to_lowercase)
        .chain(chars)
        .collect()
}
