//! The encodings in which text files are saved.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// `text` without its byte-order mark, and decoded if that says UTF-16, as Excel's "Unicode text"
/// and PowerShell's output do. Anything else passes as it is, for its reader to check.
pub fn as_utf8<R: Read>(text: R) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(text)
}
