//! Rows as a table on a terminal.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, truncate_str};
use fogline_connectors::Cells;
use fogline_operators::{Batch, Schema};

use super::table::aligned;

pub struct Grid {
    schema: Schema,
    /// The names first.
    lines: Vec<Vec<String>>,
    max_rows: usize,
    max_width: usize,
}

impl Grid {
    /// It keeps the first `max_rows`, and cuts a value that is wider than `max_width`.
    pub fn new(schema: &Schema, max_rows: usize, max_width: usize) -> Self {
        let names = schema.columns.iter().map(|column| printable(&column.name));
        Grid {
            schema: schema.clone(),
            lines: vec![names.collect()],
            max_rows,
            max_width,
        }
    }

    pub fn rows(&self) -> usize {
        self.lines.len() - 1
    }

    pub fn add(&mut self, batch: &Batch) {
        let batch = batch.slice(0, batch.rows().min(self.max_rows - self.rows()));
        let columns = Cells::of_batch(&self.schema, &batch);
        for row in 0..batch.rows() {
            let cell = |cells: &Cells| excerpt(cells.get(row).unwrap_or(b"NULL"), self.max_width);
            self.lines.push(columns.iter().map(cell).collect());
        }
    }

    /// Numbers stand to the right.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = self.lines.clone();
        let rule = |column: usize| {
            let widths = lines.iter().map(|line| measure_text_width(&line[column]));
            "-".repeat(widths.max().unwrap_or(0))
        };
        let rules = (0..lines[0].len()).map(rule).collect();
        lines.insert(1, rules);
        aligned(&lines, |column| {
            match self.schema.columns[column].ty.is_numeric() {
                true => Alignment::Right,
                false => Alignment::Left,
            }
        })
    }

    /// With a line for each column, if that is narrower and the table is wider than `width`.
    pub fn lines_within(&self, width: usize) -> Vec<String> {
        let widest = |lines: &[String]| lines.iter().map(|line| measure_text_width(line)).max();
        let column =
            |column: usize| Vec::from_iter(self.lines.iter().map(|own| own[column].clone()));
        let columns = Vec::from_iter((0..self.lines[0].len()).map(column));
        let (across, down) = (self.lines(), aligned(&columns, |_| Alignment::Left));
        match widest(&across) > widest(&down).max(Some(width)) {
            true => down,
            false => across,
        }
    }
}

/// The start of `text`, fit to be shown.
pub fn excerpt(text: &[u8], width: usize) -> String {
    // No character that takes room is longer than four bytes.
    let start = String::from_utf8_lossy(&text[..text.len().min(4 * (width + 1))]);
    truncate_str(&printable(&start), width, "…").into_owned()
}

/// With an escape for each character that would steer a terminal, or reorder its line.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}

/// One line for the user, apart from the output. It may quote an input.
pub fn tell(line: &str) {
    // With stderr closed, the output is still wanted.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Int64Array, StringArray};
    use fogline_operators::{Column, Type};

    use super::*;

    #[test]
    fn values_are_aligned_escaped_and_cut() {
        let columns = vec![
            Column::new("n", Type::BIGINT),
            Column::new("note", Type::Text),
        ];
        let mut grid = Grid::new(&Schema::new(columns), 3, 10);
        let numbers = Int64Array::from(vec![Some(7), None, Some(10), Some(0)]);
        let notes = StringArray::from(vec!["\x1b[2J", "寒い", "a long, long note", "unseen"]);
        grid.add(&Batch::new(vec![Arc::new(numbers), Arc::new(notes)], 4));
        let expected = [
            "   n  note",
            "----  ----------",
            "   7  \\u{1b}[2J",
            "NULL  寒い",
            "  10  a long, l…",
        ];
        assert_eq!(grid.lines(), expected);
    }
}
