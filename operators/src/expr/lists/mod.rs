//! Lists: making, cutting and searching them. Positions count from 1.

mod lambda;
mod reduce;
mod show;
pub(super) mod structs;

use super::coerce::{coerce_all, common_type};
use super::functions::{ScalarFunction, call, function};
use super::json::extract::write_length;
use super::json::rows::{Row, json_kernel, needs};
use super::json::{fits, items, quote_from, string, write_exact, write_list, write_string};
use super::text::of_texts;
use super::{Expr, TypeError};
use crate::Type;

pub(super) static FUNCTIONS: &[ScalarFunction] = &[
    function("list_value", 0..=usize::MAX, list_value),
    function("array_length", 1..=1, |args| {
        args[0].item_type("array_length")?;
        let kernel = json_kernel!("array_length", 1, |row, out| {
            write_length(row.text(0), out);
            Some(())
        });
        Ok(Expr::call(kernel, args.to_vec(), Type::BIGINT))
    }),
    function("list_extract", 2..=2, |args| {
        args[0].clone().subscript(args[1].clone())
    }),
    function("list_slice", 3..=3, |args| {
        (args[0].clone()).slice(Some(args[1].clone()), Some(args[2].clone()))
    }),
    function("list_contains", 2..=2, |args| {
        let kernel = json_kernel!("list_contains", 2, |row, out| {
            write_exact(position(row, out).is_some().into(), Type::Boolean, out);
            Some(())
        });
        let args = searched("list_contains", args)?;
        Ok(Expr::call(kernel, args, Type::Boolean))
    }),
    function("list_position", 2..=2, |args| {
        let kernel = json_kernel!("list_position", 1, |row, out| {
            if let Some(index) = position(row, out) {
                write_exact(index as i128 + 1, Type::INT, out);
            }
            Some(())
        });
        let args = searched("list_position", args)?;
        Ok(Expr::call(kernel, args, Type::INT))
    }),
    function("list_concat", 1..=usize::MAX, |args| {
        flatten("list_concat", list_value(args)?)
    }),
    function("flatten", 1..=1, |args| flatten("flatten", args[0].clone())),
    function("string_split", 2..=2, |args| {
        let kernel = json_kernel!("string_split", 1, split);
        of_texts(kernel, args, 2, Type::list(Type::Text)?)
    }),
    function("array_to_string", 2..=2, |args| {
        args[0].item_type("array_to_string")?;
        let texts = args[0].clone().cast(Type::list(Type::Text)?)?;
        let args = vec![texts, args[1].clone().cast(Type::Text)?];
        let kernel = json_kernel!("array_to_string", 2, join);
        Ok(Expr::call(kernel, args, Type::Text))
    }),
    function("list_transform", 2..=2, lambda::transform),
    function("list_filter", 2..=2, lambda::filter),
    function("list_count", 1..=1, reduce::count),
    function("list_sum", 1..=1, reduce::sum),
    function("list_avg", 1..=1, reduce::mean),
    function("list_min", 1..=1, reduce::least),
    function("list_max", 1..=1, reduce::greatest),
    function("struct_extract", 2..=2, |args| {
        structs::extract(args[0].clone(), &args[1])
    }),
];

/// What a function on text is called for a list.
pub(super) fn overload(name: &str) -> Option<&'static str> {
    match name {
        "len" | "length" => Some("array_length"),
        "contains" => Some("list_contains"),
        "concat" => Some("list_concat"),
        _ => None,
    }
}

impl Expr {
    /// That of the list that `user` needs.
    pub fn item_type(&self, user: &str) -> Result<Type, TypeError> {
        self.ty.item().ok_or_else(|| {
            let error = needs(user, "a list", self);
            match self.ty {
                Type::Json | Type::Text => {
                    error.help("for the items of a JSON array, write `array->'$[*]'`")
                }
                _ => error,
            }
        })
    }

    /// `value[index]`, of a list, a struct, JSON or text.
    pub fn subscript(self, index: Expr) -> Result<Expr, TypeError> {
        match (self.ty, self.ty.item()) {
            (Type::Json, _) => call("json_extract", &[self, index]),
            (_, Some(item)) => {
                let kernel = json_kernel!("list_extract", 2, |row, out| {
                    let index = usize::try_from(offset(row, 1)).ok();
                    let item = index.and_then(|index| items(row.text(0)).nth(index));
                    out.extend(item.filter(|&item| item != "null"));
                    Some(())
                });
                Ok(Expr::call(kernel, vec![self, whole(index)?], item))
            }
            (Type::Nested(_), None) => structs::extract(self, &index),
            _ => self.text_slice(Some(index.clone()), Some(index)),
        }
    }

    /// `value[from:to]`, of a list or text. Both ends are included.
    pub fn slice(self, from: Option<Expr>, to: Option<Expr>) -> Result<Expr, TypeError> {
        let ty = self.ty;
        if ty.item().is_none() {
            return self.text_slice(from, to);
        }
        let kernel = json_kernel!("list_slice", 3, |row, out| {
            let [start, end] = [offset(row, 1), offset(row, 2).saturating_add(1)]
                .map(|index| usize::try_from(index.max(0)).unwrap_or(usize::MAX));
            write_list(items(row.text(0)).take(end).skip(start), out, copy);
            Some(())
        });
        let or = |end: Option<Expr>, usual: i64| {
            end.map_or_else(|| Ok(Expr::native(usual, Type::BIGINT)), whole)
        };
        Ok(Expr::call(
            kernel,
            vec![self, or(from, 1)?, or(to, -1)?],
            ty,
        ))
    }

    /// The expression itself, unless it is a list or a struct, whose text has another order.
    pub fn sortable(self) -> Result<Expr, TypeError> {
        if self.ty.is_nested() {
            let message = format!("the order of {} is not supported", self.ty);
            return Err(TypeError::new(message).help("go by one of its items or fields"));
        }
        Ok(self)
    }
}

/// `||`, which unlike `list_concat` is NULL if a list is.
pub(super) fn concatenate(lists: Vec<Expr>) -> Result<Expr, TypeError> {
    let lacks_one = Expr::or(lists.iter().cloned().map(Expr::null_test).collect())?;
    flatten("||", list_value(&lists)?)?.only_if(lacks_one.invert()?)
}

fn list_value(args: &[Expr]) -> Result<Expr, TypeError> {
    if args.is_empty() {
        return Expr::empty_list();
    }
    let kernel = json_kernel!("list_value", 0, |row, out| {
        write_list(0..row.call.args.len(), out, |arg, out| row.write(arg, out));
        Some(())
    });
    let item = common_type(args)?;
    let args = coerce_all(args.to_vec(), item)?;
    Ok(Expr::call(kernel, args, Type::list(item)?))
}

fn flatten(user: &str, lists: Expr) -> Result<Expr, TypeError> {
    let inner = lists.item_type(user)?;
    Expr::column(0, inner).item_type(user)?;
    let kernel = json_kernel!("flatten", 1, |row, out| {
        write_list(items(row.text(0)).flat_map(items), out, copy);
        Some(())
    });
    Ok(Expr::call(kernel, vec![lists], inner))
}

fn copy(json: &str, out: &mut String) {
    out.push_str(json);
}

fn whole(index: Expr) -> Result<Expr, TypeError> {
    match index.ty {
        Type::Integer { .. } => Ok(index),
        ty => Err(TypeError::new(format!(
            "a position in a list must be an integer, but this is {ty}"
        ))),
    }
}

/// The position in `arg`, counted from 0. A negative one counts from the end of the list.
fn offset(row: Row, arg: usize) -> i64 {
    match row.integer(arg) {
        back @ ..0 => items(row.text(0)).count() as i64 + back,
        position => position - 1,
    }
}

/// A list and a value, in one type.
fn searched(user: &str, args: &[Expr]) -> Result<Vec<Expr>, TypeError> {
    let ty = common_type([&Expr::column(0, args[0].item_type(user)?), &args[1]])?;
    let list = args[0].clone().cast(Type::list(ty)?)?;
    Ok(vec![list, args[1].clone().coerce(ty)?])
}

/// Leaves `scratch` empty.
fn position(row: Row, scratch: &mut String) -> Option<usize> {
    row.write(1, scratch);
    let wanted = if scratch.is_empty() {
        "null"
    } else {
        &**scratch
    };
    let found = items(row.text(0)).position(|item| item == wanted);
    scratch.clear();
    found
}

fn split(row: Row, out: &mut String) -> Option<()> {
    let text = row.text(0);
    match (!row.is_null(1)).then(|| row.text(1)) {
        None => write_list([text], out, write_string),
        Some("") => write_list(text.matches(|_: char| true), out, write_string),
        Some(separator) => write_list(text.split(separator), out, write_string),
    }
    Some(())
}

/// A list of nothing but NULLs gives NULL.
fn join(row: Row, out: &mut String) -> Option<()> {
    let mut separator = None;
    for text in items(row.text(0)).filter_map(string) {
        out.extend(separator.replace(row.text(1)));
        out.push_str(&text);
        fits(out).then_some(())?;
    }
    if separator.is_some() || row.text(0) == "[]" {
        quote_from(0, out);
    }
    Some(())
}
