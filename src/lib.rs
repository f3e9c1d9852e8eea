//! Fogline's internals. The offered interface is the `fogline` command; see `docs/architecture.md`.

pub mod cli;
pub mod connectors;
pub mod engine;
pub mod graph;
pub mod histogram;
pub mod node;
pub mod observe;
pub mod plot;
pub mod protocol;
pub mod scheduler;
pub mod spelling;
pub mod sql;
pub mod store;
pub mod topics;
pub mod transport;
pub mod units;
