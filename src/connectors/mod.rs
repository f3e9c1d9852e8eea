//! Where rows come from and where results go.
//!
//! Every format is a `Source` of typed rows that remember their line. Sources wrap one another
//! (several files, then a sort), a `Timeline` releases their rows at the right pace, and
//! [`Intake`] decides which of them count.

mod background;
mod beside;
mod check;
mod error;
mod files;
mod format;
mod gather;
mod intake;
mod messages;
mod mqtt;
mod options;
mod pull;
pub mod sinks;
mod tls;
mod wall_clock;

pub use background::Background;
pub use check::check_inputs;
pub use error::InputError;
pub use files::column_names;
pub use files::lookups::{read_lookups, read_only_lookups};
pub use files::replay::{Replay, ReplayOptions};
pub use files::shard::Shard;
pub use format::csv;
pub use format::encoding::as_utf8;
pub use format::json::Encoder as JsonEncoder;
pub use format::values::{Cells, DateOrder};
pub use gather::Pace;
pub use intake::{Accepted, Intake, IntakeOptions, Next};
pub use messages::{MessageReader, MessageWriter, TopicPattern};
pub use mqtt::{MqttAccess, Receipt};
pub use options::{InputSpec, Location, Order, Speed};
pub use wall_clock::WallClock;
