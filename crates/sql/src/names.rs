//! Names and places in syntax trees.

use sqlparser::ast::{self, Ident, ObjectName, ObjectNamePart, Spanned};
use sqlparser::tokenizer::Location;

use super::error::quoted;
use super::{Result, SqlError};

/// As in DuckDB, letter case never matters, even in quotes.
pub(super) fn same(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// A name without a schema in front.
pub(super) fn simple(name: &ObjectName) -> Result<&Ident> {
    match &name.0[..] {
        [ObjectNamePart::Identifier(ident)] => Ok(ident),
        _ => Err(SqlError::unsupported(
            format!("the qualified name {}", quoted(name)),
            name.span().start,
        )),
    }
}

/// The first name that repeats an earlier one, and its index.
pub(super) fn first_repeat<'a>(
    names: impl IntoIterator<Item = &'a str>,
) -> Option<(usize, &'a str)> {
    let mut seen = std::collections::BTreeSet::new();
    names
        .into_iter()
        .enumerate()
        .find(|(_, name)| !seen.insert(name.to_ascii_lowercase()))
}

/// Where `expr` starts. Unlike `span`, it does not walk the whole of a long chain.
pub(super) fn start(mut expr: &ast::Expr) -> Location {
    loop {
        expr = match expr {
            ast::Expr::BinaryOp { left: first, .. }
            | ast::Expr::UnaryOp { expr: first, .. }
            | ast::Expr::Cast { expr: first, .. }
            | ast::Expr::AtTimeZone {
                timestamp: first, ..
            }
            | ast::Expr::Nested(first)
            | ast::Expr::IsNull(first)
            | ast::Expr::IsNotNull(first)
            | ast::Expr::Between { expr: first, .. }
            | ast::Expr::In { expr: first, .. } => first,
            ast::Expr::Function(function) => return function.name.span().start,
            ast::Expr::Case { case_token, .. } => return case_token.0.span.start,
            other => return other.span().start,
        }
    }
}
