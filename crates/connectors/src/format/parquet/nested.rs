//! Finds a column inside structs, lists and maps, under the name that it would have in JSON.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{ArrowError, DataType, FieldRef, Fields};
use arrow_select::take::take;
use fogline_operators::Column;

use crate::format::layout::{self, Layout};
use crate::format::path::{Path, PathSegment};

/// Where a column's values are stored.
pub struct Place {
    /// The number of its first leaf column.
    pub leaf: usize,
    /// The leaf columns of the keys of the maps on the way.
    pub key_leaves: Vec<usize>,
    pub ty: DataType,
    root: String,
    /// With the names of fields as the file spells them.
    steps: Vec<PathSegment>,
}

impl Place {
    /// A column that is spelt like a path wins over that path.
    pub fn of(column: &Column, layout: &Layout, roots: &Fields) -> Option<Place> {
        let names = trimmed_names(roots);
        let (root, path) = match layout.find(column, &names) {
            Some(root) => (root, Path::default()),
            None => {
                let (key, path) = Path::split(&column.name)?;
                (layout::position(key, &names)?, path)
            }
        };
        let start = Place {
            leaf: count_leaves(&roots[..root]),
            key_leaves: Vec::new(),
            ty: roots[root].data_type().clone(),
            root: roots[root].name().clone(),
            steps: Vec::new(),
        };
        path.0.into_iter().try_fold(start, Place::descend)
    }

    fn descend(mut self, mut step: PathSegment) -> Option<Place> {
        let inner = match (&self.ty, &mut step) {
            (DataType::Struct(fields), PathSegment::Key(key)) => {
                let index = layout::position(key, &trimmed_names(fields))?;
                self.leaf += count_leaves(&fields[..index]);
                key.clone_from(fields[index].name());
                &fields[index]
            }
            (DataType::List(item), PathSegment::Index(_)) => item,
            (DataType::Map(entry, _), PathSegment::Key(_)) => {
                let [keys, values] = children(entry.data_type()) else {
                    return None;
                };
                if *keys.data_type() != DataType::Utf8 {
                    return None;
                }
                self.key_leaves.push(self.leaf);
                self.leaf += 1;
                values
            }
            _ => return None,
        };
        self.ty = inner.data_type().clone();
        self.steps.push(step);
        Some(self)
    }

    /// The numbers of all its leaf columns.
    pub fn leaves(&self) -> Range<usize> {
        self.leaf..self.leaf + count_leaves(children(&self.ty)).max(1)
    }

    /// One for each row of `batch`: NULL where anything on the way is NULL or absent.
    pub fn values(&self, batch: &RecordBatch) -> Result<ArrayRef, ArrowError> {
        let root = batch.column(batch.schema_ref().index_of(&self.root)?);
        self.steps.iter().try_fold(root.clone(), follow)
    }
}

fn follow(outer: ArrayRef, step: &PathSegment) -> Result<ArrayRef, ArrowError> {
    let pick = |inner: &ArrayRef, find: &dyn Fn(usize) -> Option<usize>| {
        let index = |row| Some(outer.is_valid(row).then(|| find(row))?? as u32);
        take(
            inner,
            &(0..outer.len()).map(index).collect::<UInt32Array>(),
            None,
        )
    };
    let span = |offsets: &[i32], row: usize| -> Range<usize> {
        offsets[row] as usize..offsets[row + 1] as usize
    };
    match (step, outer.data_type()) {
        (PathSegment::Index(index), _) => {
            let lists = outer.as_list::<i32>();
            pick(lists.values(), &|row| {
                span(lists.offsets(), row).nth(*index)
            })
        }
        (PathSegment::Key(key), DataType::Map(..)) => {
            let maps = outer.as_map();
            let keys = maps.keys().as_string::<i32>();
            pick(maps.values(), &|row| {
                let mut entries = span(maps.offsets(), row);
                let names: Vec<_> = entries.clone().map(|entry| keys.value(entry)).collect();
                entries.nth(layout::position(key, &names)?)
            })
        }
        (PathSegment::Key(name), _) => match outer.as_struct().column_by_name(name) {
            Some(field) if outer.null_count() == 0 => Ok(field.clone()),
            Some(field) => pick(field, &Some),
            None => Err(ArrowError::SchemaError(format!("`{name}` was not read"))),
        },
    }
}

/// The columns of a file, with each struct replaced by the paths of its fields.
pub fn names(fields: &Fields) -> Vec<String> {
    let paths = |(field, name): (&FieldRef, String)| match field.data_type() {
        DataType::Struct(inner) => {
            let inner = names(inner).into_iter();
            inner.map(|inner| format!("{name}.{inner}")).collect()
        }
        _ => vec![name],
    };
    let named = fields.iter().zip(trimmed_names(fields));
    named.flat_map(paths).collect()
}

/// What to add to the name of a column of the type `ty`, to reach one value inside it.
pub(crate) fn example_path(ty: &DataType) -> Option<String> {
    let (step, inner) = match (ty, children(ty).first()?) {
        (DataType::Struct(_), field) => (format!(".{}", field.name()), field),
        (DataType::Map(..), entry) => (".KEY".into(), children(entry.data_type()).last()?),
        (_, item) => ("[0]".into(), item),
    };
    Some(step + &example_path(inner.data_type()).unwrap_or_default())
}

/// Whether every value inside one of the type `ty` can be read.
pub fn is_readable(ty: &DataType) -> bool {
    match (ty, children(ty)) {
        (_, []) => super::convert::is_supported(ty),
        (DataType::Map(..), [entry])
            if children(entry.data_type())
                .first()
                .is_none_or(|key| key.data_type().is_nested()) =>
        {
            false
        }
        (_, inner) => inner.iter().all(|field| is_readable(field.data_type())),
    }
}

fn trimmed_names(fields: &Fields) -> Vec<String> {
    let names = fields.iter().map(|field| field.name().trim().to_owned());
    names.collect()
}

fn children(ty: &DataType) -> &[FieldRef] {
    match ty {
        DataType::Struct(fields) => fields,
        DataType::List(inner) | DataType::Map(inner, _) => std::slice::from_ref(inner),
        _ => &[],
    }
}

pub(super) fn count_leaves(fields: &[FieldRef]) -> usize {
    let leaves = |field: &FieldRef| match field.data_type() {
        ty if ty.is_nested() => count_leaves(children(ty)),
        _ => 1,
    };
    fields.iter().map(leaves).sum()
}
