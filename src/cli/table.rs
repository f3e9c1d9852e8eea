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
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widths = self.rows.iter().map(|row| measure_text_width(&row[column]));
            widths.max().unwrap_or(0)
        });
        let line = |row: &[String; N]| {
            let cells = row.iter().zip(widths);
            let padded = cells.map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        };
        self.rows.iter().map(line).collect()
    }
}
