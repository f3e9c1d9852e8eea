//! SQL's names for our column types.

use fogline_operators::expr::json;
use fogline_operators::{Column, Type};
use sqlparser::ast::{ArrayElemTypeDef, DataType, ExactNumberInfo, StructField, TimezoneInfo};
use sqlparser::dialect::DuckDbDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Location, Token};

use super::error::{At, quoted};
use super::{Result, SqlError, limits};

const NAMES: [&str; 11] = [
    "BOOLEAN",
    "TINYINT",
    "SMALLINT",
    "INT",
    "BIGINT",
    "DOUBLE",
    "DECIMAL",
    "VARCHAR",
    "DATE",
    "TIMESTAMP",
    "JSON",
];

pub(super) fn column_type(written: &DataType, at: Location) -> Result<Type> {
    use DataType as D;
    Ok(match written {
        D::Boolean | D::Bool => Type::Boolean,
        D::TinyInt(None) => Type::Integer { bits: 8 },
        D::SmallInt(None) | D::Int2(None) | D::Int16 => Type::Integer { bits: 16 },
        D::Int(None) | D::Integer(None) | D::Int4(None) | D::Int32 => Type::INT,
        D::BigInt(None) | D::Int8(None) | D::Int64 => Type::BIGINT,
        D::Double(ExactNumberInfo::None) | D::DoublePrecision | D::Float8 => Type::Double,
        D::Float(ExactNumberInfo::None) | D::Float4 | D::Real => Type::Double,
        D::Decimal(digits) | D::Numeric(digits) | D::Dec(digits) => decimal(digits, at)?,
        // As in DuckDB, a length neither pads nor cuts.
        D::Varchar(_) | D::Char(_) | D::CharacterVarying(_) | D::Text | D::String(None) => {
            Type::Text
        }
        D::Date => Type::Date,
        D::JSON => Type::Json,
        D::Array(ArrayElemTypeDef::SquareBracket(item, None)) => {
            Type::list(column_type(item, at)?).at(at)?
        }
        D::Struct(fields, _) => {
            let fields = fields.iter().map(|field| struct_field(field, at));
            Type::structure(fields.collect::<Result<_>>()?).at(at)?
        }
        _ if time_unit(written).is_some() => Type::Timestamp,
        other => {
            let error = SqlError::unsupported(format!("the type {}", quoted(other)), at);
            return Err(match other {
                D::Timestamp(..) => error.help("write `TIMESTAMP`: it holds microseconds, and the table's `timezone` option converts offsets"),
                _ => error.suggest(&other.to_string(), "types", NAMES),
            });
        }
    })
}

fn struct_field(field: &StructField, at: Location) -> Result<Column> {
    match field {
        StructField {
            field_name: Some(name),
            field_type,
            options: None,
        } => Ok(Column::new(&name.value, column_type(field_type, at)?)),
        other => Err(SqlError::unsupported(
            format!("the field {}", quoted(other)),
            at,
        )),
    }
}

/// The type that a structure of `from_json` stands for, such as `[{"n": "VARCHAR"}]`.
pub(super) fn described_by(structure: Option<&str>, at: Location) -> Result<Type> {
    let misspelt = || {
        SqlError::new("a structure must be constant JSON that names types", at)
            .help(r#"write it like '{"id": "INT", "levels": ["DOUBLE"]}'"#)
    };
    let structure = structure.and_then(json::parse).ok_or_else(misspelt)?;
    // This and the parser recurse, at most once for each bracket.
    limits::check(
        structure.matches(['[', '{', '(', '<', '\\']).count(),
        limits::MAX_NESTING,
        "lists and structs in one structure",
        at,
    )?;
    if let Some(name) = json::string(structure) {
        let mut parser = Parser::new(&DuckDbDialect)
            .try_with_sql(&name)
            .map_err(|_| misspelt())?;
        let written = parser
            .parse_data_type()
            .ok()
            .filter(|_| parser.peek_token() == Token::EOF);
        return column_type(&written.ok_or_else(misspelt)?, at);
    }
    match Vec::from_iter(json::items(structure))[..] {
        [item] => Type::list(described_by(Some(item), at)?).at(at),
        _ if structure.starts_with('{') => {
            let fields = json::members(structure)
                .map(|(name, ty)| Ok(Column::new(name, described_by(Some(ty), at)?)));
            Type::structure(fields.collect::<Result<_>>()?).at(at)
        }
        _ => Err(misspelt()),
    }
}

/// The microseconds to which a cast to this type rounds, if it is a timestamp. As in DuckDB, a
/// precision stands for the next of seconds, milliseconds and microseconds.
pub(super) fn time_unit(written: &DataType) -> Option<i64> {
    let digits = match written {
        DataType::Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone)
        | DataType::Datetime(digits) => digits.unwrap_or(6),
        DataType::Custom(..) => match &*written.to_string().to_ascii_uppercase() {
            "TIMESTAMP_S" => 0,
            "TIMESTAMP_MS" => 3,
            "TIMESTAMP_US" | "TIMESTAMP_NS" => 6,
            _ => return None,
        },
        _ => return None,
    };
    match digits {
        0 => Some(1_000_000),
        1..=3 => Some(1000),
        4..=9 => Some(1),
        _ => None,
    }
}

fn decimal(digits: &ExactNumberInfo, at: Location) -> Result<Type> {
    let (precision, scale) = match *digits {
        ExactNumberInfo::None => (18, 3),
        ExactNumberInfo::Precision(precision) => (precision, 0),
        ExactNumberInfo::PrecisionAndScale(precision, scale) => (precision, scale),
    };
    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=Type::MAX_PRECISION), Ok(scale)) if scale <= precision => {
            Ok(Type::Decimal { precision, scale })
        }
        _ => Err(
            SqlError::new(format!("there is no DECIMAL({precision}, {scale})"), at)
                .help("the precision is from 1 to 38, and the scale from 0 to the precision"),
        ),
    }
}
