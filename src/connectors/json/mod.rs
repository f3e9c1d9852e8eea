//! JSON objects as rows, one to a line.

mod decoder;
mod path;
mod reader;
mod writer;

pub use decoder::Decoder;
pub use reader::JsonReader;
pub use writer::Encoder;
