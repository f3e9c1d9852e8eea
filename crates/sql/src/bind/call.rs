//! Calls of scalar and aggregate functions.

use std::ops::RangeInclusive;

use fogline_operators::aggregate::{AggregateCall, AggregateFunction, Invocation};
use fogline_operators::expr::{Expr, ScalarFunction};
use fogline_operators::over::OverFunction;
use sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, NullTreatment, WindowType,
};
use sqlparser::tokenizer::Location;

use super::{Binder, foreign};
use crate::error::{At, quoted, refuse};
use crate::names::{simple, start};
use crate::{Result, SqlError, limits};
use fogline_base::spelling::nearest;

/// The parts of a call that are acted on.
struct Parts<'a> {
    args: &'a [FunctionArg],
    distinct: bool,
    filter: Option<&'a ast::Expr>,
    nulls: Option<NullTreatment>,
    over: Option<&'a WindowType>,
}

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &Function, at: Location) -> Result<Expr> {
        let name = simple(&function.name)?.value.to_ascii_lowercase();
        if let Some(advice) = foreign::advice(&name) {
            return Err(SqlError::unsupported(format!("the function `{name}`"), at).help(advice));
        }
        let parts = parts(function, at)?;
        let aggregate = AggregateFunction::all()
            .iter()
            .find(|known| known.names.contains(&&*name));
        let no_aggregate = aggregate.is_none();
        let clauses = [
            (
                no_aggregate && parts.distinct,
                &*format!("`DISTINCT` in `{name}`"),
            ),
            (
                no_aggregate && parts.filter.is_some(),
                &format!("`FILTER` on `{name}`"),
            ),
            (
                (parts.over.is_none() || aggregate.is_some()) && parts.nulls.is_some(),
                &format!("`IGNORE NULLS` or `RESPECT NULLS` in this `{name}`"),
            ),
        ];
        refuse(&clauses, at)?;
        match (parts.over, aggregate) {
            (Some(window), None) => self.over(
                &name,
                &plain_arguments(parts.args, at)?,
                parts.nulls,
                window,
                at,
            ),
            (_, Some(aggregate)) => self.aggregate(&name, aggregate, &parts, at),
            (None, None) => self.scalar(&name, &plain_arguments(parts.args, at)?, at),
        }
    }

    fn aggregate(
        &mut self,
        name: &str,
        mut function: &'static AggregateFunction,
        parts: &Parts,
        at: Location,
    ) -> Result<Expr> {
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

    pub(super) fn scalar(&mut self, name: &str, args: &[&ast::Expr], at: Location) -> Result<Expr> {
        // An unknown name is the better error, if the arguments are wrong too.
        let function = find_scalar(name, at)?;
        check_arity(name, &function.arity, args.len(), at)?;
        if let Some(call) = self.call_on_length(name, args, at)? {
            return Ok(call);
        }
        call_scalar(name, &self.bind_all(args.iter().copied())?, at)
    }
}

fn find_scalar(name: &str, at: Location) -> Result<&'static ScalarFunction> {
    ScalarFunction::all()
        .iter()
        .find(|known| known.name == name)
        .ok_or_else(|| unknown(name, at))
}

pub(crate) fn call_scalar(name: &str, args: &[Expr], at: Location) -> Result<Expr> {
    let function = find_scalar(name, at)?;
    check_arity(name, &function.arity, args.len(), at)?;
    function.call(args).at(at)
}

fn unknown(name: &str, at: Location) -> SqlError {
    if OverFunction::NAMES.iter().any(|(known, ..)| *known == name) {
        let for_groups = match name {
            "first_value" => "; for a group, write `arg_min(x, time_column)`",
            "last_value" => "; for a group, write `arg_max(x, time_column)`",
            _ => "",
        };
        return SqlError::new(format!("`{name}` needs `OVER`"), at).help(format!(
            "add `OVER (PARTITION BY key ORDER BY time_column)`{for_groups}"
        ));
    }
    let error = SqlError::unsupported(format!("the function `{name}`"), at);
    let scalars = ScalarFunction::all().iter().map(|function| function.name);
    let aggregates = AggregateFunction::all()
        .iter()
        .flat_map(|function| function.names.iter().copied());
    let known: Vec<_> = aggregates.chain(scalars).collect();
    let slip = nearest(name, &known).map(|meant| format!("did you mean `{meant}`? "));
    error.help(format!(
        "{}docs/sql.md lists the functions",
        slip.unwrap_or_default()
    ))
}

pub(super) fn check_arity(
    name: &str,
    arity: &RangeInclusive<usize>,
    given: usize,
    at: Location,
) -> Result<()> {
    let expected = match (*arity.start(), *arity.end()) {
        _ if arity.contains(&given) => return Ok(()),
        (1, 1) => "1 argument".to_owned(),
        (least, usize::MAX) => format!("{least} or more arguments"),
        (least, most) if least == most => format!("{least} arguments"),
        (least, most) => format!("{least} to {most} arguments"),
    };
    Err(SqlError::new(
        format!("`{name}` takes {expected}, not {given}"),
        at,
    ))
}

fn parts(function: &Function, at: Location) -> Result<Parts<'_>> {
    let Function {
        name: _,
        uses_odbc_syntax: _,
        parameters,
        args,
        within_group,
        filter,
        null_treatment,
        over,
    } = function;
    let FunctionArguments::List(FunctionArgumentList {
        duplicate_treatment,
        args,
        clauses,
    }) = args
    else {
        return Err(SqlError::unsupported(quoted(function), at));
    };
    if let Some(clause) = clauses.first() {
        return Err(SqlError::unsupported(
            format!("{} in a call", quoted(clause)),
            at,
        ));
    }
    let clauses = [
        (
            *parameters != FunctionArguments::None,
            "a second list of arguments",
        ),
        (!within_group.is_empty(), "`WITHIN GROUP`"),
    ];
    refuse(&clauses, at)?;
    let distinct = *duplicate_treatment == Some(DuplicateTreatment::Distinct);
    Ok(Parts {
        args,
        distinct,
        filter: filter.as_deref(),
        nulls: *null_treatment,
        over: over.as_ref(),
    })
}

/// The arguments, none of which may be named or `*`.
pub(crate) fn plain_arguments(args: &[FunctionArg], at: Location) -> Result<Vec<&ast::Expr>> {
    let plain = args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(SqlError::unsupported(
            format!("the argument {}", quoted(other)),
            at,
        )),
    });
    plain.collect()
}
