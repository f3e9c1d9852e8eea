//! `CREATE MACRO`. Calls are replaced in the syntax tree before anything is planned, so a job is
//! the same as if they had been written out.
//!
//! A body can name only its parameters, and an argument is not looked at again once it is in place.
//! So neither can capture a name of the other.

use std::borrow::Cow;
use std::collections::BTreeMap;

use sqlparser::ast::{
    self, AccessExpr, Function, FunctionArg, FunctionArgExpr, FunctionArgOperator, Ident, MacroArg,
    MacroDefinition, SelectItem, Statement, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

use super::walk::{Node, walk};
use crate::bind::user_arguments;
use crate::error::quoted;
use crate::names::{first_repeat, same, simple, start};
use crate::{Result, SqlError, limits};

/// A long name or constant counts as a term for each so many bytes, since every copy holds them.
const TERM_BYTES: usize = 16;

#[derive(Clone, Copy)]
struct Macro<'a> {
    parameters: &'a [MacroArg],
    body: &'a ast::Expr,
}

#[derive(Default)]
pub(crate) struct Macros<'a> {
    /// By name in lower case.
    declared: BTreeMap<String, Macro<'a>>,
    /// Of all that has been copied so far.
    terms: usize,
}

impl<'a> Macros<'a> {
    pub(super) fn declare(
        &mut self,
        name: &Ident,
        parameters: &'a [MacroArg],
        definition: &'a MacroDefinition,
    ) -> Result<()> {
        let MacroDefinition::Expr(body) = definition else {
            return Err(SqlError::unsupported("a table macro", name.span.start)
                .help("write `CREATE VIEW name AS SELECT ...`"));
        };
        let what = "parameters of one macro";
        limits::check(parameters.len(), limits::MAX_COLUMNS, what, name.span.start)?;
        let names = Vec::from_iter(parameters.iter().map(|parameter| &*parameter.name.value));
        if let Some((index, twice)) = first_repeat(names.iter().copied()) {
            let message = format!("the parameter `{twice}` is declared twice");
            return Err(SqlError::new(message, parameters[index].name.span.start));
        }
        for default in parameters.iter().flat_map(|own| &own.default_expr) {
            check_names(default, "a default cannot read", &[])?;
        }
        check_names(body, &format!("`{}` has no parameter", name.value), &names)?;
        (self.declared).insert(name.value.to_ascii_lowercase(), Macro { parameters, body });
        Ok(())
    }

    /// How much deeper than the text a tree may be while it is expanded: by the calls around a
    /// body, the body, and an argument.
    pub(crate) fn levels(&self) -> usize {
        match self.declared.is_empty() {
            true => 0,
            false => 3 * limits::MAX_DEPTH,
        }
    }

    pub(crate) fn expand<'s>(&mut self, statement: &'s Statement) -> Result<Cow<'s, Statement>> {
        if self.declared.is_empty() {
            return Ok(Cow::Borrowed(statement));
        }
        let mut expanded = statement.clone();
        walk(&mut expanded, &mut |node| match node {
            Node::Select(select) => {
                (select.projection.iter_mut()).try_for_each(|item| self.name(item))
            }
            Node::Expr(expr, _) => self.replace_call(expr, 0),
        })?;
        Ok(Cow::Owned(expanded))
    }

    fn called(&self, expr: &ast::Expr) -> Option<Macro<'a>> {
        let ast::Expr::Function(call) = expr else {
            return None;
        };
        let name = simple(&call.name).ok()?.value.to_ascii_lowercase();
        self.declared.get(&name).copied()
    }

    /// A column without an alias is named by its text as it was written.
    fn name(&self, item: &mut SelectItem) -> Result<()> {
        let SelectItem::UnnamedExpr(expr) = item else {
            return Ok(());
        };
        let mut has_call = false;
        walk(expr, &mut |node| {
            has_call |= matches!(node, Node::Expr(part, _) if self.called(part).is_some());
            Ok(())
        })?;
        if has_call {
            let at = start(expr);
            *item = SelectItem::ExprWithAlias {
                alias: Ident::with_span(at.span_to(at), expr.to_string()),
                expr: expr.clone(),
            };
        }
        Ok(())
    }

    /// If `expr` calls a macro. Its arguments call none, and it is `depth` levels into other macros.
    fn replace_call(&mut self, expr: &mut ast::Expr, depth: usize) -> Result<()> {
        let (Some(called), ast::Expr::Function(call)) = (self.called(expr), &*expr) else {
            return Ok(());
        };
        let at = start(expr);
        check_depth(depth, at)?;
        let given = arguments(call, called.parameters, at)?;
        let mut values = BTreeMap::new();
        for (parameter, given) in called.parameters.iter().zip(given) {
            let value = match (given, &parameter.default_expr) {
                (Some(given), _) => self.copy(given, at)?,
                (None, Some(default)) => self.write_out(default, &BTreeMap::new(), depth, at)?,
                (None, None) => {
                    let message = format!("`{}` needs a value for `{}`", call.name, parameter.name);
                    return Err(SqlError::new(message, at));
                }
            };
            values.insert(parameter.name.value.to_ascii_lowercase(), value);
        }
        let mut body = self.write_out(called.body, &values, depth, at)?;
        check_depth(measure(&mut body)?.1, at)?;
        match (&call.over, &mut body) {
            (None, _) => {}
            (
                Some(window),
                ast::Expr::Function(Function {
                    over: over @ None, ..
                }),
            ) => *over = Some(window.clone()),
            (Some(_), _) => {
                let message = format!("`{}` cannot take `OVER`", call.name);
                return Err(
                    SqlError::new(message, at).help("its body must be one call without `OVER`")
                );
            }
        }
        *expr = match body {
            // A number alone would be a position in `GROUP BY`.
            ast::Expr::Value(_) => ast::Expr::Nested(body.into()),
            _ => enclosed(body),
        };
        Ok(())
    }

    /// `template` with `values` for its parameters, and its own calls replaced.
    fn write_out(
        &mut self,
        template: &ast::Expr,
        values: &BTreeMap<String, ast::Expr>,
        depth: usize,
        at: Location,
    ) -> Result<ast::Expr> {
        let mut body = self.copy(template, at)?;
        walk(&mut body, &mut |node| {
            let Node::Expr(part, around) = node else {
                return Ok(());
            };
            if let Some((name, fields)) = as_path(part)
                && let Some(value) = values.get(&name.value.to_ascii_lowercase())
            {
                *part = with_fields(self.copy(value, at)?, fields);
                return Ok(());
            }
            self.replace_call(part, depth + 1 + around)
        })?;
        Ok(body)
    }

    fn copy(&mut self, expr: &ast::Expr, at: Location) -> Result<ast::Expr> {
        let mut copy = expr.clone();
        let (terms, levels) = measure(&mut copy)?;
        check_depth(levels, at)?;
        self.terms += terms.max(copy.to_string().len() / TERM_BYTES);
        let what = "terms in the job's macros, written out";
        limits::check(self.terms, limits::MAX_TERMS, what, at)?;
        Ok(copy)
    }
}

/// Its terms and its levels.
fn measure(expr: &mut ast::Expr) -> Result<(usize, usize)> {
    let (mut terms, mut levels) = (0, 0);
    walk(expr, &mut |node| {
        if let Node::Expr(_, around) = node {
            (terms, levels) = (terms + 1, levels.max(around + 1));
        }
        Ok(())
    })?;
    Ok((terms, levels))
}

fn check_depth(depth: usize, at: Location) -> Result<()> {
    let what = "levels in a macro, written out";
    limits::check(depth, limits::MAX_DEPTH, what, at)
        .map_err(|error| error.help("a macro cannot call itself, even through others"))
}

/// In parentheses where it could need them, since some chains of operators are grouped again.
fn enclosed(expr: ast::Expr) -> ast::Expr {
    use ast::Expr as E;
    match expr {
        E::Identifier(_)
        | E::CompoundIdentifier(_)
        | E::Value(_)
        | E::Interval(_)
        | E::Function(_)
        | E::Nested(_) => expr,
        _ => E::Nested(expr.into()),
    }
}

/// A name, and those of any fields after it.
fn as_path(expr: &ast::Expr) -> Option<(&Ident, &[Ident])> {
    match expr {
        ast::Expr::Identifier(name) => Some((name, &[])),
        ast::Expr::CompoundIdentifier(names) => names.split_first(),
        _ => None,
    }
}

fn with_fields(value: ast::Expr, fields: &[Ident]) -> ast::Expr {
    if fields.is_empty() {
        return enclosed(value);
    }
    let names = fields.iter().cloned().map(ast::Expr::Identifier);
    ast::Expr::CompoundFieldAccess {
        root: ast::Expr::Nested(value.into()).into(),
        access_chain: names.map(AccessExpr::Dot).collect(),
    }
}

/// Refuses any name in `expr` but the `parameters`.
fn check_names(expr: &ast::Expr, complaint: &str, parameters: &[&str]) -> Result<()> {
    // A lambda's parameters could capture the names in an argument. It is refused first, or they
    // would be reported as unknown.
    walk(&mut expr.clone(), &mut |node| match node {
        Node::Expr(ast::Expr::Lambda(lambda), _) => Err(SqlError::unsupported(
            "a lambda in a macro",
            start(&lambda.body),
        )),
        _ => Ok(()),
    })?;
    let is_parameter = |name: &Ident| parameters.iter().any(|own| same(own, &name.value));
    walk(&mut expr.clone(), &mut |node| {
        let part = match node {
            Node::Expr(part, _) => &*part,
            Node::Select(select) => {
                let at = select.select_token.0.span.start;
                return Err(SqlError::unsupported("a subquery in a macro", at));
            }
        };
        match part {
            _ if as_path(part).is_some_and(|(name, _)| is_parameter(name)) => Ok(()),
            ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_) => {
                let error = SqlError::new(format!("{complaint} {}", quoted(part)), start(part));
                Err(error.suggest(&part.to_string(), "parameters", parameters.iter().copied()))
            }
            ast::Expr::Function(Function {
                over:
                    Some(
                        WindowType::NamedWindow(name)
                        | WindowType::WindowSpec(WindowSpec {
                            window_name: Some(name),
                            ..
                        }),
                    ),
                ..
            }) => Err(SqlError::unsupported(
                "a named window in a macro",
                name.span.start,
            )),
            _ => Ok(()),
        }
    })
}

/// What `call` gives for each of `parameters`.
fn arguments<'c>(
    call: &'c Function,
    parameters: &[MacroArg],
    at: Location,
) -> Result<Vec<Option<&'c ast::Expr>>> {
    use FunctionArgOperator::{Assignment, RightArrow};
    let (mut values, mut has_named) = (vec![None; parameters.len()], false);
    let names = || parameters.iter().map(|parameter| &*parameter.name.value);
    let mistake = |what: String| SqlError::new(format!("`{}` {what}", call.name), at);
    for (position, arg) in user_arguments(call, true, at)?.iter().enumerate() {
        let (index, value) = match arg {
            FunctionArg::Unnamed(_) if has_named => {
                return Err(mistake("needs its named arguments last".into()));
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => (position, value),
            FunctionArg::Named {
                name,
                arg: FunctionArgExpr::Expr(value),
                operator: Assignment | RightArrow,
            } => {
                has_named = true;
                let index = names().position(|own| same(own, &name.value));
                let unknown = || {
                    let error = mistake(format!("has no parameter `{}`", name.value));
                    error.suggest(&name.value, "parameters", names())
                };
                (index.ok_or_else(unknown)?, value)
            }
            other => {
                return Err(SqlError::unsupported(
                    format!("the argument {}", quoted(other)),
                    at,
                ));
            }
        };
        match values.get_mut(index) {
            Some(slot @ None) => *slot = Some(value),
            Some(_) => {
                return Err(mistake(format!(
                    "is given `{}` twice",
                    parameters[index].name
                )));
            }
            None => {
                return Err(mistake(format!(
                    "has no parameter for argument {}",
                    index + 1
                )));
            }
        }
    }
    Ok(values)
}
