//! JSON objects as rows, one to a line.

mod decoder;
mod message;
mod non_finite;
mod path;
mod reader;
mod writer;

pub use decoder::Decoder;
pub use message::Objects;
pub use reader::JsonReader;
pub use writer::Encoder;
