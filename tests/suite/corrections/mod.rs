//! What late rows do to each kind of target, and what becomes of those that cannot be counted.

mod limits;
mod run;
mod targets;
