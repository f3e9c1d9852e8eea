//! Finds the function that a call names, and binds the scalar ones.

use std::ops::RangeInclusive;

use fogline_operators::aggregate::AggregateFunction;
use fogline_operators::expr::{Expr, ScalarFunction};
use fogline_operators::over::OverFunction;
use sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, NullTreatment, OrderByExpr, WindowType,
};
use sqlparser::tokenizer::Location;

use super::{Binder, foreign};
use crate::error::{At, quoted, refuse};
use crate::names::simple;
use crate::{Result, SqlError};
use fogline_base::spelling::nearest;

/// The parts of a call that are acted on.
pub(super) struct Parts<'a> {
    pub args: &'a [FunctionArg],
    pub distinct: bool,
    pub order: &'a [OrderByExpr],
    pub filter: Option<&'a ast::Expr>,
    pub nulls: Option<NullTreatment>,
    pub over: Option<&'a WindowType>,
}

impl Binder<'_> {
    pub(super) fn function(&mut self, function: &Function, at: Location) -> Result<Expr> {
        let name = simple(&function.name)?.value.to_ascii_lowercase();
        if let Some(own) = self.scope.functions.get(&name).cloned() {
            let args = plain_arguments(user_arguments(function, false, at)?, at)?;
            check_arity(&name, &(own.arity()..=own.arity()), args.len(), at)?;
            return own.call(self.bind_all(args)?).at(at);
        }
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
                no_aggregate && parts.over.is_none() && parts.nulls.is_some(),
                &format!("`IGNORE NULLS` or `RESPECT NULLS` in this `{name}`"),
            ),
            (
                no_aggregate && !parts.order.is_empty(),
                &format!("`ORDER BY` in `{name}`"),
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
            (None, None) => self.row_call(&name, parts.args, at),
        }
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
            "first_value" => "; for a group, write `first(x)`",
            "last_value" => "; for a group, write `last(x)`",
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
        "{}docs/functions.md lists the functions",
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

/// The arguments in a call of a user's function, which takes none of an aggregate's clauses.
pub(crate) fn user_arguments(
    function: &Function,
    takes_over: bool,
    at: Location,
) -> Result<&[FunctionArg]> {
    let parts = parts(function, at)?;
    let clauses = [
        (parts.distinct, "`DISTINCT`"),
        (!parts.order.is_empty(), "`ORDER BY`"),
        (parts.filter.is_some(), "`FILTER`"),
        (parts.nulls.is_some(), "`IGNORE NULLS` or `RESPECT NULLS`"),
        (parts.over.is_some() && !takes_over, "`OVER`"),
    ];
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => Err(SqlError::unsupported(
            format!("{clause} in a call of `{}`", function.name),
            at,
        )),
        None => Ok(parts.args),
    }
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
    let (mut order, mut nulls) = (&[][..], *null_treatment);
    for clause in clauses {
        match clause {
            FunctionArgumentClause::OrderBy(keys) => order = keys,
            FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
            _ => {
                return Err(SqlError::unsupported(
                    format!("{} in a call", quoted(clause)),
                    at,
                ));
            }
        }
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
        nulls,
        order,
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
