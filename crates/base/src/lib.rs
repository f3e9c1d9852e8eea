//! Small parts that every layer uses. They know nothing of jobs, nodes or topics.

pub mod encoding;
pub mod hash;
pub mod histogram;
pub mod lock;
pub mod plot;
pub mod segment;
pub mod spans;
pub mod spelling;
pub mod text;
pub mod timer;
pub mod units;
