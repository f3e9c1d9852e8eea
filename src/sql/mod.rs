//! SQL text to a [`Job`]. The language is described in `docs/sql.md`.
//!
//! Whatever the parser accepts and the planner does not act on is refused by name. That is why
//! syntax nodes are taken apart without `..`: a new field in the parser must not pass unseen.

mod bind;
mod create_table;
mod edit;
mod error;
mod from;
mod group;
mod insert;
mod interval;
mod join;
mod limits;
mod names;
mod options;
mod parse;
mod planner;
mod query;
mod relation;
mod select;
mod tail;
mod types;
mod window;

pub use edit::{is_blank, merge, remove_query};
pub use error::SqlError;
pub use limits::MAX_JOB_BYTES;

use crate::graph::Job;

type Result<T> = std::result::Result<T, SqlError>;

pub fn compile(text: &str) -> Result<Job> {
    limits::with_stack(&[text], || planner::plan(text, parse::statements(text)?))
}

/// `text` without the byte order mark that some editors write.
fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
