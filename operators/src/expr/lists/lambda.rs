//! `list_transform` and `list_filter`, whose lambda is evaluated on a batch with a row for each item.
//!
//! A lambda is an operand like any other, so the planner sees and renumbers the columns that it
//! reads. It and its parameters are calls that name its level, which is above that of every lambda
//! inside it.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, new_empty_array};
use arrow_buffer::BooleanBuffer;
use arrow_select::nullif::nullif;

use crate::expr::display::Notation;
use crate::expr::evaluate::{Body, Call, Evaluated, Evaluator, Kernel};
use crate::expr::json::rows::Results;
use crate::expr::json::values::write_value;
use crate::expr::json::{Cursor, Piece, write_item};
use crate::expr::{Expr, TypeError};
use crate::value::NullableValues;
use crate::{Batch, OperatorError, Type};

/// It has no value by itself. Its error is what keeps it from being folded into a constant.
const fn placeholder(name: &'static str) -> Kernel {
    Kernel {
        name,
        notation: Notation::Function,
        body: Body::Lazy(|_, _, _| Err(OperatorError::WrongState)),
    }
}

/// Its arguments are its level and its body.
static LAMBDA: Kernel = placeholder("lambda");
/// The argument of each is its lambda's level.
static PARAMETERS: [Kernel; 2] = [placeholder("item"), placeholder("item_position")];

static TRANSFORM: Kernel = Kernel {
    body: Body::Lazy(|call, evaluator, wanted| {
        run(call, evaluator, wanted, |_, values, row, out| {
            write_item(out, |out| {
                write_value(&NullableValues::of(values), call.args[1].ty, row, out)
            })
        })
    }),
    ..placeholder("list_transform")
};

static FILTER: Kernel = Kernel {
    body: Body::Lazy(|call, evaluator, wanted| {
        run(call, evaluator, wanted, |item, verdicts, row, out| {
            if verdicts.is_valid(row) && verdicts.as_boolean().value(row) {
                write_item(out, |out| out.extend(item));
            }
        })
    }),
    ..placeholder("list_filter")
};

/// No constant of a query has this type, so a level is never mistaken for a key of `GROUP BY`.
const LEVEL: Type = Type::Integer { bits: 31 };

impl Expr {
    /// A function of a list's item and of its position, which `body` reads as the columns `item`
    /// and `item + 1`.
    pub fn lambda(item: usize, body: &Expr) -> Expr {
        let level = [Expr::native(highest_level(body) + 1, LEVEL)];
        let body = body.rewrite(&mut |part| {
            let kernel = PARAMETERS.get(part.as_column()?.checked_sub(item)?)?;
            Some(Expr::call(kernel, level.to_vec(), part.ty))
        });
        let ty = body.ty;
        Expr::call(&LAMBDA, [&level[..], &[body]].concat(), ty)
    }

    /// Whether it can be evaluated apart from the expression around it.
    pub fn stands_alone(&self) -> bool {
        as_lambda(self).is_none() && highest_free_level(self) == 0
    }

    /// The list of what `map` makes of each item of this one.
    pub(in crate::expr) fn map_items(
        &self,
        map: impl FnOnce(Expr) -> Result<Expr, TypeError>,
    ) -> Result<Expr, TypeError> {
        // No real column is this far on, and `map` can nest calls only for ever shallower types.
        let item = usize::MAX - PARAMETERS.len() * self.ty.depth();
        let body = map(Expr::column(item, self.item_type(TRANSFORM.name)?))?;
        transform(&[self.clone(), Expr::lambda(item, &body)])
    }
}

pub(super) fn transform(args: &[Expr]) -> Result<Expr, TypeError> {
    let (_, body) = operands(TRANSFORM.name, args)?;
    Ok(Expr::call(&TRANSFORM, args.to_vec(), Type::list(body.ty)?))
}

pub(super) fn filter(args: &[Expr]) -> Result<Expr, TypeError> {
    let (level, body) = operands(FILTER.name, args)?;
    let test = vec![level.clone(), body.clone().condition()?];
    let test = Expr::call(&LAMBDA, test, Type::Boolean);
    Ok(Expr::call(&FILTER, vec![args[0].clone(), test], args[0].ty))
}

fn operands<'a>(user: &str, args: &'a [Expr]) -> Result<(&'a Expr, &'a Expr), TypeError> {
    args[0].item_type(user)?;
    as_lambda(&args[1]).ok_or_else(|| {
        TypeError::new(format!("`{user}` needs a lambda"))
            .help(&format!("write `{user}(list, lambda x: ...)`"))
    })
}

/// Its level and its body.
fn as_lambda(expr: &Expr) -> Option<(&Expr, &Expr)> {
    match expr.as_call()? {
        (name, [level, body]) if name == LAMBDA.name => Some((level, body)),
        _ => None,
    }
}

/// Which of the two it is, and its lambda's level.
fn as_parameter(expr: &Expr) -> Option<(usize, &Expr)> {
    let (name, args) = expr.as_call()?;
    let which = PARAMETERS.iter().position(|own| own.name == name)?;
    Some((which, args.first()?))
}

fn number(level: &Expr) -> i64 {
    level.as_integer().unwrap_or(0)
}

fn highest_in_operands(expr: &Expr, level: fn(&Expr) -> i64) -> i64 {
    let operands = expr.as_call().map_or(&[][..], |(_, args)| args);
    operands.iter().map(level).max().unwrap_or(0)
}

fn highest_level(expr: &Expr) -> i64 {
    match as_lambda(expr) {
        Some((level, _)) => number(level),
        None => highest_in_operands(expr, highest_level),
    }
}

/// Of the parameters whose lambda is outside `expr`, or 0.
fn highest_free_level(expr: &Expr) -> i64 {
    if let Some((_, level)) = as_parameter(expr) {
        return number(level);
    }
    let free = highest_in_operands(expr, highest_free_level);
    match as_lambda(expr) {
        Some((level, _)) if free <= number(level) => 0,
        _ => free,
    }
}

/// The body of `lambda` on a batch of what it takes from the row, then the item and its position.
/// With it come the expressions for the former. Text is reduced first where it can be, since
/// it would be copied for each item.
fn on_items(lambda: &Expr) -> Option<(Expr, Vec<Expr>)> {
    let (level, body) = as_lambda(lambda)?;
    let mut captured = Vec::new();
    let is_captured = |part: &Expr| match part.as_call() {
        Some((_, args)) => {
            args.iter().any(|arg| arg.ty.held() == Type::Text) && part.stands_alone()
        }
        None => part.as_column().is_some(),
    };
    // The parameters come first until the number of the others is known.
    let body = body.rewrite(&mut |part| match as_parameter(part) {
        Some((which, own)) => (own == level).then(|| Expr::column(which, part.ty)),
        None => is_captured(part).then(|| {
            captured.push(part.clone());
            Expr::column(PARAMETERS.len() + captured.len() - 1, part.ty)
        }),
    });
    let width = PARAMETERS.len() + captured.len();
    let body = body.renumber(|column| (column + captured.len()) % width);
    Some((body, captured))
}

/// `write` is given each item, and the lambda's value for it as a row of an array.
fn run(
    call: &Call,
    evaluator: &mut Evaluator,
    wanted: &BooleanBuffer,
    write: impl Fn(Option<&str>, &ArrayRef, usize, &mut String),
) -> Evaluated {
    let lists = evaluator.run(&call.args[0], wanted)?;
    let lists = [nullif(&lists, &BooleanArray::new(!wanted, None))?];
    let (body, captured) = on_items(&call.args[1]).expect("the operand is a lambda");
    let captured = captured.iter().map(|part| evaluator.run(part, wanted));
    let captured = Batch::new(captured.collect::<Result<_, _>>()?, wanted.len());

    let (mut cursor, mut piece, mut next) = (Cursor::default(), Piece::default(), 0);
    let mut values = new_empty_array(&body.ty.arrow());
    let mut results = Results::new(call.ty, wanted.len());
    for row in 0..wanted.len() {
        if lists[0].is_valid(row) {
            results.json.push('[');
            loop {
                if next == piece.rows.len() && cursor.row() < wanted.len() {
                    (piece, next) = (cursor.next_piece(&lists, &captured, false), 0);
                    let items = piece.beside(&captured, call.args[0].ty.item())?;
                    values = body.evaluate(&items, &mut evaluator.failures)?;
                }
                if piece.rows.get(next) != Some(&row) {
                    break;
                }
                write(piece.items[0][next], &values, next, &mut results.json);
                next += 1;
            }
            results.json.push(']');
        }
        results.end_row(false, &mut evaluator.failures)?;
    }
    Ok(results.finish())
}
