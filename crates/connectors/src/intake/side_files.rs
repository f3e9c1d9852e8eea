//! Files that list the rows that were set aside, and why.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::format::chunk::Rejected;
use crate::format::rows::Origin;
use crate::{InputError, format::csv};
use fogline_plan::graph::Table;

const HEADER: &[u8] = b"source,line,reason,table,row\n";

/// `_rejected.csv`.
pub struct RejectedRows {
    file: Option<SideFile>,
    warned: bool,
    pub is_fatal: bool,
}

/// The table that rows belong to, and the names of its inputs.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub table: &'a Table,
    pub sources: &'a [String],
}

impl Place<'_> {
    fn entry(self, origin: Origin, reason: &str, row: &str) -> Vec<u8> {
        let line = origin.line().to_string();
        let fields = [
            self.sources[origin.input()].as_str(),
            &line,
            reason,
            &self.table.name,
            row,
        ];
        let mut entry = Vec::new();
        csv::write_texts(fields, &mut entry);
        entry
    }
}

impl RejectedRows {
    /// The file does not exist until it has a row.
    pub fn open(dir: Option<&Path>, cap: Option<u64>, keep: bool) -> Result<Self, InputError> {
        let file = dir.map(|dir| SideFile::open(dir, "_rejected", cap, keep));
        Ok(RejectedRows {
            file: file.transpose()?,
            warned: false,
            is_fatal: false,
        })
    }

    pub fn write(&mut self, place: Place, rejected: &[Rejected]) -> Result<(), InputError> {
        if let Some(first) = rejected.first().filter(|_| !self.warned) {
            let source = &place.sources[first.origin.input()];
            if self.is_fatal {
                return Err(InputError::Rejected(first.describe(source)));
            }
            self.warned = true;
            first.warn(source);
        }
        let entry = |row: &Rejected| place.entry(row.origin, &row.reason, &row.text);
        match &mut self.file {
            Some(file) => file.append(rejected.iter().map(entry)),
            None => Ok(()),
        }
    }
}

/// At half its cap the file replaces an older one, so the latest rows are always there.
struct SideFile {
    path: PathBuf,
    older: PathBuf,
    /// Only an edge has one, and an edge goes on when the file cannot be written.
    limit: Option<u64>,
    length: u64,
    /// Entries that are not in the file yet, and their size.
    waiting: VecDeque<Vec<u8>>,
    waiting_bytes: u64,
    is_failing: bool,
}

impl SideFile {
    fn open(dir: &Path, name: &str, cap: Option<u64>, keep: bool) -> Result<Self, InputError> {
        fs::create_dir_all(dir).map_err(|cause| InputError::writing(dir, cause))?;
        let (path, older) = (
            dir.join(format!("{name}.csv")),
            dir.join(format!("{name}.old.csv")),
        );
        for stale in [&path, &older]
            .into_iter()
            .filter(|path| !keep && path.exists())
        {
            fs::remove_file(stale).map_err(|cause| InputError::writing(stale, cause))?;
        }
        Ok(SideFile {
            length: path.metadata().map_or(0, |file| file.len()),
            path,
            older,
            limit: cap.map(|cap| cap / 2),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            is_failing: false,
        })
    }

    fn append(&mut self, entries: impl Iterator<Item = Vec<u8>>) -> Result<(), InputError> {
        for entry in entries {
            self.waiting_bytes += entry.len() as u64;
            self.waiting.push_back(entry);
        }
        let outcome = self.write_waiting();
        let was_failing = std::mem::replace(&mut self.is_failing, outcome.is_err());
        match (outcome, self.limit) {
            (Ok(()), _) => {}
            (Err(cause), None) => return Err(InputError::writing(&self.path, cause)),
            (Err(cause), Some(limit)) => {
                if !was_failing {
                    tracing::warn!("rows wait to be listed in {}: {cause}", self.path.display());
                }
                while self.waiting_bytes > limit {
                    self.remove_waiting(1);
                }
            }
        }
        Ok(())
    }

    fn write_waiting(&mut self) -> io::Result<()> {
        while !self.waiting.is_empty() {
            let (is_new, limit) = (self.length == 0, self.limit.unwrap_or(u64::MAX));
            let (mut lines, mut count) = (Vec::new(), 0);
            let start = self.length.max(HEADER.len() as u64);
            for entry in &self.waiting {
                if start + (lines.len() + entry.len()) as u64 > limit && (count > 0 || !is_new) {
                    break;
                }
                lines.extend(entry);
                count += 1;
            }
            if count > 0 {
                self.length = csv::append(&self.path, HEADER, &lines)?.metadata()?.len();
                self.remove_waiting(count);
            } else {
                // Someone may have tidied the file away.
                if self.path.exists() {
                    fs::rename(&self.path, &self.older)?;
                }
                self.length = 0;
            }
        }
        Ok(())
    }

    fn remove_waiting(&mut self, count: usize) {
        let removed = self.waiting.drain(..count).map(|entry| entry.len() as u64);
        self.waiting_bytes -= removed.sum::<u64>();
    }
}
