//! Where rows come from and where results go.
//!
//! Every format is a `Source` of typed rows that remember their line. Sources wrap one another
//! (several files, then a sort), a `Timeline` releases their rows at the right pace, and
//! [`Intake`] decides which of them count.

mod background;
mod beside;
mod check;
pub mod csv;
mod encoding;
mod error;
mod files;
mod gather;
mod intake;
mod json;
mod layout;
mod lookups;
mod messages;
mod mqtt;
mod options;
mod pacer;
mod parquet;
mod pull;
mod replay;
mod rows;
mod shard;
pub mod sinks;
mod sort;
mod source;
mod text_blocks;
mod timeline;
mod tlc;
mod values;
mod wall_clock;

pub use background::Background;
pub use check::check_inputs;
pub use encoding::as_utf8;
pub use error::InputError;
pub use files::column_names;
pub use gather::Pace;
pub use intake::{Accepted, Intake, IntakeOptions, Next};
pub use json::Encoder as JsonEncoder;
pub use lookups::{read_lookups, read_only_lookups};
pub use messages::{MessageReader, MessageWriter, TopicPattern};
pub use mqtt::{MqttAccess, Receipt};
pub use options::{InputSpec, Location, Order, Speed};
pub use replay::{Replay, ReplayOptions};
pub use shard::Shard;
pub use values::{Cells, DateOrder};
pub use wall_clock::WallClock;
