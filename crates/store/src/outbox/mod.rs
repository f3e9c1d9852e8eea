//! Result files in which each row appears once, whenever the process dies.
//!
//! New rows go into a checkpoint, with the offset at which they belong, before they go into their
//! file. Writing them again after a crash is then harmless. So it is with a file's corrected end.

mod committed;
mod correcting;
mod file;
mod folders;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(super) use self::committed::COMMITTED;
pub use self::correcting::{Piece, TAIL_PREFIX};
use self::file::{Append, Places, ResultFile};
use self::folders::{is_folder, is_in_folder, is_within, unslashed};
use super::{Disk, StoreError};

/// The outbox's part of a checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutboxState {
    files: BTreeMap<String, Append>,
    /// Files that are moved aside first, each with its new name.
    moves: BTreeMap<String, String>,
    /// Counts the states from 1.
    number: u64,
    places: BTreeMap<String, Places>,
    /// Files that get other contents as a whole.
    replacements: BTreeMap<String, Bytes>,
}

/// As version 2 of the checkpoint has it.
#[derive(Deserialize)]
pub struct OutboxStateV2(BTreeMap<String, Append>, BTreeMap<String, String>, u64);

impl From<OutboxStateV2> for OutboxState {
    fn from(OutboxStateV2(files, moves, number): OutboxStateV2) -> Self {
        OutboxState {
            files,
            moves,
            number,
            ..OutboxState::default()
        }
    }
}

/// As version 1 of the checkpoint has it.
#[derive(Deserialize)]
pub struct OutboxStateV1 {
    files: BTreeMap<String, Append>,
}

impl From<OutboxStateV1> for OutboxState {
    fn from(OutboxStateV1 { files }: OutboxStateV1) -> Self {
        OutboxState {
            files,
            ..OutboxState::default()
        }
    }
}

pub struct Outbox<D> {
    disk: D,
    /// Where it records which state has been committed.
    data: D,
    /// Where the new ends of corrected files wait.
    tails: D,
    files: BTreeMap<String, ResultFile>,
    moves: BTreeMap<String, String>,
    replacements: BTreeMap<String, Bytes>,
    /// The tails that are not needed after the next commit.
    spent_tails: Vec<String>,
    number: u64,
    /// Whether that record is behind the files.
    is_unrecorded: bool,
}

impl<D: Disk> Outbox<D> {
    /// Finishes the commit of the checkpoint that `state` is from. `disk` holds the result files.
    pub fn open(
        mut disk: D,
        mut data: D,
        mut tails: D,
        mut state: OutboxState,
    ) -> Result<Self, StoreError> {
        // The files cannot tell: they may have been moved away since, with those rows in them.
        let is_committed = committed::read(&mut data)? == Some(state.number);
        if is_committed {
            (state.moves, state.replacements) = Default::default();
        }
        let mut spent_tails = tails.list()?;
        spent_tails.retain(|name| name.starts_with(TAIL_PREFIX));
        spent_tails.sort();
        let mut files = BTreeMap::new();
        for (name, sealed) in state.files {
            let mut file = ResultFile {
                sealed,
                places: state.places.remove(&name).unwrap_or_default(),
                ..ResultFile::default()
            };
            // A tail is removed only once it is in its file.
            let tail = file.places.tail.as_ref();
            if is_committed
                || tail.is_some_and(|tail| spent_tails.binary_search(&tail.name).is_err())
            {
                file.finish();
            }
            file.interrupted = file.is_pending();
            files.insert(name, file);
        }
        let names = files.keys().chain(state.moves.keys());
        (names.filter(|name| !is_folder(name))).try_for_each(|name| disk.detach(name))?;
        let mut outbox = Outbox {
            disk,
            data,
            tails,
            files,
            moves: state.moves,
            replacements: state.replacements,
            spent_tails,
            number: state.number,
            is_unrecorded: false,
        };
        outbox.commit()?;
        Ok(outbox)
    }

    /// Unless `file` is known already, the next commit starts it with `header`, and moves aside
    /// whatever else has that name.
    pub fn begin(&mut self, file: &str, header: &[u8]) -> Result<(), StoreError> {
        if self.files.contains_key(file) {
            return Ok(());
        }
        let found = self.disk.read(file, 0, header.len() + 1)?;
        if !found.is_empty() && found != header && !self.is_leaving(file) {
            self.set_aside(&[file.to_owned()])?;
        }
        let mut begun = ResultFile::default();
        begun.sealed.header = Bytes::copy_from_slice(header);
        self.files.insert(file.to_owned(), begun);
        Ok(())
    }

    /// The next commit renames these files `NAME.1`, or with the next number that none has had. Rows
    /// that are staged for them follow. The same goes for folders.
    pub fn set_aside(&mut self, files: &[String]) -> Result<(), StoreError> {
        let present = self.namesakes(files)?;
        let names: BTreeSet<&str> = files.iter().map(|name| unslashed(name)).collect();
        let taken = present
            .iter()
            .chain(self.moves.values())
            .filter_map(|other| {
                let (name, number) = unslashed(other).rsplit_once('.')?;
                number.parse::<u32>().ok().filter(|_| names.contains(name))
            });
        let number = taken.max().map_or(1, |last| u64::from(last) + 1);
        for name in files {
            let (stem, slash) = name.split_at(unslashed(name).len());
            let aside = format!("{stem}.{number}{slash}");
            if present.contains(stem) && !self.moves.contains_key(name) {
                self.moves.insert(name.to_owned(), aside.clone());
            }
            if is_folder(name) {
                self.follow_folder(name, &aside);
            }
            // It would land in the file that takes this one's name.
            if self.files.contains_key(name) {
                self.replacements.remove(name);
            }
            let has_work = |file: &ResultFile| file.is_pending() || !file.staged.is_empty();
            if let Some(file) = self.files.remove(name).filter(has_work) {
                self.files.insert(aside, file);
            }
        }
        Ok(())
    }

    /// Leaves `file` as it is, and drops any rows that are not yet in it.
    pub fn forget(&mut self, file: &str) {
        self.files.remove(file);
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// Holds whole lines for a file that has been begun.
    pub fn stage(&mut self, file: &str, rows: &[u8]) {
        let file = self
            .files
            .get_mut(file)
            .expect("a file is begun before it gets rows");
        file.staged.extend_from_slice(rows);
    }

    /// The bytes that are not yet in their files.
    pub fn staged_bytes(&self) -> usize {
        let waiting = |file: &ResultFile| file.sealed.rows.len() + file.staged.len();
        self.files.values().map(waiting).sum()
    }

    /// What the next checkpoint must hold. Rows staged from now on wait for the one after.
    pub fn state(&mut self) -> OutboxState {
        let files = self.files.iter_mut().map(|(name, file)| {
            if !file.staged.is_empty() {
                // Done now so that the checkpoint has the true offset. `commit` meets any error again.
                if !self.moves.values().any(|aside| is_within(name, aside)) {
                    file.follow_edits(&mut self.disk, name).ok();
                }
                let mut rows = std::mem::take(&mut file.staged);
                rows.splice(..0, file.sealed.rows.iter().copied());
                file.sealed.rows = rows.into();
            }
            (name.clone(), file.sealed.clone())
        });
        let files = files.collect();
        let places = self.files.iter();
        self.number = self.number.wrapping_add(1);
        OutboxState {
            files,
            places: places
                .map(|(name, file)| (name.clone(), file.places.clone()))
                .collect(),
            replacements: self.replacements.clone(),
            moves: self.moves.clone(),
            number: self.number,
        }
    }

    /// Appends and syncs the rows of the last [`state`](Self::state), which must have been saved.
    /// After an error it may be called again. One file's error does not hold back the others.
    pub fn commit(&mut self) -> Result<(), StoreError> {
        self.commit_replacements(false)?;
        self.move_aside()?;
        let mut outcome = Ok(());
        for (name, file) in &mut self.files {
            if file.is_pending() {
                self.is_unrecorded = true;
                outcome = outcome.and(file.commit(&mut self.disk, name, &mut self.tails));
            }
        }
        outcome?;
        self.commit_replacements(true)?;
        if self.is_unrecorded {
            committed::write(&mut self.data, self.number)?;
            self.is_unrecorded = false;
        }
        (self.files).retain(|name, file| !is_in_folder(name) || !file.staged.is_empty());
        (self.spent_tails.drain(..)).try_for_each(|name| self.tails.remove(&name))
    }

    fn move_aside(&mut self) -> Result<(), StoreError> {
        if self.moves.is_empty() {
            return Ok(());
        }
        for (name, aside) in &self.moves {
            if is_folder(name) {
                self.disk.rename_folder(unslashed(name), unslashed(aside))?;
            } else if self.disk.size(aside)?.is_none() && self.disk.size(name)?.is_some() {
                self.disk.rename(name, aside)?;
            } else {
                // After a crash it may be a second link to the old file. A new one is written again.
                self.disk.remove(name)?;
            }
            if is_in_folder(name) {
                self.disk.sync_folders(name)?;
            }
        }
        self.disk.sync_directory()?;
        if let Some(aside) = std::mem::take(&mut self.moves).values().next() {
            tracing::info!(
                "earlier results are kept as {}",
                self.disk.path(aside).display()
            );
        }
        self.is_unrecorded = true;
        Ok(())
    }
}
