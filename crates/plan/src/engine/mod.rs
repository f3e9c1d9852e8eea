//! Runs parts of a job on batches. Fogs, the cloud and `fogline run` all use it.

mod error;
mod event_time;
mod flow;
mod global;
mod instance;
mod interrupt;
mod local;
mod replica;
mod stage;
mod totals;

pub use error::EngineError;
pub use event_time::{ClockState, EventClock, NEVER_HEARD, Now, for_windows};
pub use flow::{OperatorRun, Product};
pub use global::{
    Change, END_OF_INPUT, Global, Goal, History, Newcomers, QueryProgress, Record, Repair,
    Repaired, Retention, Saving, SetAside, restatements,
};
pub use instance::{GlobalState, LazyState, OperatorState};
pub use interrupt::{Interrupt, Overrun};
pub use local::Local;
pub use replica::Replica;
pub use stage::Lookups;
pub use totals::OperatorTotals;
