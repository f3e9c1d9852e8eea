//! Everything that must outlive a power cut: spools, journals, checkpoints and result files.
//!
//! All of it goes through [`Disk`], so the simulator runs this code on a disk that tears writes.

mod disk;
mod document;
mod envelope;
mod error;
mod file_disk;
mod full_disk;
pub mod hive;
mod journal;
mod memory_disk;
mod outbox;
mod spool;
mod term;

pub use disk::Disk;
pub use document::Document;
pub use envelope::Contents;
pub use error::StoreError;
pub use file_disk::FileDisk;
pub use full_disk::{full_disk, waiting_for_room};
pub use journal::{Address, JOURNAL, Journal, JournalReader, JournalState, Label, Log, peek_blob};
pub use memory_disk::MemoryDisk;
pub use outbox::{Outbox, OutboxState, OutboxStateV1, OutboxStateV2, Piece, TAIL_PREFIX};
pub use spool::{Damage, Recovery, Spool};
pub use term::{QUEUES, Term};
