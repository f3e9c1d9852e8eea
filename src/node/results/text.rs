//! Text files whose rows are replaced. The journal has an index of each: runs of lines, each with
//! its due time, length and checksum. A record of it starts at some place, and voids all that was there or later.

use std::ops::Range;

use fogline_base::segment::Stream;
use fogline_base::spans::Spans;
use fogline_connectors::Lines;
use fogline_operators::{Batch, Type};
use fogline_store::{Disk, Outbox, Piece, StoreError};

use super::{Changes, due_times, is_replaced};
use crate::node::journal::JournalWriter;

/// Lines with one due time.
#[derive(Clone)]
struct Run {
    due: i64,
    /// Places in the file, or for new lines offsets in their text.
    bytes: Range<u64>,
    checksum: u32,
    is_new: bool,
}

impl Run {
    fn length(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Equal for two runs with the same lines.
    fn look(&self) -> (i64, u64, u32) {
        (self.due, self.length(), self.checksum)
    }
}

pub struct TextFile<'a, D> {
    pub name: &'a str,
    pub lines: &'a Lines,
    pub outbox: &'a mut Outbox<D>,
    pub journal: &'a mut JournalWriter<D>,
}

impl<D: Disk + Clone> TextFile<'_, D> {
    /// Says whether that corrects the file, rather than only adding later windows to it.
    pub fn stage(&mut self, changes: &Changes) -> Result<bool, StoreError> {
        let (text, mut new) = self.render(&changes.new_rows());
        let Some(stream) = changes.stream else {
            self.outbox.stage(self.name, &text);
            return Ok(false);
        };
        let intact = self.outbox.intact(self.name);
        if changes.replaced.is_empty() {
            self.outbox.stage(self.name, &text);
            return self.index(stream, intact.end, &new).map(|()| false);
        }
        let old = self.read_index(stream, &changes.replaced, &intact)?;
        new.sort_by_key(|run| run.due);
        let first = new.first().map_or(i64::MAX, |run| run.due);
        // New windows go in their order if they are near the end, and otherwise at the end.
        let later = old.iter().rev().take_while(|run| run.due > first).count();
        let replaced = old
            .iter()
            .position(|run| is_replaced(&changes.replaced, run.due));
        let old = &old[replaced.unwrap_or(old.len()).min(old.len() - later)..];
        if let Some(span) = changes.restated {
            self.journal.restate(stream, span)?;
            self.index(stream, old.first().map_or(0, |run| run.bytes.start), old)?;
        }
        let mut tail = old.to_vec();
        tail.retain(|run| !is_replaced(&changes.replaced, run.due));
        tail.extend(new.iter().cloned());
        tail.sort_by_key(|run| run.due);

        let is_same = |(old, new): &(&Run, &Run)| old.look() == new.look();
        let same = old.iter().zip(&tail).take_while(is_same).count();
        let (from, tail) = (old.get(same).map(|run| run.bytes.start), &tail[same..]);
        if let Some(from) = from
            && self.holds(&old[same..])?
            && self.outbox.rewrite(self.name, from, &pieces(&text, tail))?
        {
            return self.write_index(stream, from, tail).map(|()| true);
        }
        let added = if from.is_some() { &new } else { tail };
        let end = self.outbox.intact(self.name).end;
        (added.iter()).for_each(|run| self.outbox.stage(self.name, lines_of(&text, run)));
        self.index(stream, end, added)?;
        Ok(added.iter().any(|run| changes.replaced.contains(run.due)))
    }

    /// Whether the file still has these runs, which reach to its end. An edit may have kept its size.
    fn holds(&mut self, runs: &[Run]) -> Result<bool, StoreError> {
        const READ_BYTES: u64 = 1 << 20;
        let end = runs.last().map_or(0, |last| last.bytes.end);
        let (mut read, mut at) = (Vec::new(), 0..0);
        for run in runs {
            if run.bytes.end > at.end {
                at = run.bytes.start..run.bytes.end.max(run.bytes.start + READ_BYTES).min(end);
                read = self.outbox.read(self.name, at.clone())?;
            }
            let lines = read
                .get((run.bytes.start - at.start) as usize..(run.bytes.end - at.start) as usize);
            if lines.map(crc32fast::hash) != Some(run.checksum) {
                self.outbox.note_edit(self.name);
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn render(&self, batches: &[Batch]) -> (Vec<u8>, Vec<Run>) {
        let (mut text, mut runs) = (Vec::new(), Vec::<Run>::new());
        for rows in batches {
            let mut dues = rows.integers(0).iter();
            self.lines.write(&rows.columns_from(1), &mut text, |end| {
                let due = *dues.next().expect("there is one for each row");
                let start = runs.last().map_or(0, |last| last.bytes.end);
                match runs.last_mut() {
                    Some(last) if last.due == due => last.bytes.end = end as u64,
                    _ => runs.push(Run {
                        due,
                        bytes: start..end as u64,
                        checksum: 0,
                        is_new: true,
                    }),
                }
            });
        }
        for run in &mut runs {
            run.checksum = crc32fast::hash(lines_of(&text, run));
        }
        (text, runs)
    }

    fn index(&mut self, stream: Stream, place: u64, runs: &[Run]) -> Result<(), StoreError> {
        match runs {
            [] => Ok(()),
            _ => self.write_index(stream, place, runs),
        }
    }

    fn write_index(&mut self, stream: Stream, place: u64, runs: &[Run]) -> Result<(), StoreError> {
        let columns: [fn(&Run) -> i64; 3] = [
            |run| run.due,
            |run| run.length() as i64,
            |run| run.checksum.into(),
        ];
        let [dues, lengths, checksums] =
            columns.map(|value| Batch::of_integers(Type::BIGINT, runs.iter().map(value).collect()));
        let index = dues.beside(&lengths).beside(&checksums);
        self.journal.log(stream, place, &due_times(&index), &index)
    }

    /// The runs up to the end of the file, from before the first in `spans`.
    fn read_index(
        &mut self,
        stream: Stream,
        spans: &Spans,
        intact: &Range<u64>,
    ) -> Result<Vec<Run>, StoreError> {
        let mut runs: Vec<Run> = Vec::new();
        self.journal.read_log(stream, spans, true, |label, rows| {
            if label.stream != stream {
                return Ok(());
            }
            runs.truncate(runs.partition_point(|run| run.bytes.start < label.place));
            if runs
                .last()
                .is_some_and(|last| last.bytes.end != label.place)
            {
                runs.clear();
            }
            let (rows, mut start) = (rows()?, label.place);
            for row in 0..rows.rows() {
                let [due, length, checksum] = [0, 1, 2].map(|column| rows.integers(column)[row]);
                let end = start.saturating_add(length.unsigned_abs());
                let bytes = std::mem::replace(&mut start, end)..end;
                runs.extend((bytes.start >= intact.start).then_some(Run {
                    due,
                    bytes,
                    checksum: checksum as u32,
                    is_new: false,
                }));
            }
            Ok(())
        })?;
        Ok(match runs.last() {
            Some(last) if last.bytes.end == intact.end => runs,
            _ => Vec::new(),
        })
    }
}

fn lines_of<'a>(text: &'a [u8], run: &Run) -> &'a [u8] {
    &text[run.bytes.start as usize..run.bytes.end as usize]
}

fn pieces<'a>(text: &'a [u8], runs: &[Run]) -> Vec<Piece<'a>> {
    let mut pieces = Vec::new();
    for run in runs {
        match pieces.last_mut() {
            _ if run.is_new => pieces.push(Piece::New(lines_of(text, run))),
            Some(Piece::Old(last)) if last.end == run.bytes.start => last.end = run.bytes.end,
            _ => pieces.push(Piece::Old(run.bytes.clone())),
        }
    }
    pieces
}
