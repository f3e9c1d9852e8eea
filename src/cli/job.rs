//! Reads a job from its file, and its modules from beside that.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Usage, text_file};
use fogline_connectors::target_rules;
use fogline_plan::graph::Job;
use fogline_sql as sql;

/// What errors call the file, and its text with the modules in it.
pub(super) fn read_job(path: &Path) -> anyhow::Result<(String, String)> {
    let (name, folder) = (path.display().to_string(), path.parent().unwrap_or(path));
    let text = text_file::read(
        path,
        (sql::MAX_JOB_BYTES + 2 * sql::MAX_MODULE_BYTES) as u64,
    )?;
    let whole = with_modules(&name, &text, folder)?;
    Ok((name, whole))
}

pub(super) fn with_modules(name: &str, text: &str, folder: &Path) -> Result<String, Usage> {
    sql::attach_modules(text, &|file| read_module(&folder.join(file)))
        .map_err(|error| Usage(error.render(name, text)))
}

/// Of one that is too large, only enough to tell.
fn read_module(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(sql::MAX_MODULE_BYTES as u64 + 1);
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(super) fn load_job(path: &Path) -> anyhow::Result<Job> {
    let (name, text) = read_job(path)?;
    Ok(sql::compile_checked(&text, &target_rules())
        .map_err(|error| Usage(error.render(&name, &text)))?)
}
