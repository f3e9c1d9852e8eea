//! How every stored file starts: what it is, its version, and a checksummed body.
//!
//! Later versions must keep this layout, so that a newer file can be told from a damaged one.

use bytes::{Buf, BufMut};

use super::{Disk, StoreError};

/// The magic, version, length and checksum.
pub(crate) const HEADER_BYTES: usize = 8 + 2 + 8 + 4;

pub struct Format {
    pub name: &'static str,
    pub magic: &'static [u8; 8],
    pub version: u16,
}

#[derive(Debug, PartialEq)]
pub struct Contents {
    /// Of the format that `body` was written in, which may be an earlier one.
    pub version: u16,
    pub body: Vec<u8>,
}

impl Format {
    /// What goes before `body`.
    pub fn header(&self, body: &[u8]) -> Vec<u8> {
        let mut header = self.magic.to_vec();
        header.put_u16_le(self.version);
        header.put_u64_le(body.len() as u64);
        header.put_u32_le(checksum(&header, body));
        header
    }

    pub fn seal(&self, body: &[u8]) -> Vec<u8> {
        [&self.header(body), body].concat()
    }

    /// The body at the start of a file. Other bytes may follow it.
    pub fn read(&self, disk: &mut impl Disk, name: &str) -> Result<Contents, StoreError> {
        let path = disk.path(name);
        let damaged = |reason: &str| StoreError::Damaged {
            path: path.clone(),
            reason: reason.to_owned(),
        };
        let header = disk.read(name, 0, HEADER_BYTES)?;
        if header.len() < HEADER_BYTES {
            return Err(damaged("it is cut short"));
        }
        let Some(mut fields) = header.strip_prefix(self.magic) else {
            return Err(damaged(&format!("it is not a Fogline {}", self.name)));
        };
        let (found, length) = (fields.get_u16_le(), fields.get_u64_le());
        let body = disk.read(name, HEADER_BYTES as u64, length.try_into().unwrap_or(0))?;
        let intact = fields.get_u32_le() == checksum(&header[..HEADER_BYTES - 4], &body);

        let (format, known) = (self.name, self.version);
        match (intact, found > known) {
            _ if (body.len() as u64) < length => Err(damaged("it is cut short")),
            (true, false) => Ok(Contents {
                version: found,
                body,
            }),
            (true, true) => Err(StoreError::Newer {
                path,
                format,
                found,
                known,
            }),
            (false, false) => Err(damaged("its checksum is wrong")),
            (false, true) => Err(damaged(&format!(
                "its checksum is wrong, and it claims format version {found}, newer than {known}"
            ))),
        }
    }
}

pub(crate) fn checksum(header: &[u8], body: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(header);
    hasher.update(body);
    hasher.finalize()
}
