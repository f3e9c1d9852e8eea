//! Partitions that have one file each: those of text files, and of live tables.
//!
//! Nothing is kept of a partition between checkpoints. The journal tells which rows a correction
//! removes, their values tell their folders, and their text finds them in the files there.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use fogline_connectors::{Lines, file_name};
use fogline_operators::Batch;
use fogline_plan::graph::{FileFormat, Query};
use fogline_store::{Disk, Outbox, Piece, StoreError};

use super::layout::Layout;
use super::{Changes, difference, standing, whole, without_times};
use crate::node::journal::JournalWriter;

/// A file is searched in pieces of this size, or of a line if that is longer.
const READ_BYTES: u64 = 1 << 16;

pub struct Partitions<'a, D> {
    layout: Layout<'a>,
    format: FileFormat,
    /// That of the file in each folder.
    name: String,
    outbox: &'a mut Outbox<D>,
}

impl<'a, D: Disk + Clone> Partitions<'a, D> {
    pub fn new(query: &'a Query, format: FileFormat, outbox: &'a mut Outbox<D>) -> Self {
        Partitions {
            layout: Layout::of(query),
            format,
            name: file_name(&query.name, format),
            outbox,
        }
    }

    /// Says whether that corrects any file, rather than only adding later windows.
    pub fn stage(
        &mut self,
        journal: &mut JournalWriter<D>,
        changes: &Changes,
    ) -> Result<bool, StoreError> {
        let Some(stream) = changes.stream else {
            self.edit(&[], &without_times(&changes.new_rows()))?;
            return Ok(false);
        };
        let [removed, added] = standing::apply(journal, stream, changes)?;
        let is_corrected = !(removed.is_empty() && added.is_empty());
        if changes.query.is_live_table {
            let changed = without_times(&[removed, added].concat());
            self.refresh(&changed, &without_times(&changes.replacement))?;
        } else {
            // Rows that are replaced as soon as they appear never reach a file.
            let [removed, added] = difference(&removed, &[&changes.appended[..], &added].concat());
            self.edit(&without_times(&removed), &without_times(&added))?;
        }
        Ok(is_corrected)
    }

    /// Replaces the files of a live `table` that have gained or lost the `changed` rows, or are missing.
    fn refresh(&mut self, changed: &[Batch], table: &[Batch]) -> Result<(), StoreError> {
        let mut changed = BTreeSet::from_iter(self.layout.split(changed).into_keys());
        for (folder, rows) in self.layout.open(self.outbox, table)? {
            let (is_changed, file) = (changed.remove(&folder), folder + &self.name);
            if is_changed || !self.outbox.has(&file)? {
                let rows = self.layout.stored(&rows);
                let contents = whole::encode(self.format, &self.layout.schema, &rows);
                self.outbox.put(&file, contents.into());
            }
        }
        for emptied in changed {
            self.outbox.remove(&(emptied + &self.name));
        }
        Ok(())
    }

    /// Takes rows out of text files, and adds others at their ends. They have no due times.
    pub fn edit(&mut self, removed: &[Batch], added: &[Batch]) -> Result<(), StoreError> {
        let lines = Lines::new(self.format, &self.layout.schema).expect("the format is text");
        let header = lines.header();
        for (folder, rows) in self.layout.split(removed) {
            let file = folder + &self.name;
            if self.outbox.has(&file)? {
                self.outbox.resume(&file, &header)?;
                self.take_out(&file, count_lines(&lines, &self.layout.stored(&rows)))?;
            }
        }
        for (folder, rows) in self.layout.open(self.outbox, added)? {
            let file = folder + &self.name;
            self.outbox.resume(&file, &header)?;
            for rows in self.layout.stored(&rows) {
                self.outbox.stage(&file, &lines.rows(&rows));
            }
        }
        Ok(())
    }

    /// Lines that the file no longer has stay wherever the user has put them.
    fn take_out(&mut self, file: &str, lines: LineCounts) -> Result<(), StoreError> {
        let intact = self.outbox.intact(file);
        let found = self.find(file, intact.clone(), lines)?;
        let Some(first) = found.last() else {
            return Ok(());
        };
        let (mut kept, mut end) = (Vec::new(), intact.end);
        for line in &found {
            kept.push(Piece::Old(line.end..end));
            end = line.start;
        }
        kept.reverse();
        self.outbox.rewrite(file, first.start, &kept).map(drop)
    }

    /// The places of the `wanted` lines, from the last. Most corrections are of recent rows, so the
    /// search goes backwards.
    fn find(
        &mut self,
        file: &str,
        mut places: Range<u64>,
        mut wanted: LineCounts,
    ) -> Result<Vec<Range<u64>>, StoreError> {
        let is_csv = matches!(self.format, FileFormat::Csv(_));
        let (mut found, mut length) = (Vec::new(), READ_BYTES);
        while !(wanted.is_empty() || places.is_empty()) {
            let start = places.end.saturating_sub(length).max(places.start);
            let text = self.outbox.read(file, start..places.end)?;
            let (mut end, mut is_quoted) = (text.len(), false);
            for at in (0..text.len()).rev() {
                is_quoted ^= is_csv && text[at] == b'"';
                let starts_line = match at {
                    0 => start == places.start,
                    _ => text[at - 1] == b'\n' && !is_quoted,
                };
                if starts_line {
                    if take(&mut wanted, &text[at..end]) {
                        found.push(start + at as u64..start + end as u64);
                    }
                    end = at;
                }
            }
            if end == text.len() {
                length = length.saturating_mul(2);
            }
            places.end = start + end as u64;
        }
        Ok(found)
    }
}

type LineCounts = HashMap<Vec<u8>, usize>;

fn count_lines(lines: &Lines, batches: &[Batch]) -> LineCounts {
    let (mut text, mut ends) = (Vec::new(), vec![0]);
    for rows in batches {
        lines.write(rows, &mut text, |end| ends.push(end));
    }
    let mut counts = LineCounts::new();
    for line in ends.windows(2) {
        *counts.entry(text[line[0]..line[1]].to_vec()).or_default() += 1;
    }
    counts
}

/// Says whether `counts` had the line.
fn take(counts: &mut LineCounts, line: &[u8]) -> bool {
    match counts.get_mut(line) {
        None => return false,
        Some(1) => drop(counts.remove(line)),
        Some(count) => *count -= 1,
    }
    true
}
