//! Delimited text.

mod formula;
mod guess;
mod header;
mod listing;
mod message;
mod parser;
mod reader;
mod split;
mod writer;

pub use formula::{escaped, unescaped};
pub use guess::{Guess, guess};
pub use header::has_columns;
pub use listing::{append, write_texts};
pub use message::CsvMessage;
pub use reader::{CsvReader, empty, first_block};
pub use writer::{row_text, write_line};
pub use writer::{write_header, write_rows, write_rows_with};

#[cfg(test)]
mod tests;
