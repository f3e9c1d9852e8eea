//! Records in numbered segments that can be found by their times, and whole files beside them.
//!
//! The journal commits nothing itself. A checkpoint holds its [`JournalState`], and whatever has been
//! written since the last one is dropped when it is opened. No file is ever written again once
//! another process may have had it open, so a leader that wakes up late can damage none.

mod reader;
mod record;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use fogline_base::encoding;
use fogline_base::segment::Segment;
use fogline_base::spans::Spans;
use serde::{Deserialize, Serialize};

pub use self::reader::{Address, JournalReader};
pub use self::record::Label;
use super::envelope::Format;
use super::{Disk, StoreError};

/// The folder that a cloud keeps it in.
pub const JOURNAL: &str = "journal";

/// Of one stream in one segment.
const MAX_SPANS: usize = 8;

/// Records wait in memory until there are this many bytes of them.
const BUFFER_BYTES: usize = 1 << 20;

const SEGMENT: Format = Format {
    name: "journal segment",
    magic: b"FOGLJRNL",
    version: 1,
};
const SUMMARY: Format = Format {
    name: "journal summary",
    magic: b"FOGLJSUM",
    version: 1,
};
const BLOB: Format = Format {
    name: "journal file",
    magic: b"FOGLJBLB",
    version: 1,
};

/// A segment has a file for each, since they are read at different times.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Log {
    Rows,
    Results,
}

impl Log {
    const BOTH: [Log; 2] = [Log::Rows, Log::Results];

    pub fn file(self, segment: u64) -> String {
        match self {
            Log::Rows => format!("{segment:012}.rows"),
            Log::Results => format!("{segment:012}.results"),
        }
    }
}

fn summary_file(segment: u64) -> String {
    format!("{segment:012}.summary")
}

/// The journal's part of a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JournalState {
    /// Those before it have their summaries in files.
    last: Segment,
    blobs: BTreeSet<String>,
}

impl JournalState {
    /// The numbers that follow `prefix` in the names of its blobs, in order.
    pub fn numbered_blobs(&self, prefix: &str) -> BTreeSet<u64> {
        let number = |name: &String| name.strip_prefix(prefix)?.parse().ok();
        self.blobs.iter().filter_map(number).collect()
    }
}

pub struct Journal<D> {
    disk: D,
    closed: Vec<Arc<Segment>>,
    open: Segment,
    blobs: BTreeSet<String>,
    /// For each log, the records that are not in its file yet.
    buffers: [Vec<u8>; 2],
    unsynced: BTreeSet<String>,
    has_new_files: bool,
    /// They are removed once a checkpoint without them is saved.
    obsolete: Vec<String>,
}

impl<D: Disk + Clone> Journal<D> {
    /// The segments before `first` are no longer needed. Other files are left if they are `foreign`.
    pub fn open(
        mut disk: D,
        state: JournalState,
        first: u64,
        is_foreign: impl Fn(&str) -> bool,
    ) -> Result<Self, StoreError> {
        let JournalState { last, blobs } = state;
        let mut closed = Vec::new();
        for number in first..last.number {
            let name = summary_file(number);
            let summary = encoding::decode(&read_blob(&mut disk, &SUMMARY, &name)?);
            closed.push(Arc::new(summary.map_err(|error| StoreError::Damaged {
                path: disk.path(&name),
                reason: error.to_string(),
            })?));
        }
        let end = last.number.saturating_add(u64::from(last.size() > 0));
        for name in disk.list()? {
            let number = name
                .split_once('.')
                .and_then(|(number, _)| number.parse().ok());
            let is_kept = number.is_some_and(|number| (first..end).contains(&number));
            if !is_kept && !blobs.contains(&name) && !is_foreign(&name) {
                disk.remove(&name)?;
            }
        }
        let mut journal = Journal {
            disk,
            closed,
            open: last,
            blobs,
            buffers: Default::default(),
            unsynced: BTreeSet::new(),
            has_new_files: false,
            obsolete: Vec::new(),
        };
        journal.close_segment()?;
        journal.drop_before(first)?;
        Ok(journal)
    }

    /// Starts another segment if the open one has `bytes`, or got its first record by `begun`.
    pub fn close_segment_at(&mut self, bytes: u64, begun: i64) -> Result<(), StoreError> {
        match self.open.size() >= bytes || self.open.begun <= begun {
            true => self.close_segment(),
            false => Ok(()),
        }
    }

    fn close_segment(&mut self) -> Result<(), StoreError> {
        if self.open.size() == 0 {
            return Ok(());
        }
        self.write_buffers()?;
        let summary = SUMMARY.seal(&encoding::encode(&self.open));
        self.create(&summary_file(self.open.number), &summary)?;
        let next = Segment {
            number: self.open.number.saturating_add(1),
            ..Segment::default()
        };
        self.closed
            .push(Arc::new(std::mem::replace(&mut self.open, next)));
        Ok(())
    }

    /// `times` are the label's, less any gaps. `wall` is in microseconds since 1970.
    pub fn append(
        &mut self,
        log: Log,
        label: Label,
        times: &Spans,
        body: &[u8],
        wall: i64,
    ) -> Result<(), StoreError> {
        let (open, buffer) = (&mut self.open, &mut self.buffers[log as usize]);
        if open.size() == 0 {
            open.begun = wall;
        }
        let before = buffer.len();
        if open.bytes[log as usize] == 0 {
            buffer.extend(SEGMENT.header(&[]));
            self.has_new_files = true;
        }
        label.write(body, buffer);
        open.bytes[log as usize] += (buffer.len() - before) as u64;
        (open.position, open.written) = (label.position, wall);
        (open.times.entry(label.stream).or_default()).cover(times.iter(), MAX_SPANS);
        match buffer.len() >= BUFFER_BYTES {
            true => self.write_buffers(),
            false => Ok(()),
        }
    }

    fn write_buffers(&mut self) -> Result<(), StoreError> {
        for log in Log::BOTH {
            let buffer = std::mem::take(&mut self.buffers[log as usize]);
            if !buffer.is_empty() {
                let name = log.file(self.open.number);
                let offset = self.open.bytes[log as usize] - buffer.len() as u64;
                self.disk.write(&name, offset, &buffer)?;
                self.unsynced.insert(name);
            }
        }
        Ok(())
    }

    /// Its name must be new, and not start with a number and a dot.
    pub fn write_blob(&mut self, name: &str, body: &[u8]) -> Result<(), StoreError> {
        self.blobs.insert(name.to_owned());
        // Apart from its header, since a snapshot is too large to copy.
        let header = BLOB.header(body);
        self.create(name, &header)?;
        self.disk.write(name, header.len() as u64, body)
    }

    fn create(&mut self, name: &str, bytes: &[u8]) -> Result<(), StoreError> {
        self.disk.remove(name)?;
        self.has_new_files = true;
        self.unsynced.insert(name.to_owned());
        self.disk.write(name, 0, bytes)
    }

    /// The others go after the next checkpoint.
    pub fn keep_blobs(&mut self, is_needed: impl Fn(&str) -> bool) {
        self.obsolete
            .extend(self.blobs.extract_if(.., |name| !is_needed(name)));
    }

    /// The segments before `first` go after the next checkpoint.
    pub fn drop_before(&mut self, first: u64) -> Result<(), StoreError> {
        if self.open.number < first {
            self.close_segment()?;
            self.open.number = first;
        }
        let count = self
            .closed
            .partition_point(|segment| segment.number < first);
        for segment in self.closed.drain(..count) {
            self.obsolete
                .extend(Log::BOTH.map(|log| log.file(segment.number)));
            self.obsolete.push(summary_file(segment.number));
        }
        Ok(())
    }

    /// The same for their rows alone.
    pub fn drop_rows_before(&mut self, first: u64) -> Result<(), StoreError> {
        if self.open.number < first {
            self.close_segment()?;
        }
        for segment in self
            .closed
            .iter_mut()
            .take_while(|segment| segment.number < first)
        {
            if segment.bytes[Log::Rows as usize] > 0 {
                Arc::make_mut(segment).bytes[Log::Rows as usize] = 0;
                self.obsolete.push(Log::Rows.file(segment.number));
            }
        }
        Ok(())
    }

    /// Makes all that has been written durable, and gives what the next checkpoint must hold.
    pub fn sync(&mut self) -> Result<JournalState, StoreError> {
        self.write_buffers()?;
        for name in std::mem::take(&mut self.unsynced) {
            self.disk.sync(&name)?;
        }
        if std::mem::take(&mut self.has_new_files) {
            self.disk.sync_directory()?;
        }
        Ok(JournalState {
            last: self.open.clone(),
            blobs: self.blobs.clone(),
        })
    }

    /// Once that checkpoint is saved.
    pub fn remove_obsolete(&mut self) -> Result<(), StoreError> {
        (self.obsolete.drain(..)).try_for_each(|name| self.disk.remove(&name))
    }

    /// It sees every record so far.
    pub fn reader(&mut self) -> Result<JournalReader<D>, StoreError> {
        self.write_buffers()?;
        let open = (self.open.size() > 0).then(|| Arc::new(self.open.clone()));
        Ok(JournalReader {
            disk: self.disk.clone(),
            segments: self.closed.iter().cloned().chain(open).collect(),
        })
    }
}

/// Of a journal that another process may have open.
pub fn peek_blob(disk: &mut impl Disk, name: &str) -> Result<Vec<u8>, StoreError> {
    read_blob(disk, &BLOB, name)
}

fn read_blob(disk: &mut impl Disk, format: &Format, name: &str) -> Result<Vec<u8>, StoreError> {
    match disk.size(name)? {
        Some(_) => format.read(disk, name).map(|file| file.body),
        None => Err(StoreError::Missing(disk.path(name))),
    }
}
