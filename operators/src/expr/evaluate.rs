//! Runs an expression on a batch and counts the rows on which it fails.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::BooleanBuffer;
use arrow_select::concat::concat;

use super::display::Notation;
use super::wasm::Effort;
use super::{Expr, Kind, WasmFunction, literal};
use crate::arrays::{check_piece, text_bytes, valid};
use crate::{Batch, OperatorError, Type};

pub(super) type Evaluated = Result<ArrayRef, OperatorError>;

/// How many results of users' functions an evaluator keeps, in case the same call comes again.
const REMEMBERED_CALLS: usize = 16;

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

    /// A function with a [`Body::Text`].
    pub(super) const fn text(
        name: &'static str,
        body: fn(&Call, &[ArrayRef]) -> Evaluated,
    ) -> Kernel {
        Kernel {
            name,
            notation: Notation::Function,
            body: Body::Text(body),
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
    /// As `Strict`, but it builds text, which may be too much for one piece.
    Text(fn(&Call, &[ArrayRef]) -> Evaluated),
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
    pub failures: u64,
    /// In the arrays that it has made and that are still needed.
    text_bytes: usize,
    effort: Effort,
    /// Calls of users' functions, each with the rows that it has computed, and its result.
    remembered: Vec<(Expr, BooleanBuffer, ArrayRef)>,
}

impl<'a> Evaluator<'a> {
    /// `is_piece` if the operator can take fewer rows at a time.
    fn new(batch: &'a Batch, is_piece: bool) -> Self {
        Evaluator {
            batch,
            failures: 0,
            text_bytes: 0,
            effort: Effort::new(is_piece),
            remembered: Vec::new(),
        }
    }

    fn run_on_all(&mut self, expr: &Expr) -> Evaluated {
        self.run(expr, &BooleanBuffer::new_set(self.batch.rows()))
    }

    /// Only the rows in `wanted` need be right, and only they count failures: a guard such as
    /// `CASE WHEN n <> 0` must keep the rows that it guards out of the count.
    pub(super) fn run(&mut self, expr: &Expr, wanted: &BooleanBuffer) -> Evaluated {
        let (before, rows) = (self.text_bytes, self.batch.rows());
        let result = match &expr.kind {
            Kind::Column(index) => return Ok(self.batch.columns()[*index].clone()),
            Kind::Literal { value, .. } => literal::repeat(value, expr.ty, rows),
            Kind::Call(kernel, args) => {
                let call = Call { args, ty: expr.ty };
                match kernel.body {
                    Body::Lazy(body) => body(&call, self, wanted),
                    Body::Text(body) => self.strictly(&call, wanted, &body),
                    Body::Strict(body) => {
                        self.strictly(&call, wanted, &|call, arrays| Ok(body(call, arrays)))
                    }
                }
            }
            Kind::Wasm(function, args) => self.call_wasm(expr, function, args, wanted),
        }?;
        self.text_bytes = before + text_bytes(&result);
        check_piece(self.text_bytes, rows).map(|()| result)
    }

    fn strictly(
        &mut self,
        call: &Call,
        wanted: &BooleanBuffer,
        body: &dyn Fn(&Call, &[ArrayRef]) -> Evaluated,
    ) -> Evaluated {
        let arrays = self.arguments(call.args, wanted)?;
        let result = body(call, &arrays)?;
        self.count_failures(&result, &arrays, wanted);
        Ok(result)
    }

    /// Aliases, macros and aggregates such as `avg` repeat a call that was written once.
    fn call_wasm(
        &mut self,
        call: &Expr,
        function: &WasmFunction,
        args: &[Expr],
        wanted: &BooleanBuffer,
    ) -> Evaluated {
        let arrays = self.arguments(args, wanted)?;
        let mut remembered = self.remembered.iter();
        let known = remembered.find(|(own, rows, _)| own == call && &(rows & wanted) == wanted);
        let result = match known {
            Some((.., result)) => result.clone(),
            None => {
                let result = function.evaluate(&arrays, wanted, &mut self.effort)?;
                self.remembered.truncate(REMEMBERED_CALLS - 1);
                (self.remembered).insert(0, (call.clone(), wanted.clone(), result.clone()));
                result
            }
        };
        self.count_failures(&result, &arrays, wanted);
        Ok(result)
    }

    fn arguments(
        &mut self,
        args: &[Expr],
        wanted: &BooleanBuffer,
    ) -> Result<Vec<ArrayRef>, OperatorError> {
        // A loop, since an iterator's frames would take much of the stack in a deep expression.
        let mut arrays = Vec::with_capacity(args.len());
        for arg in args {
            arrays.push(self.run(arg, wanted)?);
        }
        Ok(arrays)
    }

    /// The NULLs of `result` that no argument accounts for.
    fn count_failures(&mut self, result: &ArrayRef, arrays: &[ArrayRef], wanted: &BooleanBuffer) {
        if result.null_count() > 0 {
            let missing = wanted & &!&valid(result);
            let failed = arrays
                .iter()
                .fold(missing, |rows, array| &rows & &valid(array));
            self.failures += failed.count_set_bits() as u64;
        }
    }
}

impl Expr {
    /// Its value for each row of `batch`, which must have the columns that it was built for.
    /// Only the result has to fit one array, and not the text on the way to it.
    pub fn evaluate(&self, batch: &Batch, failures: &mut u64) -> Result<ArrayRef, OperatorError> {
        let mut evaluator = Evaluator::new(batch, false);
        match evaluator.run_on_all(self) {
            Err(OperatorError::BatchTooLarge) => {
                let [earlier, later] = batch.halves();
                let earlier = self.evaluate(&earlier, failures)?;
                Ok(concat(&[&earlier, &self.evaluate(&later, failures)?])?)
            }
            result => {
                *failures += evaluator.failures;
                result
            }
        }
    }
}

/// As [`evaluate_all`], for an operator that can take fewer rows instead: it gives
/// [`OperatorError::BatchTooLarge`], and counts nothing, rather than make much text or spend
/// long in a user's function.
pub(crate) fn evaluate_piece<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    batch: &Batch,
    failures: &mut u64,
) -> Result<Vec<ArrayRef>, OperatorError> {
    let mut evaluator = Evaluator::new(batch, true);
    let arrays = exprs.into_iter().map(|expr| evaluator.run_on_all(expr));
    let arrays = arrays.collect::<Result<_, _>>()?;
    *failures += evaluator.failures;
    Ok(arrays)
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
