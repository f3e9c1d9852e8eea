//! The types of lists and structs. Their values are [JSON text](crate::expr::json).

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::{Mutex, PoisonError};

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::expr::TypeError;
use crate::{Column, Type};

/// Values are read and written by recursion on their type.
const MAX_DEPTH: usize = 16;
const MAX_NAME_BYTES: usize = 16_000;
/// Of the names of all types together, since none is ever freed.
const MAX_INTERNED_BYTES: usize = 16 << 20;

static INTERNED: Mutex<(BTreeMap<&str, Nested>, usize)> = Mutex::new((BTreeMap::new(), 0));

/// A list or struct type. It is interned, which keeps [`Type`] small and `Copy`.
#[derive(Clone, Copy, Debug)]
pub struct Nested(&'static Definition);

#[derive(Debug)]
struct Definition {
    name: String,
    depth: usize,
    shape: Shape,
}

#[derive(Debug, Serialize, Deserialize)]
enum Shape {
    List(Type),
    Struct(Vec<Column>),
}

impl Nested {
    pub(crate) fn name(self) -> &'static str {
        &self.0.name
    }
}

impl PartialEq for Nested {
    fn eq(&self, other: &Nested) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Nested {}

impl Hash for Nested {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl Serialize for Nested {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.shape.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Nested {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A forged file could otherwise nest types until the stack ends.
        thread_local!(static DEPTH: Cell<usize> = const { Cell::new(0) });
        let depth = DEPTH.replace(DEPTH.get() + 1);
        let shape = (depth < MAX_DEPTH).then(|| Shape::deserialize(deserializer));
        DEPTH.set(depth);
        let ty = match shape.transpose()? {
            Some(Shape::List(item)) => Type::list(item).ok(),
            Some(Shape::Struct(fields)) => Type::structure(fields).ok(),
            None => None,
        };
        let definition = ty.and_then(Type::definition);
        definition
            .map(Nested)
            .ok_or_else(|| D::Error::custom("no such list or struct"))
    }
}

impl Type {
    pub fn list(item: Type) -> Result<Type, TypeError> {
        intern(Definition {
            name: format!("{}[]", item.full_name()),
            depth: item.depth() + 1,
            shape: Shape::List(item),
        })
    }

    pub fn structure(fields: Vec<Column>) -> Result<Type, TypeError> {
        let mut name = String::new();
        for (index, field) in fields.iter().enumerate() {
            if position(&fields[..index], &field.name).is_some() {
                let message = format!("a struct has two fields named `{}`", field.name);
                return Err(TypeError::new(message));
            }
            name += &format!(", {} {}", quoted(&field.name), field.ty.full_name());
            if name.len() > MAX_NAME_BYTES {
                break;
            }
        }
        let Some(name) = name.strip_prefix(", ") else {
            return Err(TypeError::new("a struct needs a field".into()));
        };
        intern(Definition {
            name: format!("STRUCT({name})"),
            depth: (fields.iter()).fold(1, |depth, field| depth.max(field.ty.depth() + 1)),
            shape: Shape::Struct(fields),
        })
    }

    /// The type of a list's items.
    pub fn item(self) -> Option<Type> {
        match self.definition()?.shape {
            Shape::List(item) => Some(item),
            Shape::Struct(_) => None,
        }
    }

    /// Those of a struct.
    pub fn fields(self) -> Option<&'static [Column]> {
        match &self.definition()?.shape {
            Shape::Struct(fields) => Some(fields),
            Shape::List(_) => None,
        }
    }

    /// A struct's field of this name, in any letter case.
    pub(crate) fn field(self, name: &str) -> Option<&'static Column> {
        let fields = self.fields()?;
        Some(&fields[position(fields, name)?])
    }

    pub fn is_nested(self) -> bool {
        self.definition().is_some()
    }

    /// Whether its values are JSON text: JSON itself, a list or a struct.
    pub fn holds_json(self) -> bool {
        self == Type::Json || self.is_nested()
    }

    /// The type that stands for it wherever values are only stored and told apart.
    pub fn held(self) -> Type {
        if self.holds_json() { Type::Text } else { self }
    }

    /// As DuckDB spells it.
    pub(crate) fn full_name(self) -> String {
        match self {
            Type::INT => "INTEGER".to_owned(),
            Type::Decimal { .. } => self.to_string().replace(", ", ","),
            _ => self.to_string(),
        }
    }

    pub(crate) fn depth(self) -> usize {
        self.definition().map_or(0, |nested| nested.depth)
    }

    fn definition(self) -> Option<&'static Definition> {
        match self {
            Type::Nested(Nested(definition)) => Some(definition),
            _ => None,
        }
    }
}

pub(crate) fn position(fields: &[Column], name: &str) -> Option<usize> {
    (fields.iter()).position(|field| field.name.eq_ignore_ascii_case(name))
}

/// So that different types have different names.
fn quoted(name: &str) -> String {
    match name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

fn intern(definition: Definition) -> Result<Type, TypeError> {
    let (known, bytes) = &mut *INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(&nested) = known.get(&*definition.name) {
        return Ok(Type::Nested(nested));
    }
    let excess = if definition.depth > MAX_DEPTH {
        format!("{MAX_DEPTH} levels of lists and structs")
    } else if definition.name.len() > MAX_NAME_BYTES {
        format!("{MAX_NAME_BYTES} bytes in one type, written out")
    } else if *bytes > MAX_INTERNED_BYTES {
        format!("{MAX_INTERNED_BYTES} bytes of list and struct types since this process started")
    } else {
        *bytes += definition.name.len();
        let nested = Nested(Box::leak(Box::new(definition)));
        known.insert(nested.name(), nested);
        return Ok(Type::Nested(nested));
    };
    Err(TypeError::new(format!("more than {excess}")))
}
