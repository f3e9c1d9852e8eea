//! The SQL front end and the engine, in one process.

mod batching;
mod case;
mod differential;
mod errors;
mod explain;
mod ids;
mod limits;
mod manual;
mod plans;
mod repairs;
mod rows;
mod shuffled;
mod splits;
mod state;
mod stored_state;
mod windows;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fogline_plan::graph::Job;

fn compile(sql: &str) -> Arc<Job> {
    Arc::new(
        fogline_sql::compile(sql).unwrap_or_else(|error| panic!("{}", error.render("job", sql))),
    )
}

fn data_dir() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sql")
}
