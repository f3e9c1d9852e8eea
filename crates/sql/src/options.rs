//! The keys of `WITH (...)`.

use std::collections::BTreeMap;

use sqlparser::ast::{self, CreateTableOptions, SqlOption, Value};
use sqlparser::tokenizer::Location;

use super::error::quoted;
use super::interval::constant_text;
use super::names::{same, simple, start};
use super::{Result, SqlError};
use fogline_plan::graph::options::{
    Choice, DATE_ORDER, DECIMAL_COMMA, DELIMITER, EPOCH_UNIT, HEADER, INPUT_FORMAT, LEADING_COLUMN,
    THOUSANDS,
};

/// A key and the values that it may have. An empty list allows any text.
pub(super) type Known<'a> = (&'a str, &'a [&'a str]);

/// The keys of an input that the planner reads itself.
pub(super) const TABLE: &[Known] = &[
    ("event_time", &[]),
    ("idle_timeout", &[]),
    ("kind", &["stream", "lookup"]),
    ("max_delay", &[]),
    ("preset", &["tlc"]),
    ("timezone", &[]),
];

/// The keys of an input that are passed on to the connectors.
pub(super) const INPUT: &[Known] = &[
    known(DATE_ORDER),
    known(DECIMAL_COMMA),
    known(DELIMITER),
    known(EPOCH_UNIT),
    known(INPUT_FORMAT),
    known(HEADER),
    (LEADING_COLUMN, &[]),
    known(THOUSANDS),
];

pub(super) const fn known<T>(choice: Choice<T>) -> Known<'static> {
    (choice.key, choice.words)
}

/// A table's options, all of them known and none repeated.
pub(super) struct Options<'a> {
    values: BTreeMap<String, &'a ast::Expr>,
}

impl<'a> Options<'a> {
    pub(super) fn read(
        written: &'a CreateTableOptions,
        known: &[Known],
        at: Location,
    ) -> Result<Self> {
        let misspelt = |sql: String| {
            SqlError::unsupported(sql, at).help("write options as `WITH (key = 'value', ...)`")
        };
        let written = match written {
            CreateTableOptions::None => &[][..],
            CreateTableOptions::With(options) => options,
            other => return Err(misspelt(quoted(other))),
        };
        let mut values = BTreeMap::new();
        for option in written {
            let SqlOption::KeyValue { key, value } = option else {
                return Err(misspelt(quoted(option)));
            };
            let key = simple(key)?;
            let Some(&(name, allowed)) = known.iter().find(|(name, _)| same(name, &key.value))
            else {
                let error = SqlError::new(
                    format!("this table has no option `{}`", key.value),
                    key.span.start,
                );
                return Err(error.suggest(
                    &key.value,
                    "options",
                    known.iter().map(|(name, _)| *name),
                ));
            };
            check_choice(name, value, allowed)?;
            if values.insert(name.to_owned(), value).is_some() {
                return Err(SqlError::new(
                    format!("the option `{name}` is given twice"),
                    key.span.start,
                ));
            }
        }
        Ok(Options { values })
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a ast::Expr> {
        self.values.get(key).copied()
    }

    pub(super) fn is(&self, key: &str, choice: &str) -> bool {
        self.get(key)
            .is_some_and(|value| text(value).is_ok_and(|text| same(&text, choice)))
    }

    /// The values of those of `keys` that are present. A choice from a list is in lower case.
    pub(super) fn texts(&self, keys: &[Known]) -> Result<BTreeMap<String, String>> {
        let mut texts = BTreeMap::new();
        for &(key, allowed) in keys {
            if let Some(value) = self.get(key).map(text).transpose()? {
                texts.insert(
                    key.to_owned(),
                    if allowed.is_empty() {
                        value
                    } else {
                        value.to_ascii_lowercase()
                    },
                );
            }
        }
        Ok(texts)
    }
}

pub(super) fn text(value: &ast::Expr) -> Result<String> {
    match (value, constant_text(value)) {
        (_, Some(text)) => Ok(text.to_owned()),
        (ast::Expr::Identifier(word), _) => Ok(word.value.clone()),
        (ast::Expr::Value(constant), _) if matches!(constant.value, Value::Boolean(_)) => {
            Ok(constant.to_string())
        }
        _ => Err(SqlError::new(
            format!("{} is not a value for an option", quoted(value)),
            start(value),
        )
        .help("put the value in single quotes")),
    }
}

fn check_choice(key: &str, value: &ast::Expr, allowed: &[&str]) -> Result<()> {
    if allowed.is_empty() {
        return Ok(());
    }
    let choice = text(value)?;
    if allowed.iter().any(|allowed| same(allowed, &choice)) {
        return Ok(());
    }
    let error = SqlError::unsupported(format!("`{key} = '{choice}'`"), start(value));
    Err(error.suggest(&choice, "choices", allowed.iter().copied()))
}
