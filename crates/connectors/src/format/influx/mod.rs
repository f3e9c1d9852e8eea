//! InfluxDB's line protocol as rows.

mod decoder;
mod point;
mod reader;

pub use decoder::Decoder;
pub use point::{Framer, is_point};
pub use reader::InfluxReader;
