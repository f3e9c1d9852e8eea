//! The `fogline` command: its subcommands, the drivers of the three roles, and HTTP. It is a library
//! only so that the simulator can share the drivers' disk code; see `docs/architecture.md`.

pub mod cli;
pub mod node;
mod observe;
