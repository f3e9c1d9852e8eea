//! The aggregates that a query can name, and the accumulators that they come down to.

use super::Accumulator;
use super::count::Count;
use super::double_sum::DoubleSum;
use super::exact_sum::ExactSum;
use super::extreme::{self, End};
use crate::Type;
use crate::expr::{Arithmetic, Expr, TypeError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Count,
    Sum,
    Extreme(End),
}

/// One accumulator and the expressions that feed it.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    kind: Kind,
    pub args: Vec<Expr>,
}

impl AggregateCall {
    /// `count(*)`.
    pub fn row_count() -> Self {
        AggregateCall {
            kind: Kind::Count,
            args: Vec::new(),
        }
    }

    fn of(kind: Kind, arg: Expr) -> Self {
        AggregateCall {
            kind,
            args: vec![arg],
        }
    }

    pub fn name(&self) -> &'static str {
        match self.kind {
            Kind::Count => "count",
            Kind::Sum => "sum",
            Kind::Extreme(End::Least) => "min",
            Kind::Extreme(End::Greatest) => "max",
        }
    }

    /// The type of the finished value.
    pub fn ty(&self) -> Type {
        match self.kind {
            Kind::Count => Type::BIGINT,
            Kind::Sum => match self.args[0].ty().digits() {
                Some((_, scale)) => Type::widest_decimal(scale),
                None => Type::Double,
            },
            Kind::Extreme(_) => self.args[0].ty(),
        }
    }

    /// What to append to the call's name for each column of its state, and that column's type.
    pub fn state_columns(&self) -> Vec<(&'static str, Type)> {
        match (self.kind, self.ty()) {
            (Kind::Sum, Type::Double) => vec![("", Type::Double), (".error", Type::Double)],
            (Kind::Sum, ty) => vec![("", ty), (".overflowed", Type::Boolean)],
            (_, ty) => vec![("", ty)],
        }
    }

    pub(super) fn accumulator(&self) -> Box<dyn Accumulator> {
        match (self.kind, self.ty()) {
            (Kind::Count, _) => Box::<Count>::default(),
            (Kind::Sum, Type::Double) => Box::<DoubleSum>::default(),
            (Kind::Sum, ty) => Box::new(ExactSum::new(ty)),
            (Kind::Extreme(end), ty) => extreme::accumulator(end, ty),
        }
    }
}

/// Adds a call to an aggregation and gives an expression for its finished value.
type Register<'a> = &'a mut dyn FnMut(AggregateCall) -> Expr;

/// An aggregate as a query names it.
pub struct AggregateFunction {
    pub name: &'static str,
    pub arity: usize,
    build: fn(&[Expr], Register) -> Result<Expr, TypeError>,
}

static FUNCTIONS: &[AggregateFunction] = &[
    AggregateFunction {
        name: "count",
        arity: 1,
        build: |args, register| Ok(register(AggregateCall::of(Kind::Count, args[0].clone()))),
    },
    AggregateFunction {
        name: "sum",
        arity: 1,
        build: |args, register| sum("sum", &args[0], register),
    },
    AggregateFunction {
        name: "avg",
        arity: 1,
        build: avg,
    },
    AggregateFunction {
        name: "mean",
        arity: 1,
        build: avg,
    },
    AggregateFunction {
        name: "min",
        arity: 1,
        build: |args, register| extreme(End::Least, &args[0], register),
    },
    AggregateFunction {
        name: "max",
        arity: 1,
        build: |args, register| extreme(End::Greatest, &args[0], register),
    },
];

impl AggregateFunction {
    pub fn all() -> &'static [AggregateFunction] {
        FUNCTIONS
    }

    /// The function of `args`, of which there must be `arity`, in terms of registered calls.
    pub fn call(&self, args: &[Expr], register: Register) -> Result<Expr, TypeError> {
        (self.build)(args, register)
    }
}

fn sum(name: &str, arg: &Expr, register: Register) -> Result<Expr, TypeError> {
    let arg = match arg.ty() {
        Type::Boolean => arg.clone().cast(Type::INT)?,
        _ => arg.clone().numeric(name)?,
    };
    Ok(register(AggregateCall::of(Kind::Sum, arg)))
}

/// A sum and a count, which it shares with the query's own.
fn avg(args: &[Expr], register: Register) -> Result<Expr, TypeError> {
    let total = sum("avg", &args[0], register)?;
    let count = register(AggregateCall::of(Kind::Count, args[0].clone()));
    Expr::arithmetic(Arithmetic::Divide, total, count)
}

fn extreme(end: End, arg: &Expr, register: Register) -> Result<Expr, TypeError> {
    let held = if arg.ty() == Type::Boolean {
        Type::INT
    } else {
        arg.ty()
    };
    register(AggregateCall::of(
        Kind::Extreme(end),
        arg.clone().cast(held)?,
    ))
    .cast(arg.ty())
}
