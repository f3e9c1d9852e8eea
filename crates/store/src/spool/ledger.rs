//! What the spool knows about itself, apart from its records.
//!
//! It is kept in two files that are overwritten in turn. One is always whole, and neither needs
//! new space, so a spool on a full disk can still be trimmed.

use serde::{Deserialize, Serialize};

use crate::envelope::Format;
use crate::{Disk, StoreError};
use fogline_base::encoding;

pub const FORMAT: Format = Format {
    name: "spool ledger",
    magic: b"FOGLLEDG",
    version: 1,
};
pub(crate) const COPIES: [&str; 2] = ["spool-a.ledger", "spool-b.ledger"];

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    /// Rises with each write, to tell which copy is later.
    generation: u64,
    pub id: u64,
    pub boot: u32,
    /// The last record known to be synced. Without it, a cut tail would look like a torn one.
    pub synced: u64,
    pub trimmed: u64,
    /// That of the last record trimmed.
    pub resume: Option<Vec<u8>>,
    /// The copy that may be torn, because the other is safe.
    #[serde(skip)]
    spare: usize,
}

impl Ledger {
    /// The later sound copy, or a new ledger if the directory has never had a whole one.
    pub fn load(
        disk: &mut impl Disk,
        has_segments: bool,
        fresh_id: u64,
    ) -> Result<Ledger, StoreError> {
        let mut sound = Vec::new();
        let mut flaw = StoreError::Missing(disk.path(COPIES[0]));
        for (copy, name) in COPIES.into_iter().enumerate() {
            match read(disk, name) {
                Ok(Some(ledger)) => sound.push(Ledger {
                    spare: 1 - copy,
                    ..ledger
                }),
                Ok(None) => {}
                Err(damaged @ StoreError::Damaged { .. }) => flaw = damaged,
                Err(other) => return Err(other),
            }
        }
        match sound.into_iter().max_by_key(|ledger| ledger.generation) {
            Some(ledger) => {
                // It may be no further than the page cache, if only the process died.
                disk.sync(COPIES[1 - ledger.spare])?;
                disk.sync_directory()?;
                Ok(ledger)
            }
            None if has_segments || disk.size(COPIES[1])?.is_some() => Err(flaw),
            None => Ok(Ledger {
                id: fresh_id,
                ..Ledger::default()
            }),
        }
    }

    /// Writes without syncing. The kernel gathers many of these into one write to the medium.
    pub fn note(&mut self, disk: &mut impl Disk) {
        // Losing a note costs only precision in a later report, or some batches sent twice.
        self.write(disk).ok();
    }

    /// Makes both copies durable, so that either can stand in for the other.
    pub fn save(&mut self, disk: &mut impl Disk) -> Result<(), StoreError> {
        for _ in COPIES {
            self.write(disk)?;
            disk.sync(COPIES[self.spare])?;
            disk.sync_directory()?;
            self.spare = 1 - self.spare;
        }
        Ok(())
    }

    fn write(&mut self, disk: &mut impl Disk) -> Result<(), StoreError> {
        self.generation = self.generation.saturating_add(1);
        let mut bytes = FORMAT.seal(&encoding::encode(self));
        // Claims room to grow while there is some.
        bytes.resize(bytes.len().next_multiple_of(512), 0);
        disk.write(COPIES[self.spare], 0, &bytes)
    }
}

fn read(disk: &mut impl Disk, name: &str) -> Result<Option<Ledger>, StoreError> {
    if disk.size(name)?.is_none() {
        return Ok(None);
    }
    let ledger = encoding::decode(&FORMAT.read(disk, name)?.body);
    ledger.map(Some).map_err(|error| StoreError::Damaged {
        path: disk.path(name),
        reason: error.to_string(),
    })
}
