//! JSON objects as rows.

mod array;
mod decoder;
mod framer;
mod message;
mod missing_keys;
mod path;
mod reader;
mod repair;
mod sniff;
mod template;
mod writer;

pub use array::ArrayItems;
pub use decoder::{Decoder, has_leading_value};
pub use message::Objects;
pub use missing_keys::{KeyWatch, SharedKeyLog};
pub use reader::JsonReader;
pub use repair::repaired;
pub use sniff::{Shape, sniff};
pub use writer::Encoder;
