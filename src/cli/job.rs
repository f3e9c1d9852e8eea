//! Reads a job from its file.

use std::path::Path;

use super::{Usage, text_file};
use fogline_connectors::target_rules;
use fogline_plan::graph::Job;
use fogline_sql as sql;

/// What errors call the file, and its text.
pub(super) fn read_job(path: &Path) -> anyhow::Result<(String, String)> {
    let text = text_file::read(path, sql::MAX_JOB_BYTES as u64)?;
    Ok((path.display().to_string(), text))
}

pub(super) fn load_job(path: &Path) -> anyhow::Result<Job> {
    let (name, text) = read_job(path)?;
    Ok(sql::compile_checked(&text, &target_rules())
        .map_err(|error| Usage(error.render(&name, &text)))?)
}
