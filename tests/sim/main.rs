//! A seeded simulator that drives the real state machines, spool and checkpoints in virtual time.
//!
//! `FOGLINE_SIM_SEEDS=10000` runs more seeds, and `FOGLINE_SIM_SEED=7` replays one.

mod chaos;
mod cloud;
mod corrections;
mod cpu;
mod large_batches;
mod live_changes;
mod metered;
mod monitoring;
mod network;
mod nodes;
mod scenarios;
mod site;
mod takeover;
mod topics;
mod workload;
mod world;
