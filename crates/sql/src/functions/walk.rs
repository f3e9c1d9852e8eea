//! Visits every expression of a syntax tree, operands first.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::ptr;

use sqlparser::ast::{self, AccessExpr, Select, VisitMut, VisitorMut};

use crate::names::simple;
use crate::{Result, SqlError};

pub(super) enum Node<'a> {
    /// Before its expressions.
    Select(&'a mut Select),
    /// With how many expressions are around it. What is put in its place is not visited.
    Expr(&'a mut ast::Expr, usize),
}

/// There is only one visitor, since each type of them compiles the walk of the whole grammar again.
struct Walker<'a> {
    visit: &'a mut dyn FnMut(Node) -> Result<()>,
    depth: usize,
    /// The addresses of names such as the `v` of `e[1].v`, which the parser holds as expressions.
    field_names: BTreeSet<*const ast::Expr>,
}

pub(super) fn walk(
    tree: &mut impl VisitMut,
    visit: &mut dyn FnMut(Node) -> Result<()>,
) -> Result<()> {
    let flow = tree.visit(&mut Walker {
        visit,
        depth: 0,
        field_names: BTreeSet::new(),
    });
    flow.break_value().map_or(Ok(()), |error| Err(*error))
}

impl Walker<'_> {
    fn report(&mut self, node: Node) -> ControlFlow<Box<SqlError>> {
        match (self.visit)(node) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error.into()),
        }
    }
}

impl VisitorMut for Walker<'_> {
    /// Boxed, because every field of every node has code that passes it on.
    type Break = Box<SqlError>;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Self::Break> {
        self.report(Node::Select(select))
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        if let ast::Expr::CompoundFieldAccess { access_chain, .. } = expr {
            for step in access_chain {
                if let AccessExpr::Dot(name @ ast::Expr::Identifier(_)) = step {
                    self.field_names.insert(ptr::from_ref(name));
                }
            }
        }
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        if self.field_names.remove(&ptr::from_ref(expr)) {
            return ControlFlow::Continue(());
        }
        self.report(Node::Expr(expr, self.depth))
    }
}

/// The names of the functions that `statement` calls, in lower case.
pub(crate) fn called(statement: &mut ast::Statement) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    walk(statement, &mut |node| {
        if let Node::Expr(ast::Expr::Function(call), _) = node {
            names.extend(simple(&call.name).map(|name| name.value.to_ascii_lowercase()));
        }
        Ok(())
    })?;
    Ok(names)
}
