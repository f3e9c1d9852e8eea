//! Calls with `OVER`.

use fogline_operators::Direction;
use fogline_operators::expr::Expr;
use fogline_operators::over::{OverCall, OverFunction};
use sqlparser::ast::{
    self, NullTreatment, OrderByExpr, OrderByOptions, OrderBySort, WindowFrame, WindowFrameBound,
    WindowFrameUnits, WindowSpec, WindowType,
};
use sqlparser::tokenizer::Location;

use super::call::check_arity;
use super::{Binder, FIRST_OVER};
use crate::sql::error::{At, refuse};
use crate::sql::names::start;
use crate::sql::{Result, SqlError, limits};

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
        match (name, nulls == Some(NullTreatment::IgnoreNulls)) {
            ("last_value", false) => {
                return Err(SqlError::unsupported(
                    "`last_value` without `IGNORE NULLS`",
                    at,
                ));
            }
            ("last_value", true) | (_, false) => {}
            (_, true) => {
                return Err(SqlError::unsupported(
                    format!("`IGNORE NULLS` in `{name}`"),
                    at,
                ));
            }
        }
        let WindowType::WindowSpec(WindowSpec {
            window_name: None,
            partition_by,
            order_by,
            window_frame,
        }) = window
        else {
            return Err(
                SqlError::unsupported("a named window", at).help("write it out after `OVER`")
            );
        };
        let peers = includes_peers(window_frame.as_ref(), at)?;
        let (function, args) =
            OverFunction::named(name, self.bind_all(args.iter().copied())?, peers).at(at)?;
        let mut call = OverCall {
            function,
            args,
            partition: self.bind_all(partition_by)?,
            order: order_by
                .iter()
                .map(|key| self.sort_key(key))
                .collect::<Result<_>>()?,
        };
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

    fn sort_key(&mut self, key: &OrderByExpr) -> Result<(Expr, Direction)> {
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
        let direction = Direction {
            descending: *sort == Some(OrderBySort::Desc),
            nulls_first: *nulls_first == Some(true),
        };
        Ok((self.bind(expr)?, direction))
    }
}

/// Whether the frame, which must reach from the first row to the current one, takes in its ties.
fn includes_peers(frame: Option<&WindowFrame>, at: Location) -> Result<bool> {
    match frame {
        None => Ok(true),
        Some(WindowFrame {
            units,
            start_bound: WindowFrameBound::Preceding(None),
            end_bound: None | Some(WindowFrameBound::CurrentRow),
        }) => Ok(*units != WindowFrameUnits::Rows),
        Some(_) => Err(SqlError::unsupported(
            "a frame other than `UNBOUNDED PRECEDING` to `CURRENT ROW`",
            at,
        )
        .help("use `HOP` for a sliding aggregate")),
    }
}
