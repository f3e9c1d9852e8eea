//! Making structs, and reading their fields.

use crate::expr::json::rows::{json_kernel, needs};
use crate::expr::json::{member, members, write_field};
use crate::expr::{Expr, TypeError};
use crate::{Column, Type};

impl Expr {
    /// `{name: value, ...}`.
    pub fn structure(fields: Vec<(String, Expr)>) -> Result<Expr, TypeError> {
        let column = |(name, value): &(String, Expr)| Column::new(name, value.ty);
        let ty = Type::structure(fields.iter().map(column).collect())?;
        let kernel = json_kernel!("struct_pack", 0, |row, out| {
            out.push('{');
            for (arg, field) in row.call.ty.fields()?.iter().enumerate() {
                write_field(&field.name, out, |out| row.write(arg, out));
            }
            out.push('}');
            Some(())
        });
        let values = fields.into_iter().map(|(_, value)| value);
        Ok(Expr::call(kernel, values.collect(), ty))
    }

    /// `value.name`, of a struct or of JSON.
    pub fn field(self, name: &str) -> Result<Expr, TypeError> {
        if self.ty == Type::Json {
            return self.json_member(name);
        }
        let Some(field) = self.ty.field(name) else {
            let error = TypeError::new(format!("{} has no field `{name}`", self.ty));
            return Err(match self.ty {
                Type::Text => error.help("if it holds JSON, write `->>'key'`"),
                ty if ty.item().is_some() => error.help("take an item with `[1]`, or `unnest` it"),
                _ => error,
            });
        };
        let kernel = json_kernel!("struct_extract", 2, |row, out| {
            out.extend(member(row.text(0), row.text(1)));
            Some(())
        });
        let args = vec![self, Expr::text(&field.name)];
        Ok(Expr::call(kernel, args, field.ty))
    }
}

pub(super) fn extract(value: Expr, name: &Expr) -> Result<Expr, TypeError> {
    let constant = name.as_text();
    value.field(constant.ok_or_else(|| needs("struct_extract", "a constant name", name))?)
}

/// Each of `fields` with its value in the struct `json`, which is `null` if it is left out.
pub(in crate::expr) fn field_values<'a>(
    json: &'a str,
    fields: &'a [Column],
) -> impl Iterator<Item = (&'a Column, &'a str)> {
    let mut present = members(json).peekable();
    fields.iter().map(move |field| {
        let own = present.next_if(|(name, _)| *name == field.name);
        (field, own.map_or("null", |(_, value)| value))
    })
}
