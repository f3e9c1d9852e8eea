//! Tests of the product from outside, in one binary because linking is slow.

mod adaptive;
mod batch_size;
mod budget;
mod cases;
mod crashes;
mod demo;
mod endurance;
mod formats;
mod inputs;
mod layering;
mod live_changes;
mod mqtt;
mod pitfalls;
mod saved_files;
mod sensors;
mod simulate;
mod sinks;
mod site;
mod sql;
mod strangers;
mod support;
mod tiers;
mod topics;
mod wire_formats;
mod zeromq_peers;
