//! Keeps a fog's count of the month's bytes on disk. A thread writes it, so that no sync delays a link.

use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use tracing::warn;

use fogline_base::encoding;
use fogline_protocol::fog::Usage;
use fogline_store::{Disk, Document, FileDisk};

pub struct QuotaFile {
    usages: mpsc::Sender<Usage>,
    thread: JoinHandle<()>,
}

fn load(disk: &mut impl Disk) -> anyhow::Result<Usage> {
    let usage = Document::load(disk, Document::Quota)
        .map_err(anyhow::Error::from)
        .and_then(|file| Ok(file.map(|file| encoding::decode(&file.body)).transpose()?));
    let path = disk.path("quota");
    let path = path.display();
    let usage = usage.with_context(|| format!("remove {path} to count this month from nothing"))?;
    Ok(usage.unwrap_or_default())
}

impl QuotaFile {
    /// With what an earlier process has counted.
    pub fn open(mut disk: FileDisk) -> anyhow::Result<(Self, Usage)> {
        let usage = load(&mut disk)?;
        let (usages, to_save) = mpsc::channel::<Usage>();
        let thread = thread::Builder::new().name("quota".into()).spawn(move || {
            let mut has_failed = false;
            while let Ok(first) = to_save.recv() {
                let latest = encoding::encode(&to_save.try_iter().last().unwrap_or(first));
                let outcome = Document::save(&mut disk, Document::Quota, &latest);
                if let (Err(error), false) = (&outcome, has_failed) {
                    warn!("a restart would forget some of this month's traffic: {error}");
                }
                has_failed = outcome.is_err();
            }
        })?;
        Ok((QuotaFile { usages, thread }, usage))
    }

    pub fn save(&self, usage: Usage) {
        self.usages.send(usage).ok();
    }

    pub fn close(self, usage: Usage) {
        self.save(usage);
        drop(self.usages);
        drop(self.thread.join());
    }
}
