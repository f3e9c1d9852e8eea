//! Delimited text.

mod header;
mod reader;
mod split;
mod writer;

pub use header::has_columns;
pub use reader::CsvReader;
pub use writer::{row_text, write_line};
pub use writer::{write_header, write_rows};

#[cfg(test)]
mod tests;
