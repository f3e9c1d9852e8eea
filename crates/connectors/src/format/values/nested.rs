//! Reads JSON into a column of JSON, lists or structs. Scalars are read as their columns would be.

use arrow_array::builder::StringBuilder;
use fogline_operators::Type;
use fogline_operators::expr::json;

use super::{ColumnBuilder, Notation, Problem};
use crate::format::json::repaired;

pub(super) struct NestedReader {
    ty: Type,
    value: String,
    /// One for each type of scalar so far. They are empty between values.
    scalars: Vec<(Type, ColumnBuilder)>,
}

impl NestedReader {
    pub(super) fn new(ty: Type) -> Self {
        NestedReader {
            ty,
            value: String::new(),
            scalars: Vec::new(),
        }
    }

    pub(super) fn read(
        &mut self,
        text: &[u8],
        notation: Notation,
        into: &mut StringBuilder,
    ) -> Result<(), Problem> {
        let mended;
        let document = match json::parse(str::from_utf8(text).map_err(|_| Problem::NotUtf8)?) {
            Some(document) => document,
            None => {
                mended = repaired(text).and_then(|text| String::from_utf8(text).ok());
                (mended.as_deref().and_then(json::parse)).ok_or(Problem::NotJson)?
            }
        };
        // A Parquet list of that size has lost its last items on the way here.
        if !json::fits(document) {
            return Err(Problem::TooLong);
        }
        let (scalars, mut outcome) = (&mut self.scalars, Ok(()));
        self.value.clear();
        json::conform(document, self.ty, true, &mut self.value, |part, ty, out| {
            if outcome.is_ok() {
                outcome = convert(part, ty, notation, scalars, out).ok_or(Problem::Misfit(ty));
            }
        });
        outcome.map(|()| into.append_option(Some(&self.value).filter(|value| !value.is_empty())))
    }
}

fn convert(
    part: &str,
    ty: Type,
    notation: Notation,
    scalars: &mut Vec<(Type, ColumnBuilder)>,
    out: &mut String,
) -> Option<()> {
    match ty {
        Type::Nested(_) => return None,
        Type::Text => json::write_text(part, out),
        _ => {
            if scalars.iter().all(|(own, _)| *own != ty) {
                scalars.push((ty, ColumnBuilder::new(ty, notation, 1)));
            }
            let (_, scalar) = scalars.iter_mut().find(|(own, _)| *own == ty)?;
            scalar.set_notation(notation);
            let outcome = match json::string(part) {
                Some(text) => scalar.push(text.as_bytes()),
                None => scalar.push_typed(part.as_bytes()),
            };
            scalar.pop_as_json(ty, out);
            outcome.ok()?
        }
    }
    Some(())
}
