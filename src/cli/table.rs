//! Text in aligned columns.

use console::{Alignment, measure_text_width, pad_str};

pub(super) struct Table<const N: usize> {
    /// The headings first.
    rows: Vec<[String; N]>,
}

impl<const N: usize> Table<N> {
    pub fn new(headings: [&str; N]) -> Self {
        let rows = vec![headings.map(str::to_owned)];
        Self { rows }
    }

    pub fn push(&mut self, row: [String; N]) {
        self.rows.push(row);
    }

    /// Nothing at all if it has only headings.
    pub fn lines(&self) -> Vec<String> {
        if self.rows.len() == 1 {
            return Vec::new();
        }
        aligned(&self.rows, |_| Alignment::Left)
    }
}

/// Every row has the same number of cells.
pub(super) fn aligned(
    rows: &[impl AsRef<[String]>],
    alignment: impl Fn(usize) -> Alignment,
) -> Vec<String> {
    let rows = || rows.iter().map(AsRef::as_ref);
    let width = |column: usize| rows().map(|row| measure_text_width(&row[column])).max();
    let widths = Vec::from_iter((0..rows().next().map_or(0, <[_]>::len)).flat_map(width));
    let line = |row: &[String]| {
        let cells = row.iter().enumerate();
        let padded =
            cells.map(|(column, cell)| pad_str(cell, widths[column], alignment(column), None));
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows().map(line).collect()
}
