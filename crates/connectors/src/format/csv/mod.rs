//! Delimited text.

mod formula;
mod header;
mod listing;
mod message;
mod parser;
mod reader;
mod split;
mod writer;

pub use formula::escaped;
pub use header::has_columns;
pub use listing::{append, write_texts};
pub use message::CsvMessage;
pub use reader::CsvReader;
pub use writer::{row_text, write_line};
pub use writer::{write_header, write_rows};

#[cfg(test)]
mod tests;
