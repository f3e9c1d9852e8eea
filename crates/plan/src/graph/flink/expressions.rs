//! The expressions that Flink computes as Fogline does. An error names one that it does not.

use fogline_operators::Type;
use fogline_operators::expr::Expr;

/// Flink rounds a product of wide decimals to this many places.
const MAX_PRODUCT_SCALE: u8 = 6;

/// The most for which the odd part of a power of ten fits in half of a double's digits.
const MAX_PLACES: i64 = 11;

pub(crate) fn type_name(ty: Type) -> String {
    match ty.held() {
        Type::Text => "STRING".into(),
        Type::Timestamp => "TIMESTAMP(6)".into(),
        _ => ty.to_string(),
    }
}

pub fn translate(expr: &Expr, columns: &[String]) -> Result<String, String> {
    let shown = || expr.show(&|index| columns[index].clone());
    let refusal = || {
        format!(
            "`{}`, which Flink would compute differently",
            shown().replace('`', "")
        )
    };
    let Some((name, operands)) = expr.as_call() else {
        return match expr.as_column() {
            Some(_) => Ok(shown()),
            None => literal(expr.ty(), &shown()).ok_or_else(refusal),
        };
    };
    let args = operands.iter().map(|operand| translate(operand, columns));
    let args: Vec<String> = args.collect::<Result<_, _>>()?;
    let translated = match (name, operands) {
        ("round", [_, places]) if expr.ty() == Type::Double => places
            .as_integer()
            .and_then(|places| round(&args[0], places)),
        (_, [first, ..]) => call(name, &args, first.ty(), expr.ty()),
        (_, []) => None,
    };
    translated.ok_or_else(refusal)
}

/// `shown` is Fogline's spelling.
fn literal(ty: Type, shown: &str) -> Option<String> {
    let value = match (ty, shown) {
        (_, "NULL") => shown.into(),
        (Type::Double, "nan") => "'NaN'".into(),
        (Type::Double, _) => format!("'{}'", shown.replace("inf", "Infinity")),
        _ if ty.holds_json() || shown.contains(char::is_control) => return None,
        _ => shown.into(),
    };
    Some(format!("CAST({value} AS {})", type_name(ty)))
}

/// `from` is the type of the first operand.
fn call(name: &str, args: &[String], from: Type, to: Type) -> Option<String> {
    let typed = |value: String| format!("CAST({value} AS {})", type_name(to));
    let is_double = to == Type::Double;
    Some(match (name, args) {
        ("=" | "<>" | "<" | "<=" | ">" | ">=" | "IS DISTINCT FROM" | "AND" | "OR", _) => {
            format!("({})", args.join(&format!(" {name} ")))
        }
        ("NOT", [a]) => format!("(NOT {a})"),
        ("IS NULL", [a]) => format!("({a} IS NULL)"),
        ("BETWEEN", [a, low, high]) => format!("({a} BETWEEN {low} AND {high})"),
        ("IN", [a, list @ ..]) => format!("({a} IN ({}))", list.join(", ")),
        ("coalesce", _) => format!("COALESCE({})", args.join(", ")),
        ("CASE", _) => {
            let branches = args.chunks(2).map(|branch| match branch {
                [condition, result] => format!("WHEN {condition} THEN {result}"),
                _ => format!("ELSE {}", branch[0]),
            });
            format!("CASE {} END", branches.collect::<Vec<_>>().join(" "))
        }
        ("CAST" | "TRY_CAST", [a]) if loses_nothing(from, to) => typed(a.clone()),
        ("-", [a]) => format!("(-{a})"),
        ("+" | "-" | "*" | "/", [a, b]) if is_double => format!("({a} {name} {b})"),
        ("+" | "-" | "*", [a, b]) if is_exact_in_flink(to) => typed(format!("{a} {name} {b}")),
        ("abs", [a]) => format!("ABS({a})"),
        ("floor" | "ceil", [a]) if is_double => format!("{}({a})", name.to_uppercase()),
        _ => return None,
    })
}

/// Flink's own rounds the shortest decimal spelling, which differs near a half.
fn round(value: &str, places: i64) -> Option<String> {
    if !(0..=MAX_PLACES).contains(&places) {
        return None;
    }
    let (size, power) = (format!("ABS({value})"), format!("1E{places}"));
    let product = format!("({size} * {power})");
    // Dekker's split into two halves, whose products with the power are exact. It tells whether a
    // product that lands on a half was rounded up to it.
    let high = format!("({size} * 134217729E0 - ({size} * 134217729E0 - {size}))");
    let error = format!("({high} * {power} - {product} + ({size} - {high}) * {power})");
    let fraction = format!("({product} - FLOOR({product}))");
    let goes_up = format!("{fraction} > 5E-1 OR {fraction} = 5E-1 AND {error} >= 0");
    let whole = format!("(FLOOR({product}) + CASE WHEN {goes_up} THEN 1 ELSE 0 END)");
    Some(format!(
        "CASE WHEN {product} < 1E16 THEN SIGN({value}) * {whole} / {power} ELSE {value} END"
    ))
}

fn is_exact_in_flink(ty: Type) -> bool {
    matches!(
        ty,
        Type::Integer { .. }
            | Type::Decimal {
                scale: ..=MAX_PRODUCT_SCALE,
                ..
            }
    )
}

/// The casts on which the two cannot disagree about rounding or spelling.
fn loses_nothing(from: Type, to: Type) -> bool {
    match (from, to) {
        (_, Type::Double) => from.is_numeric(),
        (Type::Integer { bits: narrow }, Type::Integer { bits: wide }) => narrow <= wide,
        (Type::Decimal { scale: few, .. }, Type::Decimal { scale: many, .. }) => few <= many,
        (Type::Integer { .. }, Type::Decimal { .. } | Type::Boolean)
        | (Type::Date, Type::Timestamp) => true,
        _ => false,
    }
}
