//! Calls with `OVER`.

use fogline_operators::Direction;
use fogline_operators::aggregate::AggregateCall;
use fogline_operators::expr::Expr;
use fogline_operators::over::{Frame, OverCall, OverFunction};
use sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, NullTreatment, OrderByExpr,
    OrderByOptions, OrderBySort, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

use super::call::check_arity;
use super::frame::frame;
use super::{Binder, FIRST_OVER};
use crate::error::{At, refuse};
use crate::names::{same, start};
use crate::{Result, SqlError, limits};

impl Binder<'_> {
    pub(super) fn over(
        &mut self,
        name: &str,
        args: &[&ast::Expr],
        nulls: Option<NullTreatment>,
        window: &WindowType,
        at: Location,
    ) -> Result<Expr> {
        let names = OverFunction::NAMES;
        let Some(&(_, least, most)) = names.iter().find(|(known, ..)| *known == name) else {
            let error = SqlError::unsupported(format!("`{name}` with `OVER`"), at);
            return Err(error.suggest(
                name,
                "functions that take `OVER`",
                names.map(|(name, ..)| name),
            ));
        };
        check_arity(name, &(least..=most), args.len(), at)?;
        let (call, frame) = self.ordering(window, at)?;
        let args = self.bind_all(args.iter().copied())?;
        let ignore_nulls = nulls == Some(NullTreatment::IgnoreNulls);
        let (function, args) = OverFunction::named(name, args, frame, ignore_nulls).at(at)?;
        self.register_over(
            OverCall {
                function,
                args,
                ..call
            },
            at,
        )
    }

    /// The value of an aggregate with `OVER`. `build` is given the order, and makes the value of the
    /// calls that it registers.
    pub(super) fn aggregate_over(
        &mut self,
        window: &WindowType,
        at: Location,
        build: impl FnOnce(&[(Expr, Direction)], &mut dyn FnMut(AggregateCall) -> Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let (ordering, frame) = self.ordering(window, at)?;
        let mut mistake = None;
        let value = build(&ordering.order, &mut |aggregate| {
            let stand_in = Expr::column(FIRST_OVER, aggregate.ty());
            let call = ordering.of_aggregate(aggregate, frame).at(at);
            call.and_then(|call| self.register_over(call, at))
                .unwrap_or_else(|error| {
                    mistake.get_or_insert(error);
                    stand_in
                })
        });
        mistake.map_or(value, Err)
    }

    /// Takes in the `WINDOW` clause.
    pub(crate) fn name_windows(&mut self, definitions: &[NamedWindowDefinition]) -> Result<()> {
        for NamedWindowDefinition(name, definition) in definitions {
            let at = name.span.start;
            if self.named_window(name).is_ok() {
                return Err(SqlError::new(
                    format!("the window `{}` is defined twice", name.value),
                    at,
                ));
            }
            limits::check(
                self.windows.len() + 1,
                limits::MAX_OVERS,
                "named windows in one query",
                at,
            )?;
            let spec = match definition {
                NamedWindowExpr::NamedWindow(other) => self.named_window(other)?.clone(),
                NamedWindowExpr::WindowSpec(spec) => self.written_out(spec)?,
            };
            self.windows.push((name.value.clone(), spec));
        }
        Ok(())
    }

    fn named_window(&self, name: &Ident) -> Result<&WindowSpec> {
        let found = self
            .windows
            .iter()
            .find(|(known, _)| same(known, &name.value));
        found.map(|(_, spec)| spec).ok_or_else(|| {
            SqlError::new(
                format!("there is no window `{}`", name.value),
                name.span.start,
            )
            .help(format!(
                "add `WINDOW {} AS (PARTITION BY key ORDER BY time_column)`",
                name.value
            ))
        })
    }

    /// `spec` with the clauses of the window that it names, if any.
    fn written_out(&self, spec: &WindowSpec) -> Result<WindowSpec> {
        let WindowSpec {
            window_name,
            partition_by,
            order_by,
            window_frame,
        } = spec;
        let Some(name) = window_name else {
            return Ok(spec.clone());
        };
        let base = self.named_window(name)?;
        let clashes = [
            (partition_by.is_empty(), base.partition_by.is_empty()),
            (order_by.is_empty(), base.order_by.is_empty()),
            (window_frame.is_none(), base.window_frame.is_none()),
        ];
        if clashes.contains(&(false, false)) {
            let message = format!("a clause of the window `{}` cannot be replaced", name.value);
            return Err(SqlError::new(message, name.span.start));
        }
        Ok(WindowSpec {
            window_name: None,
            partition_by: [&base.partition_by[..], partition_by].concat(),
            order_by: [&base.order_by[..], order_by].concat(),
            window_frame: window_frame.clone().or(base.window_frame.clone()),
        })
    }

    /// A call that numbers the rows in the partition and order of `window`, and that one's frame.
    fn ordering(&mut self, window: &WindowType, at: Location) -> Result<(OverCall, Frame)> {
        let spec = match window {
            WindowType::NamedWindow(name) => self.named_window(name)?.clone(),
            WindowType::WindowSpec(spec) => self.written_out(spec)?,
        };
        let call = OverCall {
            function: OverFunction::RowNumber,
            args: Vec::new(),
            partition: self.bind_all(&spec.partition_by)?,
            order: spec
                .order_by
                .iter()
                .map(|key| self.sort_key(key))
                .collect::<Result<_>>()?,
        };
        Ok((call, frame(spec.window_frame.as_ref(), at)?))
    }

    fn register_over(&mut self, mut call: OverCall, at: Location) -> Result<Expr> {
        call.exprs_mut()
            .try_for_each(|expr| self.refuse_over(expr, "`OVER`", at))?;
        let ty = call.ty();
        let index = self
            .overs
            .iter()
            .position(|(known, _)| *known == call)
            .unwrap_or_else(|| {
                self.overs.push((call, at));
                self.overs.len() - 1
            });
        limits::check(
            self.overs.len(),
            limits::MAX_OVERS,
            "calls with `OVER` in one query",
            at,
        )?;
        Ok(Expr::column(FIRST_OVER + index, ty))
    }

    pub(crate) fn sort_key(&mut self, key: &OrderByExpr) -> Result<(Expr, Direction)> {
        let direction = direction(key)?;
        Ok((
            self.bind(&key.expr)?.sortable().at(start(&key.expr))?,
            direction,
        ))
    }
}

pub(super) fn direction(key: &OrderByExpr) -> Result<Direction> {
    let OrderByExpr {
        expr,
        options: OrderByOptions { sort, nulls_first },
        with_fill,
    } = key;
    let clauses = [
        (with_fill.is_some(), "`WITH FILL`"),
        (
            matches!(sort, Some(OrderBySort::Using(_))),
            "`ORDER BY ... USING`",
        ),
    ];
    refuse(&clauses, start(expr))?;
    Ok(Direction {
        descending: *sort == Some(OrderBySort::Desc),
        nulls_first: *nulls_first == Some(true),
    })
}
