//! Writes expressions as text, for people and for hashing.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};

use super::cast::to_text;
use super::evaluate::Kernel;
use super::{Expr, Kind};
use crate::Type;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Function,
    Prefix,
    Infix,
    Postfix,
    Between,
    List,
    Case,
    Cast,
}

impl Expr {
    /// Much as SQL would spell it, with `name` naming the columns.
    pub fn show(&self, name: &dyn Fn(usize) -> String) -> String {
        match &self.kind {
            Kind::Column(index) => name(*index),
            Kind::Literal { value, .. } => show_value(value, self.ty),
            Kind::Call(kernel, args) => self.show_call(kernel, args, name),
            Kind::Wasm(function, args) => {
                let args: Vec<_> = args.iter().map(|arg| arg.show(name)).collect();
                format!("{}({})", function.name(), args.join(", "))
            }
        }
    }

    /// Text that is equal for two expressions only if they compute the same. Stored state is
    /// found again by its hash, so it must not change.
    pub fn signature(&self) -> String {
        let call = |name: &str, args: &[Expr]| {
            let args: Vec<_> = args.iter().map(Expr::signature).collect();
            format!("{name}({})", args.join(","))
        };
        let body = match &self.kind {
            Kind::Column(index) => format!("#{index}"),
            Kind::Literal { value, .. } => show_value(value, self.ty),
            Kind::Call(kernel, args) => call(kernel.name, args),
            Kind::Wasm(function, args) => call(function.id(), args),
        };
        format!("{body}:{}", self.ty)
    }

    /// How tightly it binds, coarsely: when in doubt an operand gets parentheses.
    fn precedence(&self) -> u8 {
        let Kind::Call(kernel, _) = &self.kind else {
            return u8::MAX;
        };
        match kernel.notation {
            Notation::Function | Notation::Case | Notation::Cast => u8::MAX,
            _ if matches!(kernel.name, "AND" | "OR") => 0,
            _ if self.ty == Type::Boolean => 1,
            _ => 2,
        }
    }

    fn show_call(&self, kernel: &Kernel, args: &[Expr], name: &dyn Fn(usize) -> String) -> String {
        let own = self.precedence();
        let operand = |arg: &Expr| match arg.show(name) {
            text if own < u8::MAX && arg.precedence() <= own => format!("({text})"),
            text => text,
        };
        let (word, args): (_, Vec<_>) = (kernel.name, args.iter().map(operand).collect());
        match kernel.notation {
            Notation::Function => format!("{word}({})", args.join(", ")),
            Notation::Prefix => format!("{word}{}", args[0]),
            Notation::Infix => args.join(&format!(" {word} ")),
            Notation::Postfix => format!("{} {word}", args[0]),
            Notation::Between => format!("{} {word} {} AND {}", args[0], args[1], args[2]),
            Notation::List => format!("{} {word} ({})", args[0], args[1..].join(", ")),
            Notation::Cast => format!("{word}({} AS {})", args[0], self.ty),
            Notation::Case => {
                let branches = args.chunks(2).map(|branch| match branch {
                    [condition, result] => format!("WHEN {condition} THEN {result}"),
                    _ => format!("ELSE {}", branch[0]),
                });
                format!("{word} {} END", branches.collect::<Vec<_>>().join(" "))
            }
        }
    }
}

fn show_value(value: &ArrayRef, ty: Type) -> String {
    let text = to_text(value, ty);
    let written = text.as_string::<i32>().value(0);
    match ty {
        _ if text.is_null(0) => "NULL".to_owned(),
        Type::Text | Type::Date | Type::Timestamp => format!("'{}'", written.replace('\'', "''")),
        _ => written.to_owned(),
    }
}
