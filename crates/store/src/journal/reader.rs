//! Reads a journal as it was at one moment, on any thread.

use std::sync::Arc;

use fogline_base::segment::Segment;

use super::record::{self, Label};
use super::{BLOB, Log};
use crate::envelope::HEADER_BYTES;
use crate::{Disk, StoreError};

#[derive(Clone)]
pub struct JournalReader<D> {
    pub(super) disk: D,
    /// Oldest first.
    pub segments: Vec<Arc<Segment>>,
}

/// Where a record is.
#[derive(Clone, Copy)]
pub struct Address {
    pub segment: u64,
    offset: u64,
    bytes: usize,
}

impl<D: Disk> JournalReader<D> {
    /// Gives `visit` each record of one of a segment's logs, in order, with its body.
    pub fn scan(
        &mut self,
        segment: &Segment,
        log: Log,
        mut visit: impl FnMut(Label, Address, &[u8]) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let (name, length) = (
            log.file(segment.number),
            segment.bytes[log as usize] as usize,
        );
        let bytes = self.disk.read(&name, 0, length)?;
        let mut offset = HEADER_BYTES;
        while offset < length {
            let record = bytes.get(offset..).and_then(Label::parse);
            let (label, body) = record.ok_or_else(|| self.damaged(&name))?;
            let address = Address {
                segment: segment.number,
                offset: offset as u64,
                bytes: record::HEADER_BYTES + body.len(),
            };
            visit(label, address, body)?;
            offset += address.bytes;
        }
        Ok(())
    }

    /// The body of a record that [`scan`](Self::scan) has found.
    pub fn read(&mut self, log: Log, address: Address) -> Result<Vec<u8>, StoreError> {
        let name = log.file(address.segment);
        let bytes = self.disk.read(&name, address.offset, address.bytes)?;
        let (_, body) = Label::parse(&bytes).ok_or_else(|| self.damaged(&name))?;
        Ok(body.to_vec())
    }

    pub fn read_blob(&mut self, name: &str) -> Result<Vec<u8>, StoreError> {
        super::read_blob(&mut self.disk, &BLOB, name)
    }

    pub fn damaged(&self, name: &str) -> StoreError {
        StoreError::Damaged {
            path: self.disk.path(name),
            reason: "a record is cut short or wrong".into(),
        }
    }
}
