//! Reads the small text files that users write: jobs, configs and tokens.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Usage;
use fogline_base::text::as_utf8;
use fogline_base::units::ByteSize;

/// The text without any byte-order mark, which editors on Windows add.
pub(super) fn read(path: &Path, max_bytes: u64) -> Result<String, Usage> {
    let unreadable = |reason: String| Usage(format!("cannot read {}: {reason}", path.display()));
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| as_utf8(file).take(max_bytes + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(error.to_string()))?;
    if bytes.len() as u64 > max_bytes {
        let limit = ByteSize(max_bytes);
        return Err(unreadable(format!("it is over the limit of {limit}")));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = 1 + memchr::memchr_iter(b'\n', valid).count();
        unreadable(format!(
            "line {line} is not UTF-8 text; save the file as UTF-8"
        ))
    })?;
    // With only carriage returns for line ends, the first comment would run on to the end.
    if !text.contains('\n') {
        return Ok(text.replace('\r', "\n"));
    }
    Ok(text)
}
