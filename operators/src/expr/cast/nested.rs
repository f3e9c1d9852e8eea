//! Casts to and from JSON, lists and structs.

use crate::expr::{Expr, TypeError};
use crate::{Column, Type};

/// `None` for those between JSON and text, which only check or relabel it, and for other types.
pub(super) fn cast(value: &Expr, to: Type, is_try: bool) -> Option<Result<Expr, TypeError>> {
    let convert = |part: Expr, to| match is_try {
        true => part.try_cast(to),
        false => part.cast(to),
    };
    let (from, own) = (value.ty, value.clone());
    Some(match (from, to) {
        (Type::Json, Type::Text) | (Type::Text, Type::Json) => return None,
        (_, Type::Json) => Ok(own.into_json()),
        (Type::Json, _) => Ok(own.read_json(to, is_try)),
        (Type::Nested(_), Type::Text) => Ok(own.nested_to_text()),
        (Type::Text, Type::Nested(_)) => {
            convert(own, Type::Json).map(|json| json.read_json(to, is_try))
        }
        (Type::Nested(_), Type::Nested(_)) => match (from.item().and(to.item()), to.fields()) {
            (Some(_), _) if value.as_text() == Some("[]") => {
                Ok(Expr::literal(value.value()?.clone(), to))
            }
            (Some(item), _) => value.map_items(|part| convert(part, item)),
            (_, Some(fields)) if fields.iter().any(|field| from.field(&field.name).is_some()) => {
                by_name(value, fields, convert)
            }
            _ => return None,
        },
        _ => return None,
    })
}

fn by_name(
    value: &Expr,
    fields: &[Column],
    convert: impl Fn(Expr, Type) -> Result<Expr, TypeError>,
) -> Result<Expr, TypeError> {
    let field = |Column { name, ty }: &Column| {
        let part = value.clone().field(name).unwrap_or_else(|_| Expr::null());
        Ok((name.clone(), convert(part, *ty)?))
    };
    let converted = Expr::structure(fields.iter().map(field).collect::<Result<_, _>>()?)?;
    converted.only_if(value.clone().null_test().invert()?)
}
