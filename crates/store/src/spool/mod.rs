//! A durable queue of batches, each kept until its receiver has it for good.
//!
//! A seq is `boot << 32 | n`. Each opening counts a new boot, so a seq that may have been sent is
//! never given to another batch, whatever has become of the tail.

mod ledger;
mod record;
mod recovery;
mod segment;
#[cfg(test)]
mod tests;

use bytes::Bytes;

use ledger::Ledger;
use record::{Links, MAX_BODY_BYTES};
pub use recovery::{Damage, Recovery};
use segment::{Cursor, Segment};

use super::{Disk, StoreError};

/// Space comes back a segment at a time, so small spools have small segments.
const SEGMENTS_IN_LIMIT: u64 = 8;
const MIN_SEGMENT_BYTES: u64 = 256;
const MAX_SEGMENT_BYTES: u64 = 4 << 20;

/// Bounds the copy of the unsynced records, however seldom the owner syncs.
const MAX_UNSYNCED_BYTES: usize = 1 << 20;

/// How far ahead of its records a segment is filled with zeros.
const PREALLOCATED_BYTES: u64 = 64 << 10;
/// Preallocation writes each byte twice, which for a larger group costs more than it saves.
const MAX_SMALL_GROUP_BYTES: usize = 8 << 10;

pub struct Spool<D> {
    disk: D,
    limit: u64,
    ledger: Ledger,
    /// Oldest first. Only the last has unsynced records.
    segments: Vec<Segment>,
    next_seq: u64,
    /// The seq of the last record appended.
    last: u64,
    /// The end of the last segment. A failed sync may drop these bytes from the page cache and let
    /// the next one succeed, so they are written again in between.
    unsynced: Vec<u8>,
    sync_failed: bool,
    /// The offset in the last segment up to which preallocation has been tried.
    preallocated: u64,
    disk_full: bool,
    /// Whether the last segment takes no more records.
    is_sealed: bool,
    /// At the first record that is not trimmed.
    head: Cursor,
    reader: Cursor,
    /// Known ranges, so that a replay does not report them again.
    known_damage: Vec<Damage>,
    new_damage: Vec<Damage>,
}

impl<D: Disk> Spool<D> {
    /// Whether a spool has ever been opened in this directory.
    pub fn exists(disk: &mut D) -> Result<bool, StoreError> {
        Ok(disk.size(ledger::COPIES[0])?.is_some() || disk.size(ledger::COPIES[1])?.is_some())
    }

    /// `fresh_id` is used only if the directory has no spool yet.
    pub fn open(mut disk: D, limit: u64, fresh_id: u64) -> Result<(Self, Recovery), StoreError> {
        let mut segments = Segment::list(&mut disk)?;
        let mut ledger = Ledger::load(&mut disk, !segments.is_empty(), fresh_id)?;
        let (last, recovery) = recovery::recover(&mut disk, &mut segments, &ledger)?;
        ledger.synced = last;
        let mut spool = Spool {
            head: Cursor::new(ledger.id),
            reader: Cursor::new(ledger.id),
            disk,
            limit,
            ledger,
            segments,
            next_seq: 0,
            last,
            unsynced: Vec::new(),
            sync_failed: false,
            preallocated: 0,
            disk_full: false,
            is_sealed: false,
            known_damage: recovery.damage.clone(),
            new_damage: Vec::new(),
        };
        spool.begin_boot()?;
        spool
            .head
            .seek(&mut spool.disk, &spool.segments, spool.ledger.trimmed)?;
        spool.release()?;
        Ok((spool, recovery))
    }

    /// Puts further records in a new segment, where no write of an earlier owner can land.
    pub fn seal(&mut self) {
        self.is_sealed = true;
    }

    /// Made once for a directory: a new id is a new incarnation of the edge.
    pub fn id(&self) -> u64 {
        self.ledger.id
    }

    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// The seq of the last synced record, or 0.
    pub fn synced(&self) -> u64 {
        self.ledger.synced
    }

    /// Every record up to this seq is gone.
    pub fn trimmed(&self) -> u64 {
        self.ledger.trimmed
    }

    /// The size of the records that are not trimmed.
    pub fn bytes(&self) -> u64 {
        if self.ledger.trimmed >= self.last {
            return 0;
        }
        let head = self.head.position;
        let untrimmed = |segment: &Segment| match segment.first == head.segment {
            true => segment.size.saturating_sub(head.offset),
            false => segment.size,
        };
        let segments = self
            .segments
            .iter()
            .filter(|segment| segment.first >= head.segment);
        segments.map(untrimmed).sum()
    }

    /// Whether the limit is reached. It is for the owner to stop appending.
    pub fn is_full(&self) -> bool {
        self.bytes() >= self.limit.max(1)
    }

    /// Whether it is time to ask for a trim: over half of the limit is used, or the disk is full.
    pub fn is_filling(&self) -> bool {
        self.bytes() > if self.disk_full { 0 } else { self.limit / 2 }
    }

    /// Adds a batch, with what its source needs to go on after it, and gives its seq. After an
    /// error the batch is not in the spool, and may be offered again.
    pub fn append(&mut self, payload: &[u8], resume: &[u8]) -> Result<u64, StoreError> {
        let size = payload.len() + resume.len();
        if size > MAX_BODY_BYTES {
            return Err(StoreError::TooLarge {
                size,
                limit: MAX_BODY_BYTES,
            });
        }
        if self.disk_full {
            self.release()?;
        }
        let appended = self.write_record(payload, resume);
        self.disk_full = appended.as_ref().is_err_and(StoreError::is_full);
        appended
    }

    /// Makes every record so far durable with one sync, or with none if there is nothing new.
    pub fn sync(&mut self) -> Result<(), StoreError> {
        let Some(segment) = self.segments.last().filter(|_| !self.unsynced.is_empty()) else {
            return Ok(());
        };
        let (name, end) = (segment.name(), segment.size);
        let start = end - self.unsynced.len() as u64;
        if std::mem::replace(&mut self.sync_failed, true) {
            self.disk.write(&name, start, &self.unsynced)?;
        }
        self.preallocate(&name, end);
        self.disk.sync(&name)?;
        if start == 0 {
            self.disk.sync_directory()?;
        }
        (self.sync_failed, self.unsynced) = (false, Vec::new());
        self.ledger.synced = self.last;
        self.ledger.note(&mut self.disk);
        Ok(())
    }

    /// A sync of a file that has grown also commits the file system's journal, which costs several
    /// times as much as a small group. So a sync that must do that makes room for the next ones.
    /// It takes real zeros: the first write to a block from `fallocate` is journalled too.
    fn preallocate(&mut self, name: &str, end: u64) {
        let target = (end + PREALLOCATED_BYTES).min(self.segment_bytes());
        let is_small = self.unsynced.len() <= MAX_SMALL_GROUP_BYTES;
        if is_small && (self.preallocated..target).contains(&end) {
            self.preallocated = target;
            let zeros = vec![0; (target - end) as usize];
            if self.disk.write(name, end, &zeros).is_err() {
                // The records do not need it, and other files may need the last of the space.
                self.disk.truncate(name, end).ok();
            }
        }
    }

    /// The first synced record after `seq` that is neither trimmed nor damaged.
    pub fn read_after(&mut self, seq: u64) -> Result<Option<(u64, Bytes)>, StoreError> {
        let (after, synced) = (seq.max(self.ledger.trimmed), self.ledger.synced);
        if after >= synced {
            return Ok(None);
        }
        let record = self.reader.seek(&mut self.disk, &self.segments, after)?;
        let record = record.filter(|record| record.links.seq <= synced);
        let through = record
            .as_ref()
            .map_or(synced, |record| record.links.previous);
        let covers = |known: &Damage| known.after <= after && through <= known.through;
        if through > after && !self.known_damage.iter().any(covers) {
            self.known_damage.push(Damage { after, through });
            self.new_damage.push(Damage { after, through });
        }
        if record.is_none() && self.last == synced {
            // Nobody can acknowledge a lost tail, so the spool must not wait for that.
            (self.last, self.ledger.synced) = (after, after);
        }
        Ok(record.map(|record| (record.links.seq, record.payload)))
    }

    /// The damage that reading has come across since the last call.
    pub fn take_damage(&mut self) -> Vec<Damage> {
        std::mem::take(&mut self.new_damage)
    }

    /// Drops the synced records up to `through`. A power cut may bring some of them back.
    pub fn trim(&mut self, through: u64) -> Result<(), StoreError> {
        let through = through.min(self.ledger.synced);
        if through <= self.ledger.trimmed {
            return self.release();
        }
        let resume = self.last_resume(through)?;
        self.head.seek(&mut self.disk, &self.segments, through)?;
        if let Some(resume) = resume {
            self.ledger.resume = Some(resume.into());
        }
        self.ledger.trimmed = through;
        self.ledger.note(&mut self.disk);
        self.known_damage.retain(|damage| damage.through > through);
        self.release()
    }

    /// That of the last sound record to be trimmed.
    fn last_resume(&mut self, through: u64) -> Result<Option<Bytes>, StoreError> {
        let exact = self
            .head
            .seek(&mut self.disk, &self.segments, through - 1)?;
        if let Some(record) = exact.filter(|record| record.links.seq == through) {
            return Ok(Some(record.resume));
        }
        let (mut seq, mut resume) = (self.ledger.trimmed, None);
        while let Some(record) = self.head.seek(&mut self.disk, &self.segments, seq)?
            && record.links.seq <= through
        {
            (seq, resume) = (record.links.seq, Some(record.resume));
        }
        Ok(resume)
    }

    /// Removes the segments that hold only trimmed records. The last is spared while it has room:
    /// replacing it after every trim would cost several syncs each time.
    fn release(&mut self) -> Result<(), StoreError> {
        let trimmed = self.ledger.trimmed;
        let spent = if trimmed >= self.last
            && self.unsynced.is_empty()
            && (self.disk_full || self.needs_segment())
        {
            self.segments.len()
        } else {
            let begun = self
                .segments
                .partition_point(|segment| segment.first <= trimmed.saturating_add(1));
            begun.saturating_sub(1)
        };
        if spent > 0 {
            // First, or the next start would report these records as lost.
            self.ledger.save(&mut self.disk)?;
        }
        for _ in 0..spent {
            self.disk.remove(&self.segments[0].name())?;
            self.segments.remove(0);
        }
        Ok(())
    }

    /// The size at which a segment is closed.
    fn segment_bytes(&self) -> u64 {
        (self.limit / SEGMENTS_IN_LIMIT).clamp(MIN_SEGMENT_BYTES, MAX_SEGMENT_BYTES)
    }

    fn needs_segment(&self) -> bool {
        let enough = self.segment_bytes();
        self.is_sealed || self.segments.last().is_none_or(|last| last.size >= enough)
    }

    fn write_record(&mut self, payload: &[u8], resume: &[u8]) -> Result<u64, StoreError> {
        if self.next_seq as u32 == u32::MAX {
            self.begin_boot()?;
        }
        let current = self
            .segments
            .last()
            .copied()
            .filter(|_| !self.needs_segment());
        if current.is_none() || self.unsynced.len() >= MAX_UNSYNCED_BYTES {
            self.sync()?;
        }
        let (seq, start) = (self.next_seq, self.unsynced.len());
        let mut segment = current.unwrap_or_else(|| {
            self.unsynced.extend(segment::FORMAT.header(&[]));
            self.preallocated = 0;
            Segment {
                first: seq,
                size: 0,
            }
        });
        let links = Links {
            seq,
            previous: self.last,
            after_sync: start == 0,
        };
        record::write(&mut self.unsynced, self.ledger.id, links, payload, resume);

        let (name, bytes) = (segment.name(), &self.unsynced[start..]);
        if let Err(error) = self.disk.write(&name, segment.size, bytes) {
            self.unsynced.truncate(start);
            // Only to free the space: a part of a record is never read.
            self.disk.truncate(&name, segment.size).ok();
            return Err(error);
        }
        segment.size += bytes.len() as u64;
        self.segments.pop_if(|last| last.first == segment.first);
        self.segments.push(segment);
        (self.last, self.next_seq, self.is_sealed) = (seq, seq + 1, false);
        Ok(seq)
    }

    fn begin_boot(&mut self) -> Result<(), StoreError> {
        let latest = self.ledger.boot.max((self.last >> 32) as u32);
        self.ledger.boot = latest.checked_add(1).ok_or_else(|| StoreError::Damaged {
            path: self.disk.path(ledger::COPIES[0]),
            reason: "it has run out of boot numbers".to_owned(),
        })?;
        self.ledger.save(&mut self.disk)?;
        self.next_seq = u64::from(self.ledger.boot) << 32 | 1;
        Ok(())
    }
}
