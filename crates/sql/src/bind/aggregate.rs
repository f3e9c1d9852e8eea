//! Calls of aggregate functions.

use fogline_operators::aggregate::{AggregateCall, AggregateFunction, Invocation};
use fogline_operators::expr::Expr;
use sqlparser::ast::{FunctionArg, FunctionArgExpr};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::{Parts, check_arity, plain_arguments};
use crate::error::{At, refuse};
use crate::names::start;
use crate::{Result, SqlError, limits};

impl Binder<'_> {
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        mut function: &'static AggregateFunction,
        parts: &Parts,
        at: Location,
    ) -> Result<Expr> {
        let clauses = [
            (!parts.order.is_empty(), &*format!("`ORDER BY` in `{name}`")),
            (
                parts.nulls.is_some(),
                &format!("`IGNORE NULLS` or `RESPECT NULLS` in this `{name}`"),
            ),
        ];
        refuse(&clauses, at)?;
        let place = format!("`{name}`");
        // With `OVER` it comes after grouping, so it may read the groups' aggregates.
        let mut operand = |written, place: &str| match parts.over {
            Some(_) => self.bind(written),
            None => self.per_row(written, place),
        };
        let filter = parts
            .filter
            .map(|filter| operand(filter, "`FILTER`")?.condition().at(start(filter)));
        let filter = filter.transpose()?;
        let args = match parts.args {
            [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
                if name == "count" && !parts.distinct =>
            {
                if filter.is_none() && parts.over.is_none() {
                    return Ok(self.register(AggregateCall::row_count()));
                }
                vec![Expr::boolean(true)]
            }
            args => {
                let args = plain_arguments(args, at)?.into_iter();
                args.map(|arg| operand(arg, &place))
                    .collect::<Result<_>>()?
            }
        };
        check_arity(name, &(function.arity..=function.arity), args.len(), at)?;
        if parts.distinct {
            function = function
                .distinct()
                .ok_or_else(|| SqlError::unsupported(format!("`DISTINCT` in {place}"), at))?;
        }
        let build = |register: &mut dyn FnMut(AggregateCall) -> Expr| {
            let mut invocation = Invocation {
                name,
                args: &args,
                filter: filter.as_ref(),
                register,
            };
            (function.build)(&mut invocation).at(at)
        };
        if let Some(window) = parts.over {
            return self.aggregate_over(window, at, build);
        }
        let value = build(&mut |call| self.register(call))?;
        limits::check(
            self.calls.len(),
            limits::MAX_COLUMNS,
            "aggregates in one query",
            at,
        )?;
        Ok(value)
    }
}
