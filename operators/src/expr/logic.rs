//! `AND`, `OR`, `NOT` and `IS NULL`, in SQL's three-valued logic.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;

use super::display::Notation;
use super::evaluate::{Body, Call, Evaluated, Evaluator, Kernel};
use super::{Expr, TypeError};
use crate::Type;
use crate::arrays::{booleans, nulls_unless, rows_that_are, valid};

/// A running `AND` or `OR` of Boolean arrays.
pub(super) struct Junction {
    /// The value of which one occurrence settles a row.
    decisive: bool,
    settled: BooleanBuffer,
    without_nulls: BooleanBuffer,
}

impl Junction {
    pub(super) fn all(rows: usize) -> Self {
        Junction {
            decisive: false,
            settled: BooleanBuffer::new_unset(rows),
            without_nulls: BooleanBuffer::new_set(rows),
        }
    }

    pub(super) fn any(rows: usize) -> Self {
        Junction {
            decisive: true,
            ..Junction::all(rows)
        }
    }

    pub(super) fn add(&mut self, term: &ArrayRef) {
        self.settled = &self.settled | &rows_that_are(self.decisive, term);
        self.without_nulls = &self.without_nulls & &valid(term);
    }

    pub(super) fn finish(self) -> ArrayRef {
        let nulls = nulls_unless(&self.settled | &self.without_nulls);
        booleans(
            if self.decisive {
                self.settled
            } else {
                !&self.settled
            },
            nulls,
        )
    }

    fn run(mut self, call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
        for term in call.args {
            self.add(&evaluator.run(term, &(wanted & &!&self.settled))?);
        }
        Ok(self.finish())
    }
}

static AND: Kernel = Kernel {
    name: "AND",
    notation: Notation::Infix,
    body: Body::Lazy(|call, evaluator, wanted| {
        Junction::all(wanted.len()).run(call, evaluator, wanted)
    }),
};

static OR: Kernel = Kernel {
    name: "OR",
    notation: Notation::Infix,
    body: Body::Lazy(|call, evaluator, wanted| {
        Junction::any(wanted.len()).run(call, evaluator, wanted)
    }),
};

static NOT: Kernel = Kernel {
    name: "NOT ",
    notation: Notation::Prefix,
    body: Body::Strict(|_, arrays| {
        booleans(!arrays[0].as_boolean().values(), arrays[0].nulls().cloned())
    }),
};

static IS_NULL: Kernel = Kernel {
    name: "IS NULL",
    notation: Notation::Postfix,
    body: Body::Lazy(|call, evaluator, wanted| {
        Ok(booleans(
            !&valid(&evaluator.run(&call.args[0], wanted)?),
            None,
        ))
    }),
};

fn logical(kernel: &'static Kernel, terms: Vec<Expr>) -> Result<Expr, TypeError> {
    let terms = terms
        .into_iter()
        .map(Expr::condition)
        .collect::<Result<_, _>>()?;
    Ok(Expr::call(kernel, terms, Type::Boolean))
}

impl Expr {
    pub fn and(terms: Vec<Expr>) -> Result<Expr, TypeError> {
        logical(&AND, terms)
    }

    pub fn or(terms: Vec<Expr>) -> Result<Expr, TypeError> {
        logical(&OR, terms)
    }

    /// `NOT`.
    pub fn invert(self) -> Result<Expr, TypeError> {
        logical(&NOT, vec![self])
    }

    /// `IS NULL`.
    pub fn null_test(self) -> Expr {
        Expr::call(&IS_NULL, vec![self], Type::Boolean)
    }
}
