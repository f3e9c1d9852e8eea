//! Formats: bytes to typed rows and back, whatever file or socket carries them.

pub mod chunk;
pub mod csv;
pub mod influx_writer;
pub mod json;
pub mod layout;
pub mod lines;
pub mod parquet;
pub mod path;
pub mod rows;
pub mod text_blocks;
pub mod tlc;
pub mod values;
