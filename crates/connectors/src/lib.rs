//! Where rows come from and where results go.
//!
//! A connector is a transport: a [`Source`] of messages, a [`Sink`] of rows, or both. Only the
//! `registry` knows which there are. `format` turns bytes into rows and back. Rows from `files` and
//! from `live` inputs meet in the [`Intake`], which decides which of them count, and `delivery` keeps
//! a queue ahead of each sink.

mod arrival;
mod background;
mod check;
mod connector;
mod delivery;
mod error;
mod files;
mod format;
mod gauges;
mod guard;
mod infer;
mod intake;
mod live;
mod login;
mod messages;
mod options;
mod registry;
mod secrets;
mod sink;
mod source;
mod tls;
mod wall_clock;

pub use background::Background;
pub use check::check_inputs;
pub use connector::{Access, PublishToBrokers, SecretFlag, URL};
pub use delivery::{
    Deliveries, DeliveryOptions, FlushBarrier, LeaderCheck, OpenedSinks, Piece, Position, RowKeys,
    TableChange, check_sink, is_in_memory, is_table, room, sends_deletes,
};
pub use error::InputError;
pub use files::column_names;
pub use files::lookups::{read_lookups, read_only_lookups};
pub use files::replay::{Replay, ReplayOptions};
pub use files::results::ResultReader;
pub use files::shard::Shard;
pub use format::csv;
pub use format::json::Encoder as JsonEncoder;
pub use format::lines::{Lines, file_name};
pub use format::parquet::ParquetWriter;
pub use format::values::{Cells, DateOrder};
pub use gauges::Gauges;
pub use guard::{Denial, Guard, Token};
pub use infer::{Inferred, Sample, infer_files, open_to_peek, sample_files, sample_messages};
pub use intake::{
    Accepted, Cadence, End, Intake, IntakeOptions, Next, live_positions, stored_progress,
    stored_time,
};
pub use live::{Durability, LiveInput, Pace};
pub use messages::{MessageReader, MessageWriter, TopicPattern};
pub use options::{InputSpec, LivePlace, Location, Order, Speed, places};
pub use registry::{secret_flags, target_rules};
pub use secrets::Secrets;
pub use sink::{Outgoing, Sink};
pub use source::{Message, Receipt, Source};
pub use wall_clock::WallClock;
