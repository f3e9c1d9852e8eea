//! Respells any JSON as a list or a struct of a given type.

use super::scan::{items, members};
use super::write::{write_compact, write_field, write_list};
use crate::{Column, Type, nested};

/// Writes `json` as a value of `ty`. Keys that `ty` lacks are dropped. `convert` is given each
/// scalar, and each part that has the wrong shape, with the type that it should have.
pub fn conform(
    json: &str,
    ty: Type,
    ignores_case: bool,
    out: &mut String,
    convert: impl FnMut(&str, Type, &mut String),
) {
    let mut walk = Walk {
        ignores_case,
        convert,
        found: Vec::new(),
    };
    walk.write(json, ty, out);
}

struct Walk<'a, F> {
    ignores_case: bool,
    convert: F,
    /// A stack of the values in each open object, each with its place among the fields.
    found: Vec<(usize, &'a str)>,
}

impl<'a, F: FnMut(&str, Type, &mut String)> Walk<'a, F> {
    fn write(&mut self, json: &'a str, ty: Type, out: &mut String) {
        match (ty.item(), ty.fields()) {
            _ if json == "null" => {}
            _ if ty == Type::Json => write_compact(json, out),
            (Some(item), _) if json.starts_with('[') => {
                write_list(items(json), out, |json, out| self.write(json, item, out))
            }
            (_, Some(fields)) if json.starts_with('{') => self.write_struct(json, fields, out),
            _ => (self.convert)(json, ty, out),
        }
    }

    fn write_struct(&mut self, json: &'a str, fields: &[Column], out: &mut String) {
        let start = self.found.len();
        for (key, value) in members(json) {
            let Some(index) = nested::position(fields, &key) else {
                continue;
            };
            let is_exact = fields[index].name == key;
            if is_exact || self.ignores_case {
                // The exact spelling sorts first.
                self.found.push((2 * index + usize::from(!is_exact), value));
            }
        }
        self.found[start..].sort_by_key(|&(rank, _)| rank);
        out.push('{');
        let mut last = None;
        for at in start..self.found.len() {
            let (rank, value) = self.found[at];
            if last.replace(rank / 2) != Some(rank / 2) {
                let Column { name, ty } = &fields[rank / 2];
                write_field(name, out, |out| self.write(value, *ty, out));
            }
        }
        out.push('}');
        self.found.truncate(start);
    }
}
