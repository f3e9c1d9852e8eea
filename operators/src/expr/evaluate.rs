//! Runs an expression on a batch and counts the rows on which it fails.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;

use super::display::Notation;
use super::{Expr, Kind, literal};
use crate::arrays::valid;
use crate::{Batch, OperatorError, Type};

pub(super) type Evaluated = Result<ArrayRef, OperatorError>;

/// The code behind a function or an operator sign.
#[derive(Debug)]
pub(super) struct Kernel {
    pub name: &'static str,
    pub notation: Notation,
    pub body: Body,
}

impl Kernel {
    /// A function with a [`Body::Strict`].
    pub(super) const fn strict(
        name: &'static str,
        body: fn(&Call, &[ArrayRef]) -> ArrayRef,
    ) -> Kernel {
        Kernel {
            name,
            notation: Notation::Function,
            body: Body::Strict(body),
        }
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Kernel) -> bool {
        (self.name, self.notation) == (other.name, other.notation)
    }
}

#[derive(Debug)]
pub(super) enum Body {
    /// Gives NULL if an argument is NULL. Any other NULL that it gives is a failure.
    Strict(fn(&Call, &[ArrayRef]) -> ArrayRef),
    /// Evaluates its own arguments, for the rows in the mask.
    Lazy(fn(&Call, &mut Evaluator, &BooleanBuffer) -> Evaluated),
}

/// What a kernel is asked to compute.
pub(super) struct Call<'a> {
    pub args: &'a [Expr],
    pub ty: Type,
}

pub(super) struct Evaluator<'a> {
    batch: &'a Batch,
    failures: &'a mut u64,
}

impl Evaluator<'_> {
    /// Computes every row, but counts failures only in `wanted`: a guard such as
    /// `CASE WHEN n <> 0` must keep the rows that it guards out of the count.
    pub(super) fn run(&mut self, expr: &Expr, wanted: &BooleanBuffer) -> Evaluated {
        let (kernel, args) = match &expr.kind {
            Kind::Column(index) => return Ok(self.batch.columns()[*index].clone()),
            Kind::Literal { value, .. } => {
                return literal::repeat(value, expr.ty, self.batch.rows());
            }
            Kind::Call(kernel, args) => (kernel, args),
        };
        let call = Call { args, ty: expr.ty };
        match kernel.body {
            Body::Lazy(body) => body(&call, self, wanted),
            Body::Strict(body) => {
                let mut arrays = Vec::with_capacity(args.len());
                for arg in call.args {
                    arrays.push(self.run(arg, wanted)?);
                }
                let result = body(&call, &arrays);
                if result.null_count() > 0 {
                    let missing = wanted & &!&valid(&result);
                    let failed = arrays
                        .iter()
                        .fold(missing, |rows, array| &rows & &valid(array));
                    *self.failures += failed.count_set_bits() as u64;
                }
                Ok(result)
            }
        }
    }
}

impl Expr {
    /// Its value for each row of `batch`, which must have the columns that it was built for.
    pub fn evaluate(&self, batch: &Batch, failures: &mut u64) -> Result<ArrayRef, OperatorError> {
        Evaluator { batch, failures }.run(self, &BooleanBuffer::new_set(batch.rows()))
    }
}

pub(crate) fn evaluate_all(
    exprs: &[Expr],
    batch: &Batch,
    failures: &mut u64,
) -> Result<Vec<ArrayRef>, OperatorError> {
    exprs
        .iter()
        .map(|expr| expr.evaluate(batch, failures))
        .collect()
}
