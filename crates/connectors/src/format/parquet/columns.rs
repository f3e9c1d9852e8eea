//! The columns of a Parquet file, with the types that would read them.

use std::fs::File;

use arrow_schema::{DataType, Fields};
use fogline_operators::Type;

use super::convert::Annotation;
use super::footer::Footer;
use super::{guarded, nested};
use crate::InputError;

pub struct StoredColumns {
    pub readable: Fields,
    /// The names of the others.
    pub unreadable: Vec<String>,
    /// One for each leaf of the readable columns.
    annotations: Vec<Annotation>,
}

impl StoredColumns {
    /// Only the values can tell whether a column of bytes `is_text`.
    pub fn read(
        file: &File,
        name: &str,
        is_text: &dyn Fn(&str) -> bool,
    ) -> Result<Self, InputError> {
        let footer = guarded(name, || Footer::read(file))?;
        let mut leaves = footer.annotations.into_iter();
        let (mut readable, mut unreadable, mut annotations) = (Vec::new(), Vec::new(), Vec::new());
        for root in footer.metadata.schema().fields() {
            let count = nested::count_leaves(std::slice::from_ref(root));
            let own = Vec::from_iter(leaves.by_ref().take(count));
            let is_bytes = matches!(
                root.data_type(),
                DataType::Binary | DataType::FixedSizeBinary(_)
            );
            if nested::is_readable(root.data_type()) && (!is_bytes || is_text(root.name())) {
                readable.push(root.clone());
                annotations.extend(own);
            } else {
                unreadable.push(root.name().clone());
            }
        }
        Ok(StoredColumns {
            readable: readable.into(),
            unreadable,
            annotations,
        })
    }

    /// To be called with each leaf in turn. It gives `None` for one that is always NULL.
    pub fn leaf_types(&self) -> impl FnMut(&DataType) -> Option<Type> {
        let mut annotations = self.annotations.iter();
        move |stored| {
            let annotation = annotations.next().unwrap_or(&Annotation::None);
            Some(match *annotation.meaning(stored) {
                _ if matches!(annotation, Annotation::Int96) => Type::Timestamp,
                DataType::Null => return None,
                DataType::Boolean => Type::Boolean,
                DataType::UInt64 => Type::widest_decimal(0),
                DataType::Decimal128(precision, scale @ 0..) => Type::Decimal {
                    precision,
                    scale: scale.unsigned_abs(),
                },
                DataType::Date32 | DataType::Date64 => Type::Date,
                DataType::Timestamp(..) => Type::Timestamp,
                ref ty if ty.is_integer() => Type::BIGINT,
                ref ty if ty.is_numeric() => Type::Double,
                _ => Type::Text,
            })
        }
    }
}
