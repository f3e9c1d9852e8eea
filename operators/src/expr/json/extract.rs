//! The functions that read a JSON document at a path.

use std::borrow::Cow;

use super::path::Path;
use super::rows::{Row, json_kernel, needs};
use super::scan::{items, members, parse};
use super::values::{write_exact, write_text};
use super::write::{
    write_compact, write_field, write_item, write_list, write_quoted, write_string,
};
use crate::expr::evaluate::Kernel;
use crate::expr::functions::{ScalarFunction, call, function};
use crate::expr::text::by_row;
use crate::expr::{Expr, TypeError};
use crate::{Column, Type};

/// A function from its name, its arity, its type for one value, what it writes if the path leads
/// nowhere, and what it writes of a value.
macro_rules! at_path {
    ($name:literal, $arity:expr, $ty:expr, $missing:literal, $write:expr) => {
        function($name, $arity, |args| {
            let kernel = json_kernel!($name, 2, reader($missing, $write));
            at_path(kernel, &args[0], args.get(1), $ty)
        })
    };
}

pub(in crate::expr) static FUNCTIONS: &[ScalarFunction] = &[
    at_path!("json_extract", 2..=2, Type::Json, "", write_compact),
    at_path!("json_extract_string", 2..=2, Type::Text, "", write_contents),
    at_path!("json_value", 2..=2, Type::Text, "", write_scalar),
    at_path!("json_exists", 2..=2, Type::Boolean, "false", |_, out| out
        .push_str("true")),
    at_path!("json_type", 1..=2, Type::Text, "", |json, out| {
        write_string(type_name(json), out)
    }),
    at_path!("json_array_length", 1..=2, Type::BIGINT, "", write_length),
    at_path!("json_keys", 1..=2, Type::list(Type::Text)?, "", write_keys),
    function("json", 1..=1, |args| {
        call("json_extract", &[args[0].clone(), Expr::text("$")])
    }),
    by_row!("json_valid", 1..=1, 0, verdicts, |row| Some(
        parse(row.text(0)).is_some()
    )),
];

impl Expr {
    /// The JSON that `user` reads. Text that is malformed fails here.
    pub(in crate::expr) fn document(&self, user: &str) -> Result<Expr, TypeError> {
        if self.ty.held() != Type::Text && !self.is_untyped_null() {
            return Err(needs(user, "JSON or VARCHAR", self).help("convert it with `to_json`"));
        }
        self.clone().coerce(Type::Json)
    }

    /// `document.key`.
    pub(in crate::expr) fn json_member(self, key: &str) -> Result<Expr, TypeError> {
        let key = key.replace('\\', "\\\\").replace('"', "\\\"");
        call("json_extract", &[self, Expr::text(&format!("$.\"{key}\""))])
    }

    /// The rows of `json_each`, as a list of structs. Each has a `key`, and its `value` as text,
    /// since a list would not tell JSON's `null` from NULL.
    pub fn json_entries(&self, path: Option<&Expr>) -> Result<Expr, TypeError> {
        let fields = ["key", "value"].map(|name| Column::new(name, Type::Text));
        let ty = Type::list(Type::structure(fields.to_vec())?)?;
        let kernel = json_kernel!("json_each", 2, reader("", write_entries));
        let entries = at_path(kernel, self, path, ty)?;
        if entries.ty != ty {
            let message = "`json_each` takes one path, without a wildcard";
            return Err(TypeError::new(message.into()));
        }
        Ok(entries)
    }
}

/// `ty` is the kernel's for one value. Several paths, or one with a wildcard, give a list of it.
fn at_path(
    kernel: &'static Kernel,
    document: &Expr,
    path: Option<&Expr>,
    ty: Type,
) -> Result<Expr, TypeError> {
    let (document, root) = (document.document(kernel.name)?, Expr::text("$"));
    let path = path.unwrap_or(&root);
    let path = match path.ty {
        _ if path.ty.item().is_some() => {
            let values = path.map_items(|path| at_path(kernel, &document, Some(&path), ty))?;
            return values.only_if(document.null_test().invert()?);
        }
        Type::Integer { .. } => {
            Expr::concatenate(vec![Expr::text("$["), path.clone(), Expr::text("]")])?
        }
        Type::Text => path.clone(),
        _ => return Err(needs(kernel.name, "a path or an index", path)),
    };
    let parsed = path.as_text().map(|text| {
        Path::parse(text).ok_or_else(|| {
            TypeError::new(format!("'{text}' is not a JSON path")).help(
                "write up to 64 steps such as `$.a`, `$.\"a b\"`, `$[0]`, `$[#-1]`, `$[*]` and `$.*`",
            )
        })
    });
    let is_list = parsed.transpose()?.is_some_and(|path| path.has_wildcard());
    let ty = if is_list { Type::list(ty)? } else { ty };
    let mut args = vec![document, path];
    // Only a constant path may have a wildcard, as the type depends on it.
    args.extend(is_list.then(|| Expr::boolean(true)));
    Ok(Expr::call(kernel, args, ty))
}

/// Keeps its path for as long as the rows ask for the same one.
fn reader(
    missing: &'static str,
    write: fn(&str, &mut String),
) -> impl FnMut(Row, &mut String) -> Option<()> {
    let (mut asked, mut parsed) = (String::new(), Path::parse(""));
    move |row, out| {
        if asked != row.text(1) {
            row.text(1).clone_into(&mut asked);
            parsed = Path::parse(&asked);
        }
        let is_list = row.call.args.len() > 2;
        let path = (parsed.as_ref()).filter(|path| path.has_wildcard() == is_list)?;
        if is_list {
            out.push('[');
            path.follow(row.text(0), &mut |json| {
                write_item(out, |out| write(json, out))
            });
            out.push(']');
        } else {
            path.follow(row.text(0), &mut |json| write(json, out));
            out.extend(out.is_empty().then_some(missing));
        }
        Some(())
    }
}

fn write_contents(json: &str, out: &mut String) {
    if json != "null" {
        write_text(json, out);
    }
}

fn write_scalar(json: &str, out: &mut String) {
    if json != "null" && !json.starts_with(['[', '{']) {
        write_quoted(json, out);
    }
}

pub(in crate::expr) fn write_length(json: &str, out: &mut String) {
    write_exact(items(json).count() as i128, Type::BIGINT, out);
}

fn write_keys(json: &str, out: &mut String) {
    write_list(members(json), out, |(key, _), out| write_string(&key, out));
}

fn write_entries(json: &str, out: &mut String) {
    let keyed = members(json).map(|(key, value)| (Some(key), value));
    let numbered = items(json).enumerate();
    let numbered = numbered.map(|(index, value)| (Some(Cow::from(index.to_string())), value));
    let alone = (!json.starts_with(['[', '{'])).then_some((None, json));
    let entries = keyed.chain(numbered).chain(alone);
    write_list(entries, out, |(key, value), out| {
        out.push('{');
        if let Some(key) = key {
            write_field("key", out, |out| write_string(&key, out));
        }
        write_field("value", out, |out| write_quoted(value, out));
        out.push('}');
    });
}

fn type_name(json: &str) -> &'static str {
    match json.as_bytes() {
        [b'{', ..] => "OBJECT",
        [b'[', ..] => "ARRAY",
        [b'"', ..] => "VARCHAR",
        b"true" | b"false" => "BOOLEAN",
        b"null" => "NULL",
        _ if json.parse::<u64>().is_ok() => "UBIGINT",
        _ if json.parse::<i64>().is_ok() => "BIGINT",
        _ => "DOUBLE",
    }
}
