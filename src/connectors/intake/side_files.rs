//! `_late.csv` and `_rejected.csv`: the rows that were set aside, and why.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::connectors::format::chunk::Rejected;
use crate::connectors::format::rows::{Origin, Rows};
use crate::connectors::format::values::Cells;
use crate::connectors::{InputError, format::csv};
use crate::graph::Table;

const HEADER: &[u8] = b"source,line,reason,table,row\n";
const LATE: &str = "late: more than max_delay behind the trusted time";

pub struct SideFiles {
    late: Option<SideFile>,
    rejected: Option<SideFile>,
    warned: bool,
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
            &self.sources[origin.input()],
            &line,
            reason,
            &self.table.name,
            row,
        ];
        let mut entry = Vec::new();
        csv::write_line(fields.map(|field| Some(field.as_bytes())), &mut entry);
        entry
    }
}

impl SideFiles {
    /// Neither file exists until it has a row.
    pub fn open(dir: Option<&Path>, cap: Option<u64>, keep: bool) -> Result<Self, InputError> {
        let open = |name| {
            dir.map(|dir| SideFile::open(dir, name, cap, keep))
                .transpose()
        };
        Ok(SideFiles {
            late: open("_late")?,
            rejected: open("_rejected")?,
            warned: false,
        })
    }

    pub fn write(
        &mut self,
        place: Place,
        late: &Rows,
        rejected: &[Rejected],
    ) -> Result<(), InputError> {
        if let Some(first) = rejected.first().filter(|_| !self.warned) {
            self.warned = true;
            first.warn(&place.sources[first.origin.input()]);
        }
        if let Some(file) = &mut self.rejected {
            file.append(
                rejected
                    .iter()
                    .map(|row| place.entry(row.origin, &row.reason, &row.text)),
            )?;
        }
        if let Some(file) = self.late.as_mut().filter(|_| !late.is_empty()) {
            let columns = Cells::of_batch(&place.table.schema, late.with_origins());
            file.append(late.origins().enumerate().map(|(row, origin)| {
                let text = csv::row_text(&columns, row);
                place.entry(origin, LATE, &String::from_utf8_lossy(&text))
            }))?;
        }
        Ok(())
    }
}

/// At half its cap the file replaces an older one, so the latest rows are always there.
struct SideFile {
    path: PathBuf,
    older: PathBuf,
    limit: u64,
    length: u64,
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
        let length = path.metadata().map_or(0, |file| file.len());
        Ok(SideFile {
            path,
            older,
            limit: cap.map_or(u64::MAX, |cap| cap / 2),
            length,
        })
    }

    fn append(&mut self, entries: impl Iterator<Item = Vec<u8>>) -> Result<(), InputError> {
        self.try_append(entries)
            .map_err(|cause| InputError::writing(&self.path, cause))
    }

    fn try_append(&mut self, entries: impl Iterator<Item = Vec<u8>>) -> io::Result<()> {
        let mut pending = Vec::new();
        for entry in entries {
            if self.length > 0 && self.length + entry.len() as u64 > self.limit {
                self.flush(&std::mem::take(&mut pending))?;
                // Someone may have tidied the file away.
                if self.path.exists() {
                    fs::rename(&self.path, &self.older)?;
                }
                self.length = 0;
            }
            self.length += (entry.len() + if self.length == 0 { HEADER.len() } else { 0 }) as u64;
            pending.extend(entry);
        }
        self.flush(&pending)
    }

    fn flush(&self, entries: &[u8]) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let mut file = File::options().create(true).append(true).open(&self.path)?;
        if file.metadata()?.len() == 0 {
            file.write_all(HEADER)?;
        }
        file.write_all(entries)
    }
}
