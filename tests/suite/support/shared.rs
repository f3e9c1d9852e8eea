//! The real data and reference answers, which are kept outside the repository.

use std::env;
use std::path::{Path, PathBuf};

/// The folder, or `None` if the test must be skipped. In CI a missing folder is a failure.
pub fn dir() -> Option<PathBuf> {
    let given = env::var_os("FOGLINE_SHARED").unwrap_or_else(|| "../shared".into());
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join(given);
    if dir.join("data").is_dir() {
        return Some(dir);
    }
    super::skip(&format!(
        "{} has no data; set FOGLINE_SHARED",
        dir.display()
    ));
    None
}
