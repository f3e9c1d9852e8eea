//! Files that are replaced whole: after any crash they hold the old contents or the new.

use super::envelope::{Contents, Format};
use super::outbox::COMMITTED;
use super::{Disk, StoreError};

/// Exists once a checkpoint has, so that a lost one is not taken for a first start.
const WITNESS: &str = "checkpoint.expected";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Document {
    /// The cloud's progress, state and result positions.
    Checkpoint,
    /// An edge's last job, with which it can spool before it has an uplink.
    Job,
    /// The columns of the tables whose batches an edge's spool may hold.
    Tables,
    /// The name under which other systems keep an edge's messages while it is away.
    Session,
    /// The cloud's listed topics, where they live, and their pins.
    Topics,
    /// What a fog's uplink has carried this month.
    Quota,
}

impl Document {
    /// All the files that a cloud keeps in its data directory.
    pub(super) const CLOUD_FILES: [&str; 4] = ["checkpoint", WITNESS, COMMITTED, "topics"];

    /// The format's name is also the file's.
    fn format(self) -> Format {
        let (name, magic, version) = match self {
            Document::Checkpoint => ("checkpoint", b"FOGLCKPT", 3),
            Document::Job => ("job", b"FOGLEJOB", 1),
            Document::Tables => ("tables", b"FOGLTABL", 1),
            Document::Session => ("session", b"FOGLSESS", 1),
            Document::Topics => ("topics", b"FOGLTOPC", 1),
            Document::Quota => ("quota", b"FOGLQUOT", 1),
        };
        Format {
            name,
            magic,
            version,
        }
    }

    /// `None` if it has never been saved.
    pub fn load(disk: &mut impl Disk, kind: Document) -> Result<Option<Contents>, StoreError> {
        let body = Document::peek(disk, kind)?;
        if body.is_some() {
            // A process may have been killed halfway through `save`, and we are about to act on this.
            kind.settle(disk)?;
        }
        Ok(body)
    }

    /// Like [`load`](Self::load), but it writes nothing, so what it gives may not be durable yet.
    pub fn peek(disk: &mut impl Disk, kind: Document) -> Result<Option<Contents>, StoreError> {
        let format = kind.format();
        if disk.size(format.name)?.is_none() {
            if kind == Document::Checkpoint && disk.size(WITNESS)?.is_some() {
                return Err(StoreError::Missing(disk.path(format.name)));
            }
            return Ok(None);
        }
        format.read(disk, format.name).map(Some)
    }

    pub fn save(disk: &mut impl Disk, kind: Document, body: &[u8]) -> Result<(), StoreError> {
        let format = kind.format();
        let draft = format!("{}.new", format.name);
        // In one write, so that a draft which the next leader deletes cannot come back in part.
        let written = (disk.truncate(&draft, 0))
            .and_then(|()| disk.write(&draft, 0, &format.seal(body)))
            .and_then(|()| disk.sync(&draft));
        if written.is_err() {
            // Frees the space if it can. The first error is the one to report.
            disk.remove(&draft).ok();
            return written;
        }
        disk.rename(&draft, format.name)?;
        kind.settle(disk)
    }

    fn settle(self, disk: &mut impl Disk) -> Result<(), StoreError> {
        disk.sync_directory()?;
        if self == Document::Checkpoint && disk.size(WITNESS)?.is_none() {
            disk.truncate(WITNESS, 0)?;
            disk.sync_directory()?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::Document::Checkpoint;
    use super::*;
    use crate::MemoryDisk;
    use crate::envelope::HEADER_BYTES;

    fn saved(body: &[u8]) -> MemoryDisk {
        let mut disk = MemoryDisk::new();
        Document::save(&mut disk, Checkpoint, body).unwrap();
        disk
    }

    fn complaint(mut disk: MemoryDisk) -> String {
        Document::load(&mut disk, Checkpoint)
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn a_power_cut_at_any_step_leaves_the_old_or_the_new() {
        let mut lost = 0;
        for (seed, steps) in (0..40).flat_map(|seed| (0..28).map(move |steps| (seed, steps))) {
            let mut disk = MemoryDisk::new();
            disk.fail_after(steps);
            let save =
                |n: &u8| Document::save(&mut disk, Checkpoint, &vec![*n; 9 - *n as usize]).is_ok();
            let done = (1..).take_while(save).count();
            lost += disk.cut_power(&mut Rng::with_seed(seed));

            let body = Document::load(&mut disk, Checkpoint).unwrap();
            let found = body.map_or(0, |file| file.body[0] as usize);
            assert!(
                found == done || found == done + 1,
                "seed {seed}, {steps} steps"
            );
        }
        assert!(lost > 0);
    }

    #[test]
    fn any_flipped_byte_or_cut_is_an_error() {
        for offset in 0..HEADER_BYTES as u64 + 5 {
            let (mut flipped, mut cut) = (saved(b"state"), saved(b"state"));
            let byte = flipped.read("checkpoint", offset, 1).unwrap()[0];
            flipped.write("checkpoint", offset, &[!byte]).unwrap();
            cut.truncate("checkpoint", offset).unwrap();
            assert!(complaint(flipped).starts_with("checkpoint is damaged"));
            assert!(complaint(cut).starts_with("checkpoint is damaged: it is cut short"));
        }
    }

    #[test]
    fn a_lost_checkpoint_is_not_a_fresh_start() {
        let mut disk = saved(b"state");
        disk.remove("checkpoint").unwrap();
        assert_eq!(Document::load(&mut disk, Document::Job).unwrap(), None);
        assert!(complaint(disk).starts_with("checkpoint is missing"));
    }

    #[test]
    fn a_newer_version_is_refused_by_name() {
        let mut disk = MemoryDisk::new();
        let newer = Format {
            version: 99,
            ..Checkpoint.format()
        };
        disk.write("checkpoint", 0, &newer.seal(b"state")).unwrap();
        assert!(complaint(disk).contains("checkpoint format version 99"));
    }

    #[test]
    fn a_full_disk_keeps_the_old_contents_and_its_space() {
        let mut disk = saved(b"old");
        let used = disk.used();
        disk.set_capacity(used + 50);
        assert!(
            Document::save(&mut disk, Checkpoint, &[0; 99])
                .unwrap_err()
                .is_full()
        );
        assert_eq!(disk.used(), used);
        assert_eq!(
            Document::load(&mut disk, Checkpoint).unwrap().unwrap().body,
            b"old"
        );
    }
}
