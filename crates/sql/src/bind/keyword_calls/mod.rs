//! Functions whose arguments are set apart by keywords: `LIKE`, `EXTRACT`, `SUBSTRING` and so on.

mod zones;

use fogline_operators::expr::Expr;
use sqlparser::ast::{self, TrimWhereField};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::call_scalar;
use super::forms::unsupported;
use crate::Result;
use crate::error::At;

impl Binder<'_> {
    /// Any other form of expression is refused.
    pub(super) fn keyword_call(&mut self, written: &ast::Expr, at: Location) -> Result<Expr> {
        use ast::Expr as E;
        match written {
            E::Like {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            }
            | E::ILike {
                negated,
                any: false,
                expr,
                pattern,
                escape_char,
            } => {
                let args =
                    self.bind_all([&**expr, pattern].into_iter().chain(escape_char.as_deref()))?;
                let test = Expr::like(&args, matches!(written, E::ILike { .. })).at(at)?;
                if *negated {
                    test.invert().at(at)
                } else {
                    Ok(test)
                }
            }
            E::SimilarTo {
                negated,
                expr,
                pattern,
                escape_char: None,
            } => {
                let test = self.scalar("regexp_full_match", &[expr, pattern], at)?;
                if *negated {
                    test.invert().at(at)
                } else {
                    Ok(test)
                }
            }
            E::AtTimeZone {
                timestamp,
                time_zone,
            } => self.at_time_zone(timestamp, time_zone, at),
            E::Extract {
                field,
                syntax: _,
                expr,
            } => {
                let field = field.to_string();
                let part = field.trim_matches('\'');
                if part.eq_ignore_ascii_case("epoch") {
                    return self.epoch(expr, at);
                }
                call_scalar("date_part", &[Expr::text(part), self.bind(expr)?], at)
            }
            E::Position { expr, r#in } => self.scalar("strpos", &[r#in, expr], at),
            E::Substring {
                expr,
                substring_from: Some(from),
                substring_for,
                special: _,
                shorthand: _,
            } => {
                let args: Vec<_> = [&**expr, from]
                    .into_iter()
                    .chain(substring_for.as_deref())
                    .collect();
                self.scalar("substring", &args, at)
            }
            E::Trim {
                trim_where,
                trim_what,
                expr,
                trim_characters,
            } => {
                let name = match trim_where {
                    None | Some(TrimWhereField::Both) => "trim",
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                };
                let characters = trim_what
                    .as_deref()
                    .into_iter()
                    .chain(trim_characters.iter().flatten());
                let args: Vec<_> = [&**expr].into_iter().chain(characters).collect();
                self.scalar(name, &args, at)
            }
            other => Err(unsupported(other, at)),
        }
    }
}
