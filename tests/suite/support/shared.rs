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
    skip(&format!(
        "{} has no data; set FOGLINE_SHARED",
        dir.display()
    ));
    None
}

/// Says that a test is skipped for want of something. In CI that is a failure.
pub fn skip(missing: &str) {
    assert!(env::var("CI").as_deref() != Ok("true"), "{missing}");
    say_skipped(missing);
}

pub fn say_skipped(missing: &str) {
    // Straight to the stream, because the test harness swallows what `eprintln!` writes.
    let _ = std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("skipped: {missing}\n").as_bytes(),
    );
}
