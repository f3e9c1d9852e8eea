//! Calls of scalar and aggregate functions.

use std::ops::RangeInclusive;

use fogline_operators::aggregate::{AggregateCall, AggregateFunction};
use fogline_operators::expr::{Expr, ScalarFunction};
use sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments,
};
use sqlparser::tokenizer::Location;

use super::Binder;
use crate::sql::error::{At, quoted, refuse};
use crate::sql::names::simple;
use crate::sql::parse::WINDOW_SPELLING;
use crate::sql::{Result, SqlError, limits};

/// Functions with which other systems make windows in `GROUP BY`.
const FOREIGN_WINDOWS: [&str; 6] = [
    "tumble",
    "tumble_start",
    "tumble_end",
    "tumblingwindow",
    "time_bucket",
    "window",
];

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &Function, at: Location) -> Result<Expr> {
        let name = simple(&function.name)?.value.to_ascii_lowercase();
        let args = arguments(function, at)?;
        let Some(aggregate) = AggregateFunction::all()
            .iter()
            .find(|known| known.name == name)
        else {
            return self.scalar(&name, &plain_arguments(args, at)?, at);
        };
        if name == "count" && matches!(args, [] | [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)])
        {
            return Ok(self.register(AggregateCall::row_count()));
        }
        check_arity(&name, &(aggregate.arity..=aggregate.arity), args.len(), at)?;
        let place = format!("`{name}`");
        let args = plain_arguments(args, at)?
            .into_iter()
            .map(|arg| self.per_row(arg, &place));
        let args: Vec<_> = args.collect::<Result<_>>()?;
        let value = aggregate
            .call(&args, &mut |call| self.register(call))
            .at(at)?;
        limits::check(
            self.calls.len(),
            limits::MAX_COLUMNS,
            "aggregates in one query",
            at,
        )?;
        Ok(value)
    }

    pub(super) fn scalar(&mut self, name: &str, args: &[&ast::Expr], at: Location) -> Result<Expr> {
        let function = ScalarFunction::all()
            .iter()
            .find(|known| known.name == name)
            .ok_or_else(|| unknown(name, at))?;
        check_arity(name, &function.arity, args.len(), at)?;
        function.call(&self.bind_all(args.iter().copied())?).at(at)
    }
}

fn unknown(name: &str, at: Location) -> SqlError {
    let error = SqlError::unsupported(format!("the function `{name}`"), at);
    if FOREIGN_WINDOWS.contains(&name) {
        return error.help(WINDOW_SPELLING);
    }
    let scalars = ScalarFunction::all().iter().map(|function| function.name);
    let aggregates = AggregateFunction::all()
        .iter()
        .map(|function| function.name);
    error.suggest(name, "functions", aggregates.chain(scalars))
}

fn check_arity(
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

fn arguments(function: &Function, at: Location) -> Result<&[FunctionArg]> {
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
        (filter.is_some(), "`FILTER`"),
        (
            null_treatment.is_some(),
            "`IGNORE NULLS` or `RESPECT NULLS`",
        ),
        (over.is_some(), "`OVER`"),
        (
            *duplicate_treatment == Some(DuplicateTreatment::Distinct),
            "`DISTINCT` in a call",
        ),
    ];
    refuse(&clauses, at)?;
    Ok(args)
}

/// The arguments, none of which may be named or `*`.
pub(in crate::sql) fn plain_arguments(
    args: &[FunctionArg],
    at: Location,
) -> Result<Vec<&ast::Expr>> {
    let plain = args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(SqlError::unsupported(
            format!("the argument {}", quoted(other)),
            at,
        )),
    });
    plain.collect()
}
