//! A whole struct, list or map as JSON text, for a column that is declared as one or as `JSON`.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType};
use fogline_operators::Zone;
use fogline_operators::expr::json;

use super::convert::{self, Annotation};
use crate::format::values::Cells;

/// Appends one value, or nothing for NULL.
type Writer<'a> = Box<dyn Fn(usize, &mut String) + 'a>;

/// `annotations` are those of its leaf columns.
pub fn to_json(
    array: &ArrayRef,
    annotations: &[Annotation],
    zone: Zone,
) -> Result<ArrayRef, ArrowError> {
    let write = writer(array, &mut annotations.iter(), zone);
    let (mut texts, mut text) = (StringBuilder::new(), String::new());
    for row in 0..array.len() {
        text.clear();
        write(row, &mut text);
        let bytes = texts.values_slice().len() + text.len();
        i32::try_from(bytes).map_err(|_| ArrowError::OffsetOverflowError(bytes))?;
        texts.append_option(array.is_valid(row).then_some(&text));
    }
    Ok(Arc::new(texts.finish()))
}

fn writer<'a>(
    array: &'a ArrayRef,
    annotations: &mut std::slice::Iter<Annotation>,
    zone: Zone,
) -> Writer<'a> {
    let span = |offsets: &[i32], row: usize| offsets[row] as usize..offsets[row + 1] as usize;
    let write: Writer = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let item = writer(lists.values(), annotations, zone);
            Box::new(move |row, out| json::write_list(span(lists.offsets(), row), out, &item))
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter();
            let columns = Vec::from_iter(columns.map(|own| writer(own, annotations, zone)));
            Box::new(move |row, out| {
                out.push('{');
                for (field, value) in fields.iter().zip(&columns) {
                    json::write_member(field.name(), out, |out| value(row, out));
                }
                out.push('}');
            })
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let keys = cells(maps.keys(), annotations, zone);
            let value = writer(maps.values(), annotations, zone);
            Box::new(move |row, out| {
                out.push('{');
                for entry in span(maps.offsets(), row) {
                    let key = String::from_utf8_lossy(keys.get(entry).unwrap_or_default());
                    json::write_member(&key, out, |out| value(entry, out));
                }
                out.push('}');
            })
        }
        ty => {
            let is_literal = ty.is_numeric() || *ty == DataType::Boolean;
            let cells = cells(array, annotations, zone);
            Box::new(
                move |row, out| match cells.get(row).map(String::from_utf8_lossy) {
                    Some(text) if is_literal && json::parse(&text).is_some() => out.push_str(&text),
                    Some(text) => json::write_string(&text, out),
                    None => {}
                },
            )
        }
    };
    Box::new(move |row, out| {
        if array.is_valid(row) {
            write(row, out);
        }
    })
}

fn cells(leaf: &ArrayRef, annotations: &mut std::slice::Iter<Annotation>, zone: Zone) -> Cells {
    let annotation = annotations.next().unwrap_or(&Annotation::None);
    annotation.cells(leaf.data_type(), &convert::widen(leaf, annotation, zone))
}
