//! Runs the functions on JSON, lists and structs. Each writes its value for a row as JSON, whatever
//! its type, so the same code serves for a value alone and for an item of a list.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::StringBuilder;
use arrow_buffer::BooleanBuffer;

use super::values::{self, write_value};
use super::write::fits;
use crate::arrays::valid;
use crate::expr::evaluate::{Call, Evaluated, Evaluator};
use crate::expr::text::append;
use crate::expr::{Expr, TypeError};
use crate::value::{NullableValues, Values};
use crate::{OperatorError, Type};

/// One row of a call's arguments.
#[derive(Clone, Copy)]
pub(in crate::expr) struct Row<'a> {
    pub call: &'a Call<'a>,
    cells: &'a [NullableValues<'a>],
    row: usize,
}

impl<'a> Row<'a> {
    pub fn ty(self, arg: usize) -> Type {
        self.call.args[arg].ty
    }

    pub fn is_null(self, arg: usize) -> bool {
        self.cells[arg].is_null(self.row)
    }

    pub fn text(self, arg: usize) -> &'a str {
        match self.cells[arg].values {
            Values::Texts(texts) => texts.value(self.row),
            _ => unreachable!("the argument was checked to be text"),
        }
    }

    pub fn integer(self, arg: usize) -> i64 {
        match self.cells[arg].values {
            Values::Integers(integers) => integers[self.row],
            _ => unreachable!("the argument was checked to be an integer"),
        }
    }

    /// As a list would hold it.
    pub fn write(self, arg: usize, out: &mut String) {
        write_value(&self.cells[arg], self.ty(arg), self.row, out);
    }
}

/// Collects a call's value for each row.
pub(in crate::expr) struct Results {
    /// That of the current row.
    pub json: String,
    built: StringBuilder,
    ty: Type,
    rows: usize,
}

impl Results {
    pub fn new(ty: Type, rows: usize) -> Self {
        Results {
            json: String::new(),
            built: StringBuilder::new(),
            ty,
            rows,
        }
    }

    pub fn end_row(&mut self, has_failed: bool, failures: &mut u64) -> Result<(), OperatorError> {
        let has_failed = has_failed || !fits(&self.json);
        *failures += u64::from(has_failed);
        let is_null = self.json.is_empty() || (self.json == "null" && self.ty != Type::Json);
        let value = (!has_failed && !is_null).then_some(&*self.json);
        append(&mut self.built, value, self.rows)?;
        self.json.clear();
        Ok(())
    }

    pub fn finish(mut self) -> ArrayRef {
        let texts = self.built.finish();
        match self.ty.holds_json() {
            true => Arc::new(texts),
            false => values::array(texts.iter(), self.ty),
        }
    }
}

/// A row is NULL if one of its first `required` arguments is, or if `write` writes nothing. If that
/// gives `None`, the row has failed.
pub(in crate::expr) fn run(
    call: &Call,
    evaluator: &mut Evaluator,
    wanted: &BooleanBuffer,
    required: usize,
    mut write: impl FnMut(Row, &mut String) -> Option<()>,
) -> Evaluated {
    let mut arrays = Vec::new();
    for arg in call.args {
        arrays.push(evaluator.run(arg, wanted)?);
    }
    let (arrays, mut results) = (&arrays[..], Results::new(call.ty, wanted.len()));
    let due = (arrays[..required].iter()).fold(wanted.clone(), |due, array| &due & &valid(array));
    let cells = &NullableValues::all(arrays)[..];
    for (row, is_due) in due.iter().enumerate() {
        let has_failed = is_due && write(Row { call, cells, row }, &mut results.json).is_none();
        results.end_row(has_failed, &mut evaluator.failures)?;
    }
    Ok(results.finish())
}

/// A kernel from its name and the last two arguments of [`run`].
macro_rules! json_kernel {
    ($name:literal, $required:literal, $write:expr) => {{
        use $crate::expr::evaluate::{Body, Kernel};
        static KERNEL: Kernel = Kernel {
            name: $name,
            notation: $crate::expr::display::Notation::Function,
            body: Body::Lazy(|call, evaluator, wanted| {
                $crate::expr::json::rows::run(call, evaluator, wanted, $required, $write)
            }),
        };
        &KERNEL
    }};
}
pub(in crate::expr) use json_kernel;

pub(in crate::expr) fn needs(user: &str, what: &str, given: &Expr) -> TypeError {
    TypeError::new(format!("`{user}` needs {what}, but this is {}", given.ty))
}
