//! One record as it lies in a segment's file.

use bytes::{Buf, BufMut};
use fogline_base::segment::Stream;
use fogline_base::spans::Span;

use crate::envelope::checksum;

pub(super) const HEADER_BYTES: usize = 5 * 8 + 4 + 4;

/// What a reader can choose records by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Label {
    pub stream: Stream,
    /// Never lower than that of the record before.
    pub position: u64,
    /// Its meaning is the stream's own.
    pub place: u64,
    pub times: Span,
}

impl Label {
    pub(super) fn write(&self, body: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.put_u64_le(self.stream);
        out.put_u64_le(self.position);
        out.put_u64_le(self.place);
        out.put_i64_le(self.times.first);
        out.put_i64_le(self.times.last);
        out.put_u32_le(body.len() as u32);
        out.put_u32_le(checksum(&out[start..], body));
        out.put_slice(body);
    }

    /// The record at the start of `bytes` and its body, unless it is damaged.
    pub(super) fn parse(bytes: &[u8]) -> Option<(Label, &[u8])> {
        let (header, rest) = bytes.split_at_checked(HEADER_BYTES)?;
        let mut fields = header;
        let label = Label {
            stream: fields.get_u64_le(),
            position: fields.get_u64_le(),
            place: fields.get_u64_le(),
            times: Span::new(fields.get_i64_le(), fields.get_i64_le()),
        };
        let body = rest.get(..fields.get_u32_le() as usize)?;
        let is_sound = fields.get_u32_le() == checksum(&header[..HEADER_BYTES - 4], body);
        is_sound.then_some((label, body))
    }
}
