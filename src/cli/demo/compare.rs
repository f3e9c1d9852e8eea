//! Compares two result files by value, in any row order.

use std::collections::{BTreeMap, VecDeque};

/// Sums that were added in another order differ in their last digits.
const TOLERANCE: f64 = 1e-9;

/// Rows by their exact fields, each with the values of its floating-point ones.
type Groups<'a> = BTreeMap<Vec<&'a str>, Vec<Vec<f64>>>;

#[derive(Debug, Default, PartialEq)]
pub struct Comparison {
    pub equal: usize,
    pub missing: usize,
    pub unexpected: usize,
}

/// Both texts are CSV with a header; `is_float` tells of each column.
pub fn compare(expected: &str, actual: &str, is_float: &[bool]) -> Comparison {
    let mut comparison = Comparison::default();
    let mut actual = group(actual, is_float);
    for (exact, rows) in group(expected, is_float) {
        let mut candidates = VecDeque::from(actual.remove(&exact).unwrap_or_default());
        for row in rows {
            // Both sides are sorted, so a match is at or near the front.
            let found = candidates.iter().position(|other| is_close(&row, other));
            match found.and_then(|index| candidates.remove(index)) {
                Some(_) => comparison.equal += 1,
                None => comparison.missing += 1,
            }
        }
        comparison.unexpected += candidates.len();
    }
    comparison.unexpected += actual.values().map(Vec::len).sum::<usize>();
    comparison
}

fn group<'a>(csv: &'a str, is_float: &[bool]) -> Groups<'a> {
    let mut groups = Groups::new();
    for row in csv.split_terminator(unquoted('\n')).skip(1) {
        let (mut exact, mut floats) = (Vec::new(), Vec::new());
        for (column, field) in row.split(unquoted(',')).enumerate() {
            let float = is_float.get(column).filter(|is_float| **is_float);
            match float.and_then(|_| field.parse::<f64>().ok()) {
                Some(value) if value.is_finite() => {
                    floats.push(value);
                    exact.push("0");
                }
                _ => exact.push(field),
            }
        }
        groups.entry(exact).or_default().push(floats);
    }
    for rows in groups.values_mut() {
        rows.sort_by(|a, b| a.partial_cmp(b).expect("only finite values are kept"));
    }
    groups
}

/// Fields keep their quotes, which is all that tells empty text from NULL.
fn unquoted(separator: char) -> impl FnMut(char) -> bool {
    let mut is_quoted = false;
    move |c| {
        is_quoted ^= c == '"';
        c == separator && !is_quoted
    }
}

fn is_close(a: &[f64], b: &[f64]) -> bool {
    let mut pairs = a.iter().zip(b);
    pairs.all(|(a, b)| (a - b).abs() <= TOLERANCE * a.abs().max(b.abs()).max(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(expected: &str, actual: &str) -> [usize; 3] {
        let (expected, actual) = (format!("k,v\n{expected}"), format!("k,v\n{actual}"));
        let found = compare(&expected, &actual, &[false, true]);
        [found.equal, found.missing, found.unexpected]
    }

    #[test]
    fn order_and_rounding_do_not_matter() {
        let expected = "\"a,\nb\",0.3\nc,\nc,2\n";
        let actual = "c,2.0\nc,\n\"a,\nb\",0.30000000000000004\n";
        assert_eq!(counts(expected, actual), [3, 0, 0]);
    }

    #[test]
    fn values_duplicates_and_nulls_do() {
        assert_eq!(counts("a,1\n", "a,1.0001\n"), [0, 1, 1]);
        assert_eq!(counts("a,1\n", "a,1\na,1\n"), [1, 0, 1]);
        assert_eq!(counts("a,1\nb,2\n", "a,1\n"), [1, 1, 0]);
        assert_eq!(counts(",1\na,0\n", "\"\",1\na,\n"), [0, 2, 2]);
    }
}
