//! Takes conditions apart, for a planner that moves filters and finds the keys of joins.

use super::{Expr, Kind};

impl Expr {
    /// The arguments, if this is a call of `name`.
    fn operands(&self, name: &str) -> Option<&[Expr]> {
        match &self.kind {
            Kind::Call(kernel, args) if kernel.name == name => Some(args),
            _ => None,
        }
    }

    /// The conditions that are all true exactly when this one is.
    pub fn conjuncts(&self) -> Vec<Expr> {
        match self.operands("AND") {
            Some(terms) => terms.iter().flat_map(Expr::conjuncts).collect(),
            None => vec![self.clone()],
        }
    }

    /// The inverse of [`conjuncts`](Self::conjuncts). `None` if there are no conditions.
    pub fn conjunction(mut conditions: Vec<Expr>) -> Option<Expr> {
        match conditions.len() {
            0 | 1 => conditions.pop(),
            _ => Some(Expr::and(conditions).expect("conjuncts are Boolean")),
        }
    }

    /// The two sides of `=`, which have one type.
    pub fn as_equality(&self) -> Option<(&Expr, &Expr)> {
        self.operands("=").map(|sides| (&sides[0], &sides[1]))
    }

    /// A value that the integer `column` does not exceed wherever this condition is true.
    pub fn upper_bound(&self, column: usize) -> Option<i64> {
        let bound = |term: &Expr| {
            let args = ["<=", "<", "=", "BETWEEN"]
                .iter()
                .find_map(|name| term.operands(name))?;
            args.last()?
                .as_integer()
                .filter(|_| args[0].as_column() == Some(column))
        };
        self.conjuncts().iter().filter_map(bound).min()
    }

    /// The same expression on other columns.
    pub fn renumber(&self, new: impl Fn(usize) -> usize) -> Expr {
        self.rewrite(&mut |part| Some(Expr::column(new(part.as_column()?), part.ty)))
    }
}
