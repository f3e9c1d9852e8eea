//! `CASE`, `coalesce`, `nullif`, `least`, `greatest` and `try`.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_select::zip::zip;

use super::coerce::{coerce_all, common_type};
use super::compare::compare;
use super::display::Notation;
use super::evaluate::{Body, Call, Evaluated, Evaluator, Kernel, evaluate_piece};
use super::{Comparison, Expr, TypeError};
use crate::arrays::{Native, booleans, nulls_unless, rows_that_are, valid};
use crate::{Batch, Type};

/// Its arguments are each branch's condition and result, then the `ELSE` result.
static CASE: Kernel = Kernel {
    name: "CASE",
    notation: Notation::Case,
    body: Body::Lazy(run_case),
};
static COALESCE: Kernel = Kernel {
    name: "coalesce",
    notation: Notation::Function,
    body: Body::Lazy(run_coalesce),
};
pub(super) static LEAST: Kernel = Kernel {
    name: "least",
    notation: Notation::Function,
    body: Body::Lazy(|call, evaluator, wanted| {
        run_extreme(call, evaluator, wanted, Ordering::is_lt)
    }),
};
pub(super) static GREATEST: Kernel = Kernel {
    name: "greatest",
    notation: Notation::Function,
    body: Body::Lazy(|call, evaluator, wanted| {
        run_extreme(call, evaluator, wanted, Ordering::is_gt)
    }),
};
pub(super) static TRY: Kernel = Kernel {
    name: "try",
    notation: Notation::Function,
    body: Body::Lazy(run_try),
};

impl Expr {
    /// The result of the first branch whose condition is true.
    pub fn case(branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Result<Expr, TypeError> {
        let ty = common_type(
            branches
                .iter()
                .map(|(_, result)| result)
                .chain([&otherwise]),
        )?;
        let mut args = Vec::new();
        for (condition, result) in branches {
            args.extend([condition.condition()?, result.coerce(ty)?]);
        }
        args.push(otherwise.coerce(ty)?);
        Ok(Expr::call(&CASE, args, ty))
    }

    /// NULL where `condition` is not true.
    pub(crate) fn only_if(self, condition: Expr) -> Result<Expr, TypeError> {
        Expr::case(vec![(condition, self)], Expr::null())
    }
}

pub(super) fn coalesce(args: &[Expr]) -> Result<Expr, TypeError> {
    choice(&COALESCE, args)
}

/// A call of `kernel`, which gives one of `args`.
pub(super) fn choice(kernel: &'static Kernel, args: &[Expr]) -> Result<Expr, TypeError> {
    let ty = common_type(args)?;
    Ok(Expr::call(kernel, coerce_all(args.to_vec(), ty)?, ty))
}

pub(super) fn nullif(args: &[Expr]) -> Result<Expr, TypeError> {
    let equal = Expr::compare(Comparison::Equal, args[0].clone(), args[1].clone())?;
    Expr::case(vec![(equal, Expr::null())], args[0].clone())
}

/// The rows of `these` that are `taken`, and otherwise those of `others`. Arrow's kernel takes ten
/// times as long on numbers, since it goes by runs of rows.
fn choose(ty: Type, taken: BooleanBuffer, these: &ArrayRef, others: &ArrayRef) -> Evaluated {
    fn natives<T: Native>(taken: &BooleanBuffer, these: &ArrayRef, others: &ArrayRef) -> Vec<T> {
        let mut chosen = T::values(these).to_vec();
        if others.null_count() < others.len() {
            let others = T::values(others);
            (!taken)
                .set_indices()
                .for_each(|row| chosen[row] = others[row]);
        }
        chosen
    }
    if these.null_count() == these.len() && (&taken & &valid(others)).count_set_bits() == 0 {
        return Ok(others.clone());
    }
    let bits =
        |these: &BooleanBuffer, others: &BooleanBuffer| &(&taken & these) | &(&!&taken & others);
    let nulls = || nulls_unless(bits(&valid(these), &valid(others)));
    Ok(match ty.held() {
        Type::Boolean => booleans(
            bits(these.as_boolean().values(), others.as_boolean().values()),
            nulls(),
        ),
        Type::Double => f64::array(ty, natives(&taken, these, others), nulls()),
        Type::Decimal { .. } => i128::array(ty, natives(&taken, these, others), nulls()),
        Type::Text | Type::Bytes => zip(&BooleanArray::new(taken, None), these, others)?,
        _ => i64::array(ty, natives(&taken, these, others), nulls()),
    })
}

fn run_case(call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
    let mut result = new_null_array(&call.ty.arrow(), wanted.len());
    let mut open = wanted.clone();
    for branch in call.args.chunks(2) {
        let taken = match branch {
            [condition, _] => &open & &rows_that_are(true, &evaluator.run(condition, &open)?),
            _ => open.clone(),
        };
        if taken.count_set_bits() > 0 {
            let values = evaluator.run(&branch[branch.len() - 1], &taken)?;
            open = &open ^ &taken;
            result = choose(call.ty, taken, &values, &result)?;
        }
    }
    Ok(result)
}

fn run_coalesce(call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
    let mut result = evaluator.run(&call.args[0], wanted)?;
    for arg in &call.args[1..] {
        let open = wanted & &!&valid(&result);
        if open.count_set_bits() == 0 {
            break;
        }
        let values = evaluator.run(arg, &open)?;
        result = choose(call.ty, open, &values, &result)?;
    }
    Ok(result)
}

/// Evaluates its argument apart, on the same columns, so that its failures are not counted.
fn run_try(call: &Call, evaluator: &mut Evaluator, wanted: &BooleanBuffer) -> Evaluated {
    let width = call.args[0]
        .columns()
        .into_iter()
        .max()
        .map_or(0, |last| last + 1);
    let columns = (0..width).map(|index| evaluator.run(&Expr::column(index, call.ty), wanted));
    let batch = Batch::new(columns.collect::<Result<_, _>>()?, wanted.len());
    Ok(evaluate_piece(call.args, &batch, &mut 0)?.remove(0))
}

/// NULLs are skipped, as in DuckDB.
fn run_extreme(
    call: &Call,
    evaluator: &mut Evaluator,
    wanted: &BooleanBuffer,
    beats: impl Fn(Ordering) -> bool,
) -> Evaluated {
    let mut best = evaluator.run(&call.args[0], wanted)?;
    for arg in &call.args[1..] {
        let values = evaluator.run(arg, wanted)?;
        let wins = &rows_that_are(true, &compare(call, &values, &best, &beats)) | &!&valid(&best);
        best = choose(call.ty, wins, &values, &best)?;
    }
    Ok(best)
}
