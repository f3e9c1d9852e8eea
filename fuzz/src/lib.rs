//! What the fuzz targets share.

#[path = "../../tests/suite/support/golden_cloud.rs"]
pub mod golden_cloud;
#[path = "../../tests/suite/support/golden_topics.rs"]
pub mod golden_topics;

use std::sync::LazyLock;

use fogline_protocol::columns::decode_within;
use fogline_base::encoding::DecodeError;
use fogline_protocol::loaded_job::LoadedJob;

pub static JOB: LazyLock<LoadedJob> = LazyLock::new(golden_cloud::job);

/// A batch of a million rows is within the real limits, but would slow a run to a crawl.
pub fn is_large(batch: &[u8]) -> bool {
    matches!(
        decode_within(batch, 1 << 16),
        Err(DecodeError::TooLarge { .. })
    )
}

/// A fuzzer cannot guess a checksum, so targets supply right ones to reach what lies behind.
pub fn checksum(parts: &[&[u8]]) -> [u8; 4] {
    crc32fast::hash(&parts.concat()).to_le_bytes()
}

/// `body` in the envelope of a stored file.
pub fn seal(magic: &[u8; 8], body: &[u8]) -> Vec<u8> {
    let header = [
        &magic[..],
        &1_u16.to_le_bytes(),
        &(body.len() as u64).to_le_bytes(),
    ]
    .concat();
    [&header[..], &checksum(&[&header, body]), body].concat()
}
