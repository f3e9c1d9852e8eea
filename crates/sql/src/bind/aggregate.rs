//! Calls of aggregate functions.

use fogline_operators::Direction;
use fogline_operators::aggregate::{AggregateCall, AggregateFunction, Invocation};
use fogline_operators::expr::Expr;
use sqlparser::ast::{FunctionArg, FunctionArgExpr, NullTreatment};
use sqlparser::tokenizer::Location;

use super::Binder;
use super::call::{Parts, check_arity, plain_arguments};
use super::over::direction;
use crate::error::At;
use crate::names::start;
use crate::{Result, SqlError, limits};

impl Binder<'_> {
    pub(super) fn aggregate(
        &mut self,
        name: &str,
        function: &'static AggregateFunction,
        parts: &Parts,
        at: Location,
    ) -> Result<Expr> {
        if let Some((window, (positional, nulls))) = parts.over.zip(positional(function, parts)) {
            let args = plain_arguments(parts.args, at)?;
            check_arity(name, &function.arity, args.len(), at)?;
            return self.over(positional, &args, nulls, window, at);
        }
        if parts.nulls.is_some() {
            let clause = format!("`IGNORE NULLS` or `RESPECT NULLS` in this `{name}`");
            return Err(SqlError::unsupported(clause, at)
                .help("leave out NULLs with `FILTER (WHERE x IS NOT NULL)`"));
        }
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
        let order = parts
            .order
            .iter()
            .map(|key| Ok((operand(&key.expr, &place)?, direction(key)?)));
        let order: Vec<_> = order.collect::<Result<_>>()?;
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
        check_arity(name, &function.arity, args.len(), at)?;
        // A second argument is a key to order by, or else a scalar.
        let orders = ["min", "max", "median", "quantile_disc"].contains(&function.names[0]);
        let ordered = args.iter().skip((!orders).into());
        for key in ordered.chain(order.iter().map(|(key, _)| key)) {
            key.clone().sortable().at(at)?;
        }
        let build = |ties: &[(Expr, Direction)],
                     register: &mut dyn FnMut(AggregateCall) -> Expr| {
            let mut invocation = Invocation {
                name,
                args: &args,
                distinct: parts.distinct,
                order: &order,
                ties,
                filter: filter.as_ref(),
                register,
            };
            (function.build)(&mut invocation).at(at)
        };
        if let Some(window) = parts.over {
            return self.aggregate_over(window, at, build);
        }
        let time = self
            .input
            .time_order()
            .map(|time| (time, Direction::default()));
        let value = build(time.as_slice(), &mut |call| self.register(call))?;
        limits::check(
            self.calls.len(),
            limits::MAX_COLUMNS,
            "aggregates in one query",
            at,
        )?;
        Ok(value)
    }
}

/// The function that a plain call means with `OVER`, where it goes by a row's place in the frame.
fn positional(
    function: &AggregateFunction,
    parts: &Parts,
) -> Option<(&'static str, Option<NullTreatment>)> {
    let is_plain = parts.order.is_empty() && parts.filter.is_none() && !parts.distinct;
    match (function.names[0], parts.nulls) {
        _ if !is_plain => None,
        ("first", nulls) => Some(("first_value", nulls)),
        ("last", nulls) => Some(("last_value", nulls)),
        ("any_value", None) => Some(("first_value", Some(NullTreatment::IgnoreNulls))),
        _ => None,
    }
}
