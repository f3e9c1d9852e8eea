//! Formats: bytes to typed rows and back, whatever file or socket carries them.

pub mod chunk;
pub mod csv;
pub mod influx;
pub mod influx_writer;
pub mod json;
pub mod layout;
pub mod lines;
pub mod message;
pub mod parquet;
pub mod path;
pub mod rows;
pub mod stamp;
#[cfg(test)]
mod tests;
pub mod text_blocks;
pub mod text_reader;
pub mod tlc;
pub mod values;
