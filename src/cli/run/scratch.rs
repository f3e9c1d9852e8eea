//! The temporary journal with which `run` corrects its results, when rows can come out of order.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;

use crate::node::journal::JournalWriter;
use fogline_base::units::ByteSize;
use fogline_connectors::room;
use fogline_plan::engine::{History, Retention};
use fogline_store::{FileDisk, Outbox};

/// For a run that has no end.
const LIVE_RETENTION: Duration = Duration::from_secs(30 * 86_400);
const MAX_LIVE_BYTES: u64 = 1_000_000_000;

pub struct Scratch {
    pub journal: JournalWriter<FileDisk>,
    /// For the files whose rows are replaced: in the folder of results, or else here until they are printed.
    pub outbox: Outbox<FileDisk>,
    pub retention: Retention,
    pub folder: TempDir,
}

impl Scratch {
    pub fn create(out: Option<&Path>, is_live: bool) -> anyhow::Result<Self> {
        let (journal, disk, folder) = temporary_journal()?;
        let out = out.map(FileDisk::public).transpose()?;
        let out = out.map_or_else(|| disk.clone(), FileDisk::temporary);
        let size = ByteSize(MAX_LIVE_BYTES.min(room(folder.path()) / 4));
        Ok(Scratch {
            journal,
            outbox: Outbox::open(out, disk.clone(), disk, Default::default())?,
            retention: match is_live {
                true => Retention::new(LIVE_RETENTION, size),
                false => Retention::FOREVER,
            },
            folder,
        })
    }

    /// A file of results that wait here to be printed.
    pub fn open(&self, name: &str) -> io::Result<File> {
        File::options()
            .read(true)
            .write(true)
            .open(self.folder.path().join(name))
    }
}

/// It lasts as long as its folder.
pub fn temporary_journal() -> anyhow::Result<(JournalWriter<FileDisk>, FileDisk, TempDir)> {
    let folder = TempDir::with_prefix("fogline-").context("cannot create a temporary folder")?;
    let disk = FileDisk::existing(folder.path())?.temporary();
    let journal = JournalWriter::open(disk.clone(), Default::default(), &History::default())?;
    Ok((journal, disk, folder))
}
