//! Compares result files: in any row order, by value, and floating point within 1e-9.

use std::cmp::Ordering;
use std::fs;
use std::io::Read;
use std::path::Path;

pub fn assert_same(actual: &Path, expected: &Path) {
    let (mut ours, mut theirs) = (read(actual), read(expected));
    let name = actual.display();
    assert_eq!(ours.first(), theirs.first(), "the header of {name}");
    for rows in [&mut ours, &mut theirs] {
        rows[1..].sort_by(|a, b| {
            a.iter()
                .zip(b)
                .map(|(a, b)| order(a, b))
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        });
    }
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let same = ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| agree(a, b));
        assert!(same, "{name} has {ours:?} where {theirs:?} is expected");
    }
    assert_eq!(ours.len(), theirs.len(), "the number of lines in {name}");
}

/// The fields of every line of a CSV file, which may be gzipped.
pub fn read(path: &Path) -> Vec<Vec<String>> {
    let mut text = fs::read(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    if path.extension().is_some_and(|extension| extension == "gz") {
        let packed = std::mem::take(&mut text);
        flate2::read::MultiGzDecoder::new(&packed[..])
            .read_to_end(&mut text)
            .unwrap();
    }

    let (mut reader, mut input) = (csv_core::Reader::new(), &text[..]);
    let (mut rows, mut row, mut field) = (Vec::new(), Vec::new(), vec![0; text.len()]);
    loop {
        let (result, read, written) = reader.read_field(input, &mut field);
        input = &input[read..];
        let csv_core::ReadFieldResult::Field { record_end } = result else {
            assert!(text.ends_with(b"\n"), "{} is cut short", path.display());
            return rows;
        };
        row.push(String::from_utf8(field[..written].to_vec()).unwrap());
        if record_end {
            rows.push(std::mem::take(&mut row));
        }
    }
}

/// Numbers first, and coarsely, so that rounding cannot put two answers in different orders.
fn order(a: &str, b: &str) -> Ordering {
    match (a.parse::<f32>(), b.parse::<f32>()) {
        (Ok(x), Ok(y)) => x
            .total_cmp(&y)
            .then(a.parse::<i128>().ok().cmp(&b.parse().ok())),
        (x, y) => (x.is_err(), a).cmp(&(y.is_err(), b)),
    }
}

fn agree(a: &str, b: &str) -> bool {
    let is_integer = |text: &str| text.parse::<i128>().is_ok();
    match (a.parse::<f64>(), b.parse::<f64>()) {
        _ if a == b => true,
        _ if is_integer(a) && is_integer(b) => false,
        // The absolute term is for sums that cancel to nothing but their rounding errors.
        (Ok(x), Ok(y)) => (x - y).abs() <= 1e-9 * x.abs().min(y.abs()) + 1e-12,
        _ => false,
    }
}
