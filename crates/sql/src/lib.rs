//! SQL text to a [`Job`]. The language is described in `docs/sql.md`.
//!
//! Whatever the parser accepts and the planner does not act on is refused by name. That is why
//! syntax nodes are taken apart without `..`: a new field in the parser must not pass unseen.

mod ad_hoc;
mod bind;
mod create_table;
mod declaration;
mod defaults;
mod edit;
mod error;
mod fill;
mod from;
mod functions;
mod group;
mod insert;
mod interval;
mod join;
mod limits;
mod names;
mod options;
mod order_by;
mod parse;
mod planner;
mod query;
mod relation;
mod select;
mod tail;
mod target;
mod types;
mod window;

pub use ad_hoc::{AdHocQuery, compile_ad_hoc, declared_tables};
pub use declaration::{declaration, identifier};
pub use edit::{Definition, definitions, is_blank, keep_queries, merge, query_names, remove_query};
pub use error::SqlError;
pub use functions::{attach_modules, join_modules, split_modules};
pub use limits::{MAX_JOB_BYTES, MAX_MODULE_BYTES};

use fogline_plan::graph::options::Tier;
use fogline_plan::graph::{Job, TargetRules};

type Result<T> = std::result::Result<T, SqlError>;

/// For a job that has been accepted before. Its targets may name any connector and any option, so a
/// fog or an edge needs none of the connectors that its cloud uses.
pub fn compile(text: &str) -> Result<Job> {
    plan(text, None)
}

/// For a job as a user has written it, whose targets must keep to the rules of these connectors.
pub fn compile_checked(text: &str, connectors: &[TargetRules]) -> Result<Job> {
    plan(text, Some(connectors))
}

/// Only the queries with `at = 'edge'`, of a job that has been accepted before.
pub fn compile_edge_part(text: &str) -> Result<Job> {
    plan_part(text, Some(Tier::Edge))
}

/// Every query in one graph, wherever it would run in a fleet.
pub fn compile_whole(text: &str) -> Result<Job> {
    plan_part(text, None)
}

fn plan_part(text: &str, tier: Option<Tier>) -> Result<Job> {
    limits::with_stack(&[text], || {
        planner::plan(text, &parse::statements(text)?, None, tier).map(|(job, _)| job)
    })
}

fn plan(text: &str, connectors: Option<&[TargetRules]>) -> Result<Job> {
    limits::with_stack(&[text], || {
        let statements = parse::statements(text)?;
        let part = |tier| planner::plan(text, &statements, connectors, Some(tier));
        Ok(match part(Tier::Cloud)? {
            (job, true) => job.with_edge_part(part(Tier::Edge)?.0),
            (job, false) => job,
        })
    })
}

/// A job that came as a string through the HTTP API, and was stored so, may begin with a byte-order
/// mark. One from a file has lost it already.
fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
