//! Names with dots, and subscripts: `t.r.n`, `e[1].v`, `text[2:3]`.

use fogline_operators::expr::Expr;
use sqlparser::ast::{self, AccessExpr, Ident, Subscript};
use sqlparser::tokenizer::Location;

use super::Binder;
use crate::error::{At, quoted};
use crate::names::same;
use crate::{Result, SqlError};

impl Binder<'_> {
    /// A lambda's parameter, a column or an alias, and then fields of that.
    pub(super) fn dotted(&mut self, parts: &[Ident], at: Location) -> Result<Expr> {
        let (value, used) = self.first_value(parts, at)?;
        (parts[used..].iter()).try_fold(value, |value, name| {
            value.field(&name.value).at(name.span.start)
        })
    }

    /// The value that `parts` start with, and how many of them name it.
    fn first_value(&mut self, parts: &[Ident], at: Location) -> Result<(Expr, usize)> {
        let (input, first) = (self.input, &parts[0]);
        let is_first = |(name, _): &&(String, Expr)| same(name, &first.value);
        if let Some((_, parameter)) = self.parameters.iter().rfind(is_first) {
            return Ok((parameter.clone(), 1));
        }
        let mut lengths = (2..=parts.len()).rev();
        if let Some((field, used)) =
            lengths.find_map(|used| Some((input.by_path(&parts[..used])?, used)))
        {
            return Ok((self.read(field, at)?, used));
        }
        let is_value = !matches!(input.find(None, first), Ok(None))
            || self.aliases.iter().any(|own| is_first(&own));
        match parts.get(1) {
            Some(name) if !is_value || matches!(input.find(Some(first), name), Ok(Some(_))) => {
                Ok((self.column(Some(first), name)?, 2))
            }
            _ => Ok((self.column(None, first)?, 1)),
        }
    }

    pub(super) fn access(
        &mut self,
        root: &ast::Expr,
        chain: &[AccessExpr],
        at: Location,
    ) -> Result<Expr> {
        let (mut value, chain) = match root {
            ast::Expr::Identifier(first) => {
                let names = [first].into_iter().chain(chain.iter().map_while(as_name));
                let names = Vec::from_iter(names.cloned());
                (self.dotted(&names, at)?, &chain[names.len() - 1..])
            }
            _ => (self.bind(root)?, chain),
        };
        for step in chain {
            value = match (step, as_name(step)) {
                (_, Some(name)) => value.field(&name.value).at(name.span.start)?,
                (AccessExpr::Subscript(subscript), _) => self.subscript(value, subscript, at)?,
                _ => return Err(SqlError::unsupported(quoted(step), at)),
            };
        }
        Ok(value)
    }

    fn subscript(&mut self, value: Expr, subscript: &Subscript, at: Location) -> Result<Expr> {
        match subscript {
            Subscript::Index { index } => value.subscript(self.bind(index)?).at(at),
            Subscript::Slice {
                lower_bound,
                upper_bound,
                stride: None,
            } => {
                let mut end = |end: Option<&ast::Expr>| end.map(|end| self.bind(end)).transpose();
                (value.slice(end(lower_bound.as_ref())?, end(upper_bound.as_ref())?)).at(at)
            }
            Subscript::Slice { .. } => Err(SqlError::unsupported(
                match value.ty().is_nested() {
                    true => "a step in a slice of a list",
                    false => "a step in a slice of text",
                },
                at,
            )),
        }
    }
}

fn as_name(step: &AccessExpr) -> Option<&Ident> {
    match step {
        AccessExpr::Dot(ast::Expr::Identifier(name)) => Some(name),
        _ => None,
    }
}
