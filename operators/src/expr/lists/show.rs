//! Lists and structs as text, as DuckDB's `CAST` spells them: `[{'n': a, 'v': 1.0}]`.

use super::structs::field_values;
use crate::Type;
use crate::expr::Expr;
use crate::expr::cast::{write_decimal, write_double};
use crate::expr::json::rows::json_kernel;
use crate::expr::json::values::{double, exact};
use crate::expr::json::{fits, items, quote_from, string};

impl Expr {
    pub(in crate::expr) fn nested_to_text(self) -> Expr {
        let kernel = json_kernel!("to_text", 1, |row, out| {
            show(row.text(0), row.ty(0), out)?;
            quote_from(0, out);
            Some(())
        });
        Expr::call(kernel, vec![self], Type::Text)
    }
}

fn show(json: &str, ty: Type, out: &mut String) -> Option<()> {
    match (ty, ty.item(), ty.fields()) {
        _ if json == "null" => out.push_str("NULL"),
        (_, Some(item), _) => {
            out.push('[');
            for (index, json) in items(json).enumerate() {
                out.extend((index > 0).then_some(", "));
                show(json, item, out)?;
            }
            out.push(']');
        }
        (_, _, Some(fields)) => {
            out.push('{');
            for (index, (field, json)) in field_values(json, fields).enumerate() {
                out.extend((index > 0).then_some(", "));
                show_quoted(&field.name, out);
                out.push_str(": ");
                match field.ty == Type::Json && json != "null" {
                    true => show_text(json, out),
                    false => show(json, field.ty, out)?,
                }
            }
            out.push('}');
        }
        (Type::Double, ..) => write_double(out, double(json)?).ok()?,
        (Type::Decimal { precision, scale }, ..) => {
            write_decimal(out, exact(json, ty)?, precision, scale).ok()?
        }
        (Type::Text | Type::Date | Type::Timestamp, ..) => show_text(&string(json)?, out),
        _ => out.push_str(json),
    }
    fits(out).then_some(())
}

fn show_text(text: &str, out: &mut String) {
    let is_plain = !text.is_empty()
        && text.trim_ascii() == text
        && !text.eq_ignore_ascii_case("null")
        && !text.contains(|c| "\"'(),:=[]{}\\".contains(c));
    match is_plain {
        true => out.push_str(text),
        false => show_quoted(text, out),
    }
}

fn show_quoted(text: &str, out: &mut String) {
    out.push('\'');
    for c in text.chars() {
        out.extend(matches!(c, '\'' | '\\').then_some('\\'));
        out.push(c);
    }
    out.push('\'');
}
