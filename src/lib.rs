//! Fogline's internals. The offered interface is the `fogline` command; see `docs/architecture.md`.

pub mod graph;
pub mod protocol;
pub mod scheduler;
