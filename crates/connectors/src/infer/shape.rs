//! The nesting of a column's values, and the columns that it makes.

use std::collections::HashMap;

use arrow_schema::DataType;
use fogline_operators::expr::json;
use fogline_operators::{Column, Type};

use super::names;
use super::scalar::{Context, Scalars, Written};

/// The most that a table can have, less those that are added to it.
pub const MAX_COLUMNS: usize = 990;
/// An inner object with more keys is a map from data to data, and stays JSON.
const MAX_FIELDS: usize = 100;
/// What lies deeper stays JSON.
const MAX_DEPTH: usize = 6;

#[derive(Default)]
pub struct Shape {
    scalars: Option<Scalars>,
    fields: Option<Fields>,
    items: Option<Box<Shape>>,
    /// Whether only JSON can hold it.
    is_opaque: bool,
}

/// The keys of objects, in the order in which they first appear.
#[derive(Default)]
pub struct Fields {
    pub all: Vec<Field>,
    /// By name in lower case.
    places: HashMap<String, usize>,
    /// Where the next key is likely to be.
    next: usize,
    /// How many objects have been begun.
    objects: u64,
    pub is_overfull: bool,
}

pub struct Field {
    pub name: String,
    pub shape: Shape,
    /// How many objects have had it, and the number of the last.
    count: u64,
    last_object: u64,
    /// Whether one object has had its name twice, in any letter case.
    pub is_repeated: bool,
}

impl Fields {
    /// To be called before the keys of each object, or of each file with a header.
    pub fn begin(&mut self) {
        (self.objects, self.next) = (self.objects + 1, 0);
    }

    /// The place of `name`. `None` if it is a repeat, or one key too many.
    pub fn place(&mut self, name: &str, limit: usize) -> Option<usize> {
        let is_next = (self.all.get(self.next)).is_some_and(|field| field.name == name);
        let known = || self.places.get(&name.to_ascii_lowercase()).copied();
        let place = match is_next.then_some(self.next).or_else(known) {
            Some(place) => place,
            None if self.all.len() >= limit => {
                self.is_overfull = true;
                return None;
            }
            None => {
                (self.places).insert(name.to_ascii_lowercase(), self.all.len());
                self.all.push(Field {
                    name: name.into(),
                    shape: Shape::default(),
                    count: 0,
                    last_object: 0,
                    is_repeated: false,
                });
                self.all.len() - 1
            }
        };
        let field = &mut self.all[place];
        self.next = place + 1;
        if std::mem::replace(&mut field.last_object, self.objects) == self.objects {
            field.is_repeated = true;
            return None;
        }
        field.count += 1;
        Some(place)
    }

    pub fn shape(&mut self, name: &str, limit: usize) -> Option<&mut Shape> {
        self.place(name, limit)
            .map(|place| &mut self.all[place].shape)
    }

    /// `object` must be valid.
    pub fn add_json(&mut self, object: &str, depth: usize) {
        self.begin();
        for (key, value) in json::members(object) {
            if let Some(shape) = self.shape(&key, limit(depth)) {
                shape.add_json(value, depth + 1);
            }
        }
    }

    pub fn add_stored(&mut self, fields: &arrow_schema::Fields, leaf: &mut Leaves, depth: usize) {
        self.begin();
        for field in fields {
            let mut unused = Shape::default();
            let shape = self.shape(field.name().trim(), limit(depth));
            (shape.unwrap_or(&mut unused)).add_stored(field.data_type(), leaf, depth + 1);
        }
    }

    pub fn date_orders(&self) -> [bool; 2] {
        either(self.all.iter().map(|field| field.shape.date_orders()))
    }

    /// Adds the columns of `field`, each with whether some object has lacked it. An inner object's
    /// keys become paths.
    pub fn flatten(
        &self,
        field: &Field,
        path: String,
        context: &mut Context,
        columns: &mut Vec<(Column, bool)>,
    ) {
        let (shape, first) = (&field.shape, columns.len());
        let has_paths = |inner: &&Fields| {
            names::is_step(&field.name) && inner.all.iter().all(|own| names::is_step(&own.name))
        };
        match shape.only_fields().filter(has_paths) {
            Some(inner) => (inner.all.iter()).for_each(|own| {
                inner.flatten(own, format!("{path}.{}", own.name), context, columns)
            }),
            None if shape.fields.is_some() => columns.push((Column::new(path, Type::Json), false)),
            None => columns.push((Column::new(&path, shape.ty(&path, context)), false)),
        }
        for (_, is_lacked) in &mut columns[first..] {
            *is_lacked |= field.count < self.objects;
        }
    }
}

/// Gives the type of a Parquet file's next leaf column, if it has values that can be read.
pub type Leaves<'a> = dyn FnMut(&DataType) -> Option<Type> + 'a;

impl Shape {
    pub fn scalars(&mut self) -> &mut Scalars {
        self.scalars.get_or_insert_default()
    }

    pub fn add_json(&mut self, value: &str, depth: usize) {
        match value.as_bytes().first() {
            None | Some(b'n') => {}
            Some(b'{' | b'[') if depth > MAX_DEPTH => self.is_opaque = true,
            Some(b'{') => self.fields.get_or_insert_default().add_json(value, depth),
            Some(b'[') => {
                let items = self.items.get_or_insert_default();
                json::items(value).for_each(|item| items.add_json(item, depth + 1));
            }
            _ => match json::string(value) {
                Some(text) => self.scalars().add(text.as_bytes(), Written::Quoted),
                None => self.scalars().add(value.as_bytes(), Written::Literal),
            },
        }
    }

    fn add_stored(&mut self, ty: &DataType, leaf: &mut Leaves, depth: usize) {
        match ty {
            DataType::Struct(fields) => {
                (self.fields.get_or_insert_default()).add_stored(fields, leaf, depth)
            }
            DataType::List(item) | DataType::Map(item, _) => {
                self.is_opaque |= matches!(ty, DataType::Map(..));
                (self.items.get_or_insert_default()).add_stored(item.data_type(), leaf, depth + 1)
            }
            _ => (leaf(ty).into_iter()).for_each(|ty| self.scalars().add_stored(ty)),
        }
    }

    fn date_orders(&self) -> [bool; 2] {
        let scalars = self.scalars.iter().map(Scalars::date_orders);
        let fields = self.fields.iter().map(Fields::date_orders);
        let items = self.items.iter().map(|items| items.date_orders());
        either(scalars.chain(fields).chain(items))
    }

    /// If its values are all objects, with keys that can be declared.
    fn only_fields(&self) -> Option<&Fields> {
        let is_declarable = |field: &Field| names::is_declarable(&field.name) && !field.is_repeated;
        self.fields.as_ref().filter(|fields| {
            self.scalars.is_none()
                && self.items.is_none()
                && !self.is_opaque
                && !fields.is_overfull
                && !fields.all.is_empty()
                && fields.all.iter().all(is_declarable)
        })
    }

    pub fn ty(&self, name: &str, context: &mut Context) -> Type {
        if let Some(fields) = self.only_fields() {
            let column = |field: &Field| {
                let ty = field.shape.ty(&format!("{name}.{}", field.name), context);
                Column::new(&field.name, ty)
            };
            return Type::structure(fields.all.iter().map(column).collect()).unwrap_or(Type::Json);
        }
        match (&self.scalars, &self.items) {
            _ if self.is_opaque || self.fields.is_some() => Type::Json,
            (Some(_), Some(_)) => Type::Json,
            (Some(scalars), None) => scalars.ty(name, context),
            (None, Some(items)) => Type::list(items.ty(name, context)).unwrap_or(Type::Json),
            (None, None) => Type::Text,
        }
    }
}

fn limit(depth: usize) -> usize {
    if depth == 0 { MAX_COLUMNS } else { MAX_FIELDS }
}

fn either(orders: impl Iterator<Item = [bool; 2]>) -> [bool; 2] {
    orders.fold([false; 2], |all, own| [all[0] || own[0], all[1] || own[1]])
}
