//! InfluxDB's line protocol as rows.

mod decoder;
mod point;
mod reader;

pub use decoder::{Decoder, MEASUREMENT_COLUMN};
pub use point::{Framer, Point, Value, is_point, starts_with_point};
pub use reader::InfluxReader;
