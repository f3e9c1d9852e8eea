//! A fuzzer cannot guess a checksum, so the targets supply right ones to reach what lies behind.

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
