//! The scalar functions that a query can name. Each family lists its own.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::{
    Arithmetic, Expr, TypeError, arithmetic, bits, calendar, conditional, epoch, json, lists,
    maths, pad, pattern, rounding, strftime, strptime, text,
};
use crate::Type;

type Build = fn(&[Expr]) -> Result<Expr, TypeError>;

#[derive(Clone)]
pub struct ScalarFunction {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    build: Build,
}

pub(super) const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    build: Build,
) -> ScalarFunction {
    ScalarFunction { name, arity, build }
}

static GENERAL: &[ScalarFunction] = &[
    function("coalesce", 1..=usize::MAX, conditional::coalesce),
    function("ifnull", 2..=2, conditional::coalesce),
    function("nullif", 2..=2, conditional::nullif),
    function("if", 3..=3, |args| {
        Expr::case(vec![(args[0].clone(), args[1].clone())], args[2].clone())
    }),
    function("least", 1..=usize::MAX, |args| {
        conditional::choice(&conditional::LEAST, args)?.sortable()
    }),
    function("greatest", 1..=usize::MAX, |args| {
        conditional::choice(&conditional::GREATEST, args)?.sortable()
    }),
    function("try", 1..=1, |args| {
        conditional::choice(&conditional::TRY, args)
    }),
    function("typeof", 1..=1, type_name),
    function("abs", 1..=1, arithmetic::abs),
    function("mod", 2..=2, |args| {
        Expr::arithmetic(Arithmetic::Remainder, args[0].clone(), args[1].clone())
    }),
    function("regexp_matches", 2..=3, pattern::matches),
    function("regexp_full_match", 2..=3, pattern::full_match),
    function("regexp_extract", 2..=4, pattern::extract),
    function("regexp_replace", 3..=4, pattern::substitute),
    function("strptime", 2..=2, |args| {
        strptime::call(&strptime::STRPTIME, args)
    }),
    function("try_strptime", 2..=2, |args| {
        strptime::call(&strptime::TRY_STRPTIME, args)
    }),
    function("strftime", 2..=2, |args| match args[1].ty {
        Type::Date | Type::Timestamp => strftime::call("strftime", &args[1], &args[0]),
        _ => strftime::call("strftime", &args[0], &args[1]),
    }),
    function("dayname", 1..=1, |args| {
        strftime::call("dayname", &args[0], &Expr::text("%A"))
    }),
    function("monthname", 1..=1, |args| {
        strftime::call("monthname", &args[0], &Expr::text("%B"))
    }),
];

/// Other names of a function.
const ALIASES: &[(&str, &[&str])] = &[
    ("bin", &["to_binary"]),
    ("ceil", &["ceiling"]),
    ("date_diff", &["datediff"]),
    ("date_part", &["datepart"]),
    ("date_sub", &["datesub"]),
    ("date_trunc", &["datetrunc"]),
    ("ends_with", &["suffix"]),
    ("from_json", &["json_transform"]),
    ("from_json_strict", &["json_transform_strict"]),
    ("gcd", &["greatest_common_divisor"]),
    ("hamming", &["mismatches"]),
    ("hex", &["to_hex"]),
    ("json_extract", &["json_extract_path"]),
    ("json_extract_string", &["json_extract_path_text"]),
    ("lcm", &["least_common_multiple"]),
    ("length", &["len", "char_length", "character_length"]),
    ("list_concat", &["list_cat", "array_concat", "array_cat"]),
    (
        "list_contains",
        &["list_has", "array_contains", "array_has"],
    ),
    ("list_extract", &["list_element", "array_extract"]),
    ("list_filter", &["array_filter"]),
    ("list_position", &["list_indexof", "array_position"]),
    ("list_slice", &["array_slice"]),
    (
        "list_transform",
        &["list_apply", "array_transform", "array_apply"],
    ),
    ("list_value", &["list_pack"]),
    ("lower", &["lcase"]),
    ("pow", &["power"]),
    ("round_even", &["roundbankers"]),
    ("starts_with", &["prefix"]),
    ("string_split", &["str_split", "string_to_array", "split"]),
    ("strpos", &["instr"]),
    ("to_json", &["json_quote"]),
    ("unicode", &["ord"]),
    ("upper", &["ucase"]),
];

static FUNCTIONS: LazyLock<Vec<ScalarFunction>> = LazyLock::new(|| {
    let families = [
        GENERAL,
        rounding::FUNCTIONS,
        maths::FUNCTIONS,
        bits::FUNCTIONS,
        text::basic::FUNCTIONS,
        text::codes::FUNCTIONS,
        text::format::FUNCTIONS,
        pad::FUNCTIONS,
        calendar::FUNCTIONS,
        epoch::FUNCTIONS,
        json::extract::FUNCTIONS,
        json::build::FUNCTIONS,
        lists::FUNCTIONS,
    ];
    let mut all = Vec::new();
    for known in families.into_iter().flatten() {
        let aliases = ALIASES.iter().filter(|(name, _)| *name == known.name);
        let names = [&known.name]
            .into_iter()
            .chain(aliases.flat_map(|(_, names)| *names));
        all.extend(names.map(|name| function(name, known.arity.clone(), known.build)));
    }
    all
});

impl ScalarFunction {
    pub fn all() -> &'static [ScalarFunction] {
        &FUNCTIONS
    }

    /// The function of `args`, whose number must be within `arity`.
    pub fn call(&self, args: &[Expr]) -> Result<Expr, TypeError> {
        match lists::overload(self.name).filter(|_| args[0].ty.item().is_some()) {
            Some(name) => call(name, args),
            None => (self.build)(args),
        }
    }
}

/// For a function that is made of others.
pub(super) fn call(name: &str, args: &[Expr]) -> Result<Expr, TypeError> {
    let found = FUNCTIONS.iter().find(|known| known.name == name);
    found.expect("the name is a built-in one").call(args)
}

/// As DuckDB spells it.
fn type_name(args: &[Expr]) -> Result<Expr, TypeError> {
    let name = match args[0].ty {
        _ if args[0].is_untyped_null() => "\"NULL\"".to_owned(),
        ty => ty.full_name(),
    };
    Expr::text(&name).cast(Type::Text)
}
