//! The functions that make JSON of SQL's values, and those values of JSON.

use super::conform::conform;
use super::rows::{Row, json_kernel, needs};
use super::scan::items;
use super::values::{double, exact, write_exact, write_text};
use super::write::{write_double, write_list, write_member};
use crate::Type;
use crate::expr::functions::{ScalarFunction, function};
use crate::expr::lists::structs::field_values;
use crate::expr::{Expr, TypeError};

pub(in crate::expr) static FUNCTIONS: &[ScalarFunction] = &[
    function("to_json", 1..=1, |args| Ok(args[0].clone().into_json())),
    function("json_array", 0..=usize::MAX, |args| {
        let kernel = json_kernel!("json_array", 0, |row, out| {
            let args = 0..row.call.args.len();
            write_list(args, out, |arg, out| write_argument(row, arg, out));
            Some(())
        });
        Ok(Expr::call(kernel, args.to_vec(), Type::Json))
    }),
    function("json_object", 0..=usize::MAX, object),
    // For these two, the structure has been turned into a NULL of the type that it describes.
    function("from_json", 2..=2, |args| {
        Ok(args[0].document("from_json")?.read_json(args[1].ty, true))
    }),
    function("from_json_strict", 2..=2, |args| {
        let document = args[0].document("from_json_strict")?;
        Ok(document.read_json(args[1].ty, false))
    }),
];

impl Expr {
    /// `to_json`, for which text is a string.
    pub fn into_json(self) -> Expr {
        let kernel = json_kernel!("to_json", 1, |row, out| {
            write_argument(row, 0, out);
            Some(())
        });
        Expr::call(kernel, vec![self], Type::Json)
    }

    /// JSON as a value of `ty`. A part that does not convert is NULL if it `is_lenient`, and
    /// otherwise makes the whole fail.
    pub(in crate::expr) fn read_json(self, ty: Type, is_lenient: bool) -> Expr {
        let kernel = match is_lenient {
            true => json_kernel!("from_json", 1, |row, out| read(row, out).or(Some(()))),
            false => json_kernel!("from_json_strict", 1, read),
        };
        Expr::call(kernel, vec![self], ty)
    }
}

fn object(args: &[Expr]) -> Result<Expr, TypeError> {
    if args.len() % 2 == 1 {
        let message = "`json_object` needs a value after each key";
        return Err(TypeError::new(message.into()));
    }
    if let Some(key) = args.iter().step_by(2).find(|key| key.ty != Type::Text) {
        return Err(needs("json_object", "VARCHAR for a key", key));
    }
    let kernel = json_kernel!("json_object", 0, |row, out| {
        out.push('{');
        for key in (0..row.call.args.len()).step_by(2) {
            let name = (!row.is_null(key)).then(|| row.text(key))?;
            write_member(name, out, |out| write_argument(row, key + 1, out));
        }
        out.push('}');
        Some(())
    });
    Ok(Expr::call(kernel, args.to_vec(), Type::Json))
}

fn write_argument(row: Row, arg: usize, out: &mut String) {
    match row.ty(arg).is_nested() && !row.is_null(arg) {
        true => write_in_full(row.text(arg), row.ty(arg), out),
        false => row.write(arg, out),
    }
}

/// With the fields that are NULL.
fn write_in_full(json: &str, ty: Type, out: &mut String) {
    match (ty.item(), ty.fields()) {
        _ if json == "null" => {}
        (Some(item), _) if item.is_nested() => {
            write_list(items(json), out, |json, out| write_in_full(json, item, out))
        }
        (_, Some(fields)) => {
            out.push('{');
            for (field, json) in field_values(json, fields) {
                write_member(&field.name, out, |out| write_in_full(json, field.ty, out));
            }
            out.push('}');
        }
        _ => out.push_str(json),
    }
}

/// `None` if a part did not convert.
fn read(row: Row, out: &mut String) -> Option<()> {
    let (json, mut outcome) = (row.text(0).trim_ascii(), Some(()));
    conform(json, row.call.ty, false, out, |json, ty, out| {
        outcome = outcome.and(convert(json, ty, out));
    });
    outcome
}

fn convert(json: &str, ty: Type, out: &mut String) -> Option<()> {
    match ty {
        Type::Nested(_) => return None,
        Type::Text => write_text(json, out),
        Type::Double => write_double(double(json)?, out),
        _ => write_exact(exact(json, ty)?, ty, out),
    }
    Some(())
}
