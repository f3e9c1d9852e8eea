//! The files that hold records, and a cursor that reads the sound ones in order.

use bytes::Bytes;

use super::record::{HEADER_BYTES, Header, SpoolRecord};
use crate::envelope::{self, Format};
use crate::{Disk, StoreError};

/// A segment starts with an envelope whose body is empty. Since version 2 it may end in zeros.
pub const FORMAT: Format = Format {
    name: "spool segment",
    magic: b"FOGLSEGM",
    version: 2,
};

const READ_AHEAD: usize = 32 << 10;

#[derive(Clone, Copy)]
pub struct Segment {
    /// The seq of its first record, which names it.
    pub first: u64,
    /// Where its records end. The file may go on with preallocated zeros.
    pub size: u64,
}

impl Segment {
    pub fn name(&self) -> String {
        format!("spool-{:016x}.segment", self.first)
    }

    /// All of them, oldest first.
    pub fn list(disk: &mut impl Disk) -> Result<Vec<Segment>, StoreError> {
        let mut segments = Vec::new();
        for name in disk.list()? {
            let first = name
                .get(6..22)
                .and_then(|hex| u64::from_str_radix(hex, 16).ok());
            let segment = first.map(|first| Segment { first, size: 0 });
            if let Some(segment) = segment.filter(|segment| segment.name() == name) {
                segments.push(Segment {
                    size: disk.size(&name)?.unwrap_or(0),
                    ..segment
                });
            }
        }
        segments.sort_by_key(|segment| segment.first);
        Ok(segments)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Position {
    /// The `first` of a segment. If that one is gone, this is the start of the next.
    pub segment: u64,
    pub offset: u64,
}

#[derive(Default)]
pub struct Cursor {
    spool: u64,
    pub position: Position,
    /// The seq of the last record passed.
    passed: u64,
    /// The record at `position`, once it has been read.
    current: Option<SpoolRecord>,
    /// Bytes from `position` on.
    ahead: Bytes,
}

impl Cursor {
    pub fn new(spool: u64) -> Cursor {
        Cursor {
            spool,
            ..Cursor::default()
        }
    }

    /// Moves to the first sound record after `seq`, and gives it. Going forward one record at a
    /// time reads nothing twice.
    pub(crate) fn seek(
        &mut self,
        disk: &mut impl Disk,
        segments: &[Segment],
        seq: u64,
    ) -> Result<Option<SpoolRecord>, StoreError> {
        let earlier = segments.partition_point(|segment| segment.first <= seq);
        let segment = segments[..earlier]
            .last()
            .map_or(0, |segment| segment.first);
        if seq < self.passed || segment > self.position.segment {
            self.enter(segment);
            self.passed = 0;
        }
        while let Some(record) = self.peek(disk, segments)? {
            if record.links.seq > seq {
                return Ok(Some(record));
            }
            self.passed = self.passed.max(record.links.seq);
            self.skip(record.size());
        }
        Ok(None)
    }

    fn peek(
        &mut self,
        disk: &mut impl Disk,
        segments: &[Segment],
    ) -> Result<Option<SpoolRecord>, StoreError> {
        let behind = segments.partition_point(|segment| segment.first < self.position.segment);
        for segment in &segments[behind..] {
            if segment.first != self.position.segment {
                self.enter(segment.first);
            }
            if self.current.is_none() {
                self.current = self.find_record(disk, segment)?;
            }
            if self.current.is_some() {
                return Ok(self.current.clone());
            }
        }
        Ok(None)
    }

    fn find_record(
        &mut self,
        disk: &mut impl Disk,
        segment: &Segment,
    ) -> Result<Option<SpoolRecord>, StoreError> {
        if self.position.offset == 0 {
            // Any damage here leaves the records readable.
            if let Err(newer @ StoreError::Newer { .. }) = FORMAT.read(disk, &segment.name()) {
                return Err(newer);
            }
            self.skip(envelope::HEADER_BYTES as u64);
        }
        while let Some(&bytes) = self.fill(disk, segment, HEADER_BYTES)?.first_chunk() {
            let Some(header) = Header::parse(self.spool, &bytes) else {
                // A header starts with its seq, which is never 0.
                let zeros = self.ahead.iter().take_while(|&&byte| byte == 0).count();
                self.skip(zeros.saturating_sub(size_of::<u64>() - 1).max(1) as u64);
                continue;
            };
            let size = HEADER_BYTES + header.body_bytes;
            let end = self.fill(disk, segment, size)?.len().min(size);
            let body = self.ahead.slice(HEADER_BYTES.min(end)..end);
            // A renamed segment would put records where no search by seq looks for them.
            let belongs = |record: &SpoolRecord| end == size && record.links.seq >= segment.first;
            match header.with_body(self.spool, body).filter(belongs) {
                Some(record) => return Ok(Some(record)),
                None => self.skip(end as u64),
            }
        }
        self.skip(segment.size.saturating_sub(self.position.offset));
        Ok(None)
    }

    /// At least `wanted` bytes from here on, if the segment has them.
    fn fill(
        &mut self,
        disk: &mut impl Disk,
        segment: &Segment,
        wanted: usize,
    ) -> Result<&[u8], StoreError> {
        // Past `size` lie only zeros or a failed append, which the next one overwrites.
        let left = segment.size.saturating_sub(self.position.offset);
        if (self.ahead.len() as u64) < left.min(wanted as u64) {
            let length = left.min(wanted.max(READ_AHEAD) as u64) as usize;
            self.ahead = disk
                .read(&segment.name(), self.position.offset, length)?
                .into();
        }
        Ok(&self.ahead)
    }

    fn enter(&mut self, segment: u64) {
        self.position = Position { segment, offset: 0 };
        (self.current, self.ahead) = (None, Bytes::new());
    }

    fn skip(&mut self, bytes: u64) {
        self.position.offset += bytes;
        self.current = None;
        self.ahead = self
            .ahead
            .slice(bytes.min(self.ahead.len() as u64) as usize..);
    }
}
