//! Finds where a spool ends after a crash, and tells a torn tail from damage.
//!
//! A gap among the records is damage if the missing ones are known to have been synced, from the
//! ledger or from a later record. Otherwise nobody was told of them, nor of any after them, and the
//! spool ends at the gap.

use std::fmt;

use bytes::Bytes;

use super::ledger::Ledger;
use super::segment::{Cursor, Position, Segment};
use crate::{Disk, StoreError};

/// Only this much is checked at the start, so that a large spool does not keep its source waiting.
/// The rest is checked as it is sent.
const CHECKED_BYTES: u64 = 64 << 20;

/// What [`Spool::open`](super::Spool::open) found.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Recovery {
    pub damage: Vec<Damage>,
    /// That of the last sound record, even if it has been trimmed.
    pub resume: Option<Vec<u8>>,
}

/// Synced batches that cannot be read back: those with `after < seq <= through`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Damage {
    pub after: u64,
    pub through: u64,
}

impl Damage {
    /// How many. If the range reaches back to an earlier boot, only the last boot's are known.
    pub fn batches(&self) -> u64 {
        self.through - self.after.max(self.through >> 32 << 32)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (boot, last) = (self.through >> 32, u64::from(self.through as u32));
        match self.batches() {
            1 => write!(f, "lost batch {last} of boot {boot}")?,
            batches => write!(
                f,
                "lost batches {} to {last} of boot {boot}",
                last + 1 - batches
            )?,
        }
        match self.after >> 32 {
            earlier if earlier == boot || boot == 1 => Ok(()),
            earlier => write!(
                f,
                ", and any between batch {} of boot {earlier} and that boot",
                self.after as u32
            ),
        }
    }
}

/// A place where the spool might end.
#[derive(Clone, Default)]
struct End {
    seq: u64,
    position: Position,
    resume: Option<Bytes>,
}

/// Cuts the segments back to the last record to keep, makes that durable, and gives its seq.
pub fn recover(
    disk: &mut impl Disk,
    segments: &mut Vec<Segment>,
    ledger: &Ledger,
) -> Result<(u64, Recovery), StoreError> {
    let mut checked = 0;
    let unchecked = segments.iter().rposition(|segment| {
        checked += segment.size;
        checked > CHECKED_BYTES
    });
    let (mut end, mut damage) = scan(
        disk,
        segments,
        ledger,
        unchecked.map_or(0, |index| segments[index].first),
    )?;
    if unchecked.is_some() && end.resume.is_none() {
        (end, damage) = scan(disk, segments, ledger, 0)?;
    }
    if end.seq < ledger.synced {
        damage.push(Damage {
            after: end.seq,
            through: ledger.synced,
        });
    }

    // If no record is left, every segment goes. Loading the ledger made their trimming durable.
    let ends_before =
        |segment: &mut Segment| end.resume.is_none() || segment.first > end.position.segment;
    while let Some(segment) = segments.pop_if(ends_before) {
        disk.remove(&segment.name())?;
    }
    if let Some(segment) = segments.last_mut() {
        segment.size = end.position.offset;
        disk.truncate(&segment.name(), segment.size)?;
        disk.sync(&segment.name())?;
    }
    disk.sync_directory()?;
    let resume = end.resume.map(Vec::from).or_else(|| ledger.resume.clone());
    Ok((end.seq, Recovery { damage, resume }))
}

fn scan(
    disk: &mut impl Disk,
    segments: &[Segment],
    ledger: &Ledger,
    from: u64,
) -> Result<(End, Vec<Damage>), StoreError> {
    let mut cursor = Cursor::new(ledger.id);
    let mut end = End {
        seq: ledger.trimmed.max(from.saturating_sub(1)),
        ..End::default()
    };
    let mut damage = Vec::new();
    let mut doubt: Option<End> = None;
    while let Some(record) = cursor.seek(disk, segments, end.seq)? {
        let links = record.links;
        if links.previous > end.seq {
            damage.push(Damage {
                after: end.seq,
                through: links.previous,
            });
            if links.previous > ledger.synced {
                doubt.get_or_insert(end);
            }
        }
        if links.after_sync {
            doubt = None;
        }
        let offset = cursor.position.offset + record.size();
        end = End {
            seq: links.seq,
            position: Position {
                offset,
                ..cursor.position
            },
            resume: Some(record.resume),
        };
    }
    let end = doubt.unwrap_or(end);
    damage.retain(|damage| damage.through < end.seq);
    Ok((end, damage))
}
