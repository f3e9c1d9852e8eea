//! One batch as it lies in a segment.

use bytes::{Buf, BufMut, Bytes};

pub(crate) const HEADER_BYTES: usize = 33;

/// Well above the largest batch that a peer would decode.
pub const MAX_BODY_BYTES: usize = 128 << 20;

#[derive(Clone, Copy)]
pub struct Links {
    pub seq: u64,
    /// The seq of the record before. Seqs have gaps, so only this shows what is missing.
    pub previous: u64,
    /// Whether every earlier record was synced by the time that this one was written.
    pub after_sync: bool,
}

#[derive(Clone)]
pub struct SpoolRecord {
    pub links: Links,
    pub payload: Bytes,
    pub resume: Bytes,
}

impl SpoolRecord {
    pub fn size(&self) -> u64 {
        (HEADER_BYTES + self.payload.len() + self.resume.len()) as u64
    }
}

pub fn write(out: &mut Vec<u8>, spool: u64, links: Links, payload: &[u8], resume: &[u8]) {
    let start = out.len();
    out.put_u64_le(links.seq);
    out.put_u64_le(links.previous);
    out.put_u8(links.after_sync.into());
    out.put_u32_le(payload.len() as u32);
    out.put_u32_le(resume.len() as u32);
    out.put_u32_le(checksum(spool, &[payload, resume]));
    out.put_u32_le(checksum(spool, &[&out[start..]]));
    out.put_slice(payload);
    out.put_slice(resume);
}

/// Has a checksum of its own, so that a reader can look for it at every offset after damage.
pub struct Header {
    links: Links,
    payload_bytes: usize,
    pub body_bytes: usize,
    body_checksum: u32,
}

impl Header {
    pub fn parse(spool: u64, bytes: &[u8; HEADER_BYTES]) -> Option<Header> {
        let mut fields = &bytes[..];
        let (seq, previous, flag) = (fields.get_u64_le(), fields.get_u64_le(), fields.get_u8());
        let payload_bytes = fields.get_u32_le() as usize;
        let body_bytes = payload_bytes.checked_add(fields.get_u32_le() as usize)?;
        let body_checksum = fields.get_u32_le();
        let sound = previous < seq
            && flag <= 1
            && body_bytes <= MAX_BODY_BYTES
            && fields.get_u32_le() == checksum(spool, &[&bytes[..HEADER_BYTES - 4]]);
        let links = Links {
            seq,
            previous,
            after_sync: flag == 1,
        };
        sound.then_some(Header {
            links,
            payload_bytes,
            body_bytes,
            body_checksum,
        })
    }

    pub(crate) fn with_body(self, spool: u64, mut body: Bytes) -> Option<SpoolRecord> {
        let sound =
            body.len() == self.body_bytes && checksum(spool, &[&body]) == self.body_checksum;
        sound.then(|| SpoolRecord {
            links: self.links,
            payload: body.split_to(self.payload_bytes),
            resume: body,
        })
    }
}

/// Starts from the spool's id, so that neither another spool's blocks nor a row that imitates a
/// record can pass for one.
fn checksum(spool: u64, parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&spool.to_le_bytes());
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}
