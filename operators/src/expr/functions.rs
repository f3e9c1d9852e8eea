//! The scalar functions that a query can name.

use std::ops::RangeInclusive;

use super::{
    Arithmetic, Bitwise, Expr, TypeError, arithmetic, calendar, conditional, epoch, maths, pad,
    pattern, rounding, strftime, strptime, text,
};
use crate::Type;

type Build = fn(&[Expr]) -> Result<Expr, TypeError>;

pub struct ScalarFunction {
    pub name: &'static str,
    pub arity: RangeInclusive<usize>,
    build: Build,
}

const fn function(
    name: &'static str,
    arity: RangeInclusive<usize>,
    build: Build,
) -> ScalarFunction {
    ScalarFunction { name, arity, build }
}

/// A function of so many doubles.
macro_rules! maths {
    ($name:literal, $arity:literal, $kernel:ident, $ty:expr) => {
        function($name, $arity..=$arity, |args| {
            maths::of_doubles(&maths::$kernel, args, $ty)
        })
    };
}

/// A function of so many texts, and then whole numbers.
macro_rules! text {
    ($name:literal, $arity:expr, $texts:literal, $kernel:ident, $ty:expr) => {
        function($name, $arity, |args| {
            text::of_texts(&text::$kernel, args, $texts, $ty)
        })
    };
}

/// A function that gives the part of a time with its own name.
macro_rules! part {
    ($name:literal) => {
        function($name, 1..=1, |args| {
            calendar::date_part(&[Expr::text($name), args[0].clone()])
        })
    };
}

static FUNCTIONS: &[ScalarFunction] = &[
    function("coalesce", 1..=usize::MAX, conditional::coalesce),
    function("ifnull", 2..=2, conditional::coalesce),
    function("nullif", 2..=2, conditional::nullif),
    function("if", 3..=3, |args| {
        Expr::case(vec![(args[0].clone(), args[1].clone())], args[2].clone())
    }),
    function("least", 1..=usize::MAX, |args| {
        conditional::choice(&conditional::LEAST, args)
    }),
    function("greatest", 1..=usize::MAX, |args| {
        conditional::choice(&conditional::GREATEST, args)
    }),
    function("abs", 1..=1, arithmetic::abs),
    function("ceil", 1..=1, rounding::ceil),
    function("ceiling", 1..=1, rounding::ceil),
    function("floor", 1..=1, rounding::floor),
    function("round", 1..=2, rounding::round),
    function("trunc", 1..=1, rounding::trunc),
    function("mod", 2..=2, |args| {
        Expr::arithmetic(Arithmetic::Remainder, args[0].clone(), args[1].clone())
    }),
    function("xor", 2..=2, |args| {
        Expr::bitwise(Bitwise::Xor, args[0].clone(), args[1].clone())
    }),
    function("pi", 0..=0, |_| {
        Ok(Expr::native(std::f64::consts::PI, Type::Double))
    }),
    maths!("sqrt", 1, SQRT, Type::Double),
    maths!("cbrt", 1, CBRT, Type::Double),
    maths!("exp", 1, EXP, Type::Double),
    maths!("ln", 1, LN, Type::Double),
    maths!("log2", 1, LOG2, Type::Double),
    maths!("log10", 1, LOG10, Type::Double),
    maths!("sin", 1, SIN, Type::Double),
    maths!("cos", 1, COS, Type::Double),
    maths!("tan", 1, TAN, Type::Double),
    maths!("sinh", 1, SINH, Type::Double),
    maths!("cosh", 1, COSH, Type::Double),
    maths!("tanh", 1, TANH, Type::Double),
    maths!("asin", 1, ASIN, Type::Double),
    maths!("acos", 1, ACOS, Type::Double),
    maths!("atan", 1, ATAN, Type::Double),
    maths!("radians", 1, RADIANS, Type::Double),
    maths!("degrees", 1, DEGREES, Type::Double),
    function("log", 1..=2, maths::log),
    maths!("pow", 2, POW, Type::Double),
    maths!("power", 2, POW, Type::Double),
    maths!("atan2", 2, ATAN2, Type::Double),
    maths!("haversine", 4, HAVERSINE, Type::Double),
    maths!("sign", 1, SIGN, Type::Integer { bits: 8 }),
    maths!("isnan", 1, IS_NAN, Type::Boolean),
    maths!("isinf", 1, IS_INF, Type::Boolean),
    maths!("isfinite", 1, IS_FINITE, Type::Boolean),
    function("concat", 1..=usize::MAX, text::concat),
    text!("length", 1..=1, 1, LENGTH, Type::BIGINT),
    text!("len", 1..=1, 1, LENGTH, Type::BIGINT),
    text!("char_length", 1..=1, 1, LENGTH, Type::BIGINT),
    text!("character_length", 1..=1, 1, LENGTH, Type::BIGINT),
    text!("reverse", 1..=1, 1, REVERSE, Type::Text),
    function("concat_ws", 2..=usize::MAX, text::concat_ws),
    function("lpad", 3..=3, pad::left),
    function("rpad", 3..=3, pad::right),
    text!("strpos", 2..=2, 2, STRPOS, Type::BIGINT),
    text!("instr", 2..=2, 2, STRPOS, Type::BIGINT),
    text!("lower", 1..=1, 1, LOWER, Type::Text),
    text!("upper", 1..=1, 1, UPPER, Type::Text),
    text!("trim", 1..=2, 2, TRIM, Type::Text),
    text!("ltrim", 1..=2, 2, LTRIM, Type::Text),
    text!("rtrim", 1..=2, 2, RTRIM, Type::Text),
    text!("substring", 2..=3, 1, SUBSTRING, Type::Text),
    text!("left", 2..=2, 1, LEFT, Type::Text),
    text!("right", 2..=2, 1, RIGHT, Type::Text),
    text!("replace", 3..=3, 3, REPLACE, Type::Text),
    text!("split_part", 3..=3, 2, SPLIT_PART, Type::Text),
    text!("contains", 2..=2, 2, CONTAINS, Type::Boolean),
    text!("starts_with", 2..=2, 2, STARTS_WITH, Type::Boolean),
    text!("ends_with", 2..=2, 2, ENDS_WITH, Type::Boolean),
    function("regexp_matches", 2..=3, pattern::matches),
    function("regexp_full_match", 2..=3, pattern::full_match),
    function("regexp_extract", 2..=4, pattern::extract),
    function("regexp_replace", 3..=4, pattern::substitute),
    function("date", 1..=1, |args| args[0].clone().coerce(Type::Date)),
    function("date_part", 2..=2, calendar::date_part),
    function("date_trunc", 2..=2, calendar::date_trunc),
    function("date_diff", 3..=3, calendar::date_diff),
    function("datediff", 3..=3, calendar::date_diff),
    function("epoch", 1..=1, epoch::epoch),
    function("epoch_ms", 1..=1, epoch::epoch_ms),
    function("epoch_us", 1..=1, epoch::epoch_us),
    function("make_timestamp", 1..=1, epoch::make_timestamp),
    function("epoch_ns", 1..=1, epoch::epoch_ns),
    function("make_timestamp_ms", 1..=1, epoch::make_timestamp_ms),
    function("to_timestamp", 1..=1, epoch::to_timestamp),
    function("make_date", 3..=3, epoch::make_date),
    function("strptime", 2..=2, |args| {
        strptime::call(&strptime::STRPTIME, args)
    }),
    function("try_strptime", 2..=2, |args| {
        strptime::call(&strptime::TRY_STRPTIME, args)
    }),
    function("local_time", 2..=2, calendar::local_time),
    function("time_bucket", 2..=2, calendar::time_bucket),
    function("strftime", 2..=2, |args| {
        strftime::call("strftime", &args[0], &args[1])
    }),
    function("dayname", 1..=1, |args| {
        strftime::call("dayname", &args[0], &Expr::text("%A"))
    }),
    function("monthname", 1..=1, |args| {
        strftime::call("monthname", &args[0], &Expr::text("%B"))
    }),
    part!("year"),
    part!("quarter"),
    part!("month"),
    part!("week"),
    part!("day"),
    part!("hour"),
    part!("minute"),
    part!("second"),
    part!("millisecond"),
    part!("microsecond"),
    part!("weekofyear"),
    part!("dayofweek"),
    part!("weekday"),
    part!("dayofmonth"),
    part!("isodow"),
    part!("dayofyear"),
];

impl ScalarFunction {
    pub fn all() -> &'static [ScalarFunction] {
        FUNCTIONS
    }

    /// The function of `args`, whose number must be within `arity`.
    pub fn call(&self, args: &[Expr]) -> Result<Expr, TypeError> {
        (self.build)(args)
    }
}
