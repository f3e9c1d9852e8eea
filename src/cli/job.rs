//! Reads a job from its file.

use std::path::Path;

use super::{Usage, text_file};
use crate::graph::Job;
use crate::sql;

pub(super) fn load_job(path: &Path) -> anyhow::Result<Job> {
    let text = text_file::read(path, sql::MAX_JOB_BYTES as u64)?;
    let located = |error: sql::SqlError| Usage(error.render(&path.to_string_lossy(), &text));
    Ok(sql::compile(&text).map_err(located)?)
}
