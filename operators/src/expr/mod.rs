//! Typed expressions, evaluated a column at a time.
//!
//! Each constructor checks its operands and inserts the casts that they need, so an [`Expr`] that
//! exists can be evaluated. Where it fails on a row it gives NULL and counts a failure.

mod arithmetic;
mod bits;
mod calendar;
mod cast;
mod coerce;
mod compare;
mod conditional;
pub mod decimal;
mod display;
mod elapsed;
mod epoch;
mod evaluate;
mod functions;
pub mod json;
mod like;
mod lists;
mod literal;
mod logic;
mod maths;
mod pad;
mod pattern;
mod rounding;
mod strftime;
mod strptime;
mod terms;
mod text;
mod time;
mod wasm;

use std::sync::Arc;

use arrow_array::ArrayRef;

pub use arithmetic::Arithmetic;
pub use bits::Bitwise;
pub use calendar::bucket::Bucket;
pub use cast::{parse_boolean, to_text};
pub use coerce::common_type;
pub use compare::Comparison;
pub(crate) use compare::SqlOrd;
pub(crate) use evaluate::{evaluate_all, evaluate_piece};
pub use functions::ScalarFunction;
pub use time::WindowBound;
pub use wasm::WasmFunction;

use crate::{Batch, Type};
use evaluate::Kernel;

/// Cloning shares the operands.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    ty: Type,
    size: usize,
    depth: usize,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    Column(usize),
    Literal {
        /// One row.
        value: ArrayRef,
        /// Written with no type, so it takes that of its surroundings if it can.
        untyped: bool,
    },
    Call(&'static Kernel, Arc<[Expr]>),
    Wasm(Arc<WasmFunction>, Arc<[Expr]>),
}

/// Why an expression cannot be built from its operands.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TypeError {
    pub message: String,
    pub help: Option<String>,
}

impl TypeError {
    pub(crate) fn new(message: String) -> Self {
        TypeError {
            message,
            help: None,
        }
    }

    pub(crate) fn help(self, help: &str) -> Self {
        TypeError {
            help: Some(help.to_owned()),
            ..self
        }
    }
}

impl Expr {
    pub fn column(index: usize, ty: Type) -> Expr {
        Expr::leaf(Kind::Column(index), ty)
    }

    fn leaf(kind: Kind, ty: Type) -> Expr {
        Expr {
            ty,
            size: 1,
            depth: 1,
            kind,
        }
    }

    fn branch(args: Vec<Expr>, ty: Type, kind: impl FnOnce(Arc<[Expr]>) -> Kind) -> Expr {
        Expr {
            ty,
            size: args
                .iter()
                .fold(1, |size, arg| size.saturating_add(arg.size)),
            depth: 1 + args.iter().map(Expr::depth).max().unwrap_or(0),
            kind: kind(args.into()),
        }
    }

    /// A call, or its value if that is the same for every row.
    fn call(kernel: &'static Kernel, args: Vec<Expr>, ty: Type) -> Expr {
        let constant = args.iter().all(|arg| arg.value().is_some());
        let call = Expr::branch(args, ty, |args| Kind::Call(kernel, args));
        let mut failures = 0;
        // A constant that fails stays a call, so that each row counts its failure.
        match constant.then(|| call.evaluate(&Batch::new(Vec::new(), 1), &mut failures)) {
            Some(Ok(value)) if failures == 0 => Expr::literal(value, ty),
            _ => call,
        }
    }

    pub fn ty(&self) -> Type {
        self.ty
    }

    /// The number of nodes, counting a shared operand each time that it is used.
    pub fn size(&self) -> usize {
        self.size
    }

    /// How deep evaluation recurses. Whoever builds expressions from input must bound it.
    pub fn depth(&self) -> usize {
        self.depth
    }

    pub fn as_column(&self) -> Option<usize> {
        match self.kind {
            Kind::Column(index) => Some(index),
            _ => None,
        }
    }

    /// The function's or operator's name, and its operands. A user's function is named by its module.
    pub fn as_call(&self) -> Option<(&str, &[Expr])> {
        match &self.kind {
            Kind::Call(kernel, args) => Some((kernel.name.trim_end(), args)),
            Kind::Wasm(function, args) => Some((function.id(), args)),
            _ => None,
        }
    }

    pub fn is_constant(&self) -> bool {
        self.columns().is_empty()
    }

    /// The columns that it reads, from left to right, with repeats.
    pub fn columns(&self) -> Vec<usize> {
        let (mut columns, mut pending) = (Vec::new(), vec![self]);
        while let Some(expr) = pending.pop() {
            match &expr.kind {
                Kind::Column(index) => columns.push(*index),
                Kind::Literal { .. } => {}
                Kind::Call(_, args) | Kind::Wasm(_, args) => pending.extend(args.iter().rev()),
            }
        }
        columns
    }

    /// Replaces each outermost part for which `replace` has an expression of the same type.
    pub fn rewrite(&self, replace: &mut impl FnMut(&Expr) -> Option<Expr>) -> Expr {
        replace(self).unwrap_or_else(|| match &self.kind {
            Kind::Call(kernel, args) => {
                let args = args.iter().map(|arg| arg.rewrite(replace)).collect();
                Expr::call(kernel, args, self.ty)
            }
            Kind::Wasm(function, args) => {
                function.applied_to(args.iter().map(|arg| arg.rewrite(replace)).collect())
            }
            _ => self.clone(),
        })
    }
}
