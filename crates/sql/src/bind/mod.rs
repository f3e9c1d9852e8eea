//! Syntax to typed expressions: resolves the names in one `SELECT`.

mod access;
mod aggregate;
mod bits;
mod call;
mod foreign;
mod forms;
mod frame;
mod keyword_calls;
mod lengths;
mod nested;
mod over;
mod power;
mod scope;
mod unnest;

use fogline_operators::aggregate::AggregateCall;
use fogline_operators::expr::{Expr, WindowBound};
use fogline_operators::over::OverCall;
use sqlparser::ast::{self, Ident, WindowSpec};
use sqlparser::tokenizer::Location;

pub(super) use call::{call_scalar, plain_arguments, user_arguments};
pub(super) use scope::Scope;
pub(super) use unnest::fields_of;

use super::names::{same, start};
use super::parse::WINDOW_SPELLING;
use super::relation::{Field, Relation};
use super::{Result, SqlError, limits};

/// Until its `GROUP BY` is planned, the n-th aggregate call stands as the column this far on.
const FIRST_CALL: usize = usize::MAX / 2;

/// Likewise for the n-th call with `OVER`.
const FIRST_OVER: usize = usize::MAX / 4;

/// The index in [`Binder::overs`] of the call that `expr` stands for.
pub(super) fn as_over(expr: &Expr) -> Option<usize> {
    expr.as_column()
        .filter(|&column| column < FIRST_CALL)?
        .checked_sub(FIRST_OVER)
}

pub(super) struct Binder<'a> {
    pub input: &'a Relation,
    /// The selected columns so far that have an `AS`.
    pub aliases: Vec<(String, Expr)>,
    /// The distinct aggregate calls so far.
    pub calls: Vec<AggregateCall>,
    /// Whether any aggregate has been named. `calls` holds `count(*)` even if none has.
    pub aggregates: bool,
    /// The distinct calls with `OVER` so far.
    pub overs: Vec<(OverCall, Location)>,
    pub unnests: unnest::Unnests,
    /// Those of the lambdas around what is being bound, the innermost last.
    parameters: Vec<(String, Expr)>,
    /// Those of the `WINDOW` clause, written out.
    windows: Vec<(String, WindowSpec)>,
    /// The keys, while binding the part of `HAVING` outside aggregates.
    group_keys: Option<Vec<Expr>>,
    /// Where fields were read outside aggregates, for errors.
    reads: Vec<(&'a Field, Location)>,
    depth: usize,
    scope: &'a mut Scope,
}

impl<'a> Binder<'a> {
    pub(super) fn new(input: &'a Relation, scope: &'a mut Scope) -> Self {
        let calls = vec![AggregateCall::row_count()];
        Binder {
            input,
            aliases: Vec::new(),
            calls,
            aggregates: false,
            overs: Vec::new(),
            unnests: Default::default(),
            parameters: Vec::new(),
            windows: Vec::new(),
            group_keys: None,
            reads: Vec::new(),
            depth: 0,
            scope,
        }
    }

    pub(super) fn bind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        let at = start(expr);
        let check_depth = |depth| {
            limits::check(depth, limits::MAX_DEPTH, "levels in one expression", at)
                .map_err(|error| error.help("compute part of it in a view"))
        };
        self.depth += 1;
        check_depth(self.depth)?;
        let terms_before = self.scope.terms;
        let bound = self.form(expr, at)?;
        self.depth -= 1;
        // Aliases and some functions repeat their operands, so a tree can far outgrow its text.
        check_depth(bound.depth())?;
        self.charge(
            bound.size().saturating_sub(self.scope.terms - terms_before),
            at,
        )?;
        Ok(bound)
    }

    /// Counts `terms` against the job's limit.
    pub(super) fn charge(&mut self, terms: usize, at: Location) -> Result<()> {
        self.scope.terms += terms;
        limits::check(
            self.scope.terms,
            limits::MAX_TERMS,
            "terms in the job's expressions, with aliases written out",
            at,
        )
    }

    /// Binds an expression in `place`, where there are rows but no groups.
    pub(super) fn per_row(&mut self, expr: &ast::Expr, place: &str) -> Result<Expr> {
        let (keys, reads) = (self.group_keys.take(), self.reads.len());
        let bound = self.bind(expr)?;
        self.group_keys = keys;
        self.reads.truncate(reads);
        self.only_per_row(bound, place, start(expr))
    }

    /// Binds `HAVING` or `QUALIFY`, where an alias hides a column that is not one of `keys`.
    pub(super) fn per_group(&mut self, expr: &ast::Expr, keys: &[Expr]) -> Result<Expr> {
        self.group_keys = Some(keys.to_vec());
        let bound = self.bind(expr);
        self.group_keys = None;
        bound
    }

    pub(super) fn only_per_row(&self, expr: Expr, place: &str, at: Location) -> Result<Expr> {
        self.refuse_over(&expr, place, at)?;
        if !self.is_per_row(&expr) {
            return Err(
                SqlError::new(format!("{place} cannot hold an aggregate"), at)
                    .help("aggregates belong in `SELECT` and `HAVING`, and do not nest"),
            );
        }
        Ok(expr)
    }

    pub(super) fn refuse_over(&self, expr: &Expr, place: &str, at: Location) -> Result<()> {
        if expr
            .columns()
            .iter()
            .any(|column| (FIRST_OVER..FIRST_CALL).contains(column))
        {
            return Err(
                SqlError::new(format!("{place} cannot hold a function with `OVER`"), at)
                    .help("filter by it with `QUALIFY`, or compute it in a subquery"),
            );
        }
        Ok(())
    }

    /// Whether `expr` holds neither an aggregate nor a call with `OVER`.
    pub(super) fn is_per_row(&self, expr: &Expr) -> bool {
        expr.columns().into_iter().all(|column| column < FIRST_OVER)
    }

    /// The index in `calls` of the call that `expr` stands for.
    pub(super) fn as_call(&self, expr: &Expr) -> Option<usize> {
        expr.as_column()?.checked_sub(FIRST_CALL)
    }

    fn register(&mut self, call: AggregateCall) -> Expr {
        self.aggregates = true;
        let ty = call.ty();
        let index = self
            .calls
            .iter()
            .position(|known| *known == call)
            .unwrap_or_else(|| {
                self.calls.push(call);
                self.calls.len() - 1
            });
        Expr::column(FIRST_CALL + index, ty)
    }

    pub(super) fn read(&mut self, field: &'a Field, at: Location) -> Result<Expr> {
        self.charge(field.expr.size(), at)?;
        self.reads.push((field, at));
        Ok(field.expr.clone())
    }

    /// The name and place under which `expr` was first read outside an aggregate.
    pub(super) fn first_read(&self, expr: &Expr) -> Option<(&str, Location)> {
        self.reads
            .iter()
            .find(|(field, _)| field.expr == *expr)
            .map(|(field, at)| (&*field.name, *at))
    }

    fn column(&mut self, table: Option<&Ident>, name: &Ident) -> Result<Expr> {
        let field = self.input.find(table, name)?;
        let alias = self
            .aliases
            .iter()
            .rfind(|(alias, _)| table.is_none() && same(alias, &name.value));
        let hidden = |field: &Field| {
            self.group_keys
                .as_ref()
                .is_some_and(|keys| !keys.contains(&field.expr))
        };
        match (field, alias) {
            (Some(field), Some((_, expr))) if hidden(field) => Ok(expr.clone()),
            (Some(field), _) => self.read(field, name.span.start),
            (None, Some((_, expr))) => Ok(expr.clone()),
            (None, None)
                if WindowBound::BOTH
                    .iter()
                    .any(|bound| same(bound.name(), &name.value)) =>
            {
                Err(self.input.no_column(name).help(WINDOW_SPELLING))
            }
            (None, None) => Err(self.input.no_column(name)),
        }
    }
}
