//! Text files whose rows are replaced. The journal has an index of each: runs of lines, each with
//! its due time and length. A record of it starts at some place, and voids all that was there or later.

use std::ops::Range;

use fogline_base::segment::Stream;
use fogline_base::spans::Spans;
use fogline_connectors::Lines;
use fogline_operators::{Batch, Type};
use fogline_store::{Disk, Outbox, Piece, StoreError};

use super::{Changes, due_span, is_replaced};
use crate::node::journal::JournalWriter;

/// Lines with one due time.
#[derive(Clone)]
struct Run {
    due: i64,
    /// Places in the file, or for new lines offsets in their text.
    bytes: Range<u64>,
    is_new: bool,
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
        let mut tail = old.to_vec();
        tail.retain(|run| !is_replaced(&changes.replaced, run.due));
        tail.extend(new.iter().cloned());
        tail.sort_by_key(|run| run.due);

        let mut same = 0;
        while let Some((old, run)) = old.get(same).zip(tail.get(same))
            && old.due == run.due
            && match run.is_new {
                true => self.outbox.read(self.name, old.bytes.clone())? == lines_of(&text, run),
                false => old.bytes == run.bytes,
            }
        {
            same += 1;
        }
        let (from, tail) = (old.get(same).map(|run| run.bytes.start), &tail[same..]);
        if let Some(from) = from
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

    fn render(&self, batches: &[Batch]) -> (Vec<u8>, Vec<Run>) {
        let (mut text, mut runs) = (Vec::new(), Vec::new());
        for rows in batches {
            let (mut dues, mut start) = (rows.integers(0).iter(), text.len() as u64);
            self.lines.write(&rows.columns_from(1), &mut text, |end| {
                let due = *dues.next().expect("there is one for each row");
                let bytes = std::mem::replace(&mut start, end as u64)..end as u64;
                push(
                    &mut runs,
                    Run {
                        due,
                        bytes,
                        is_new: true,
                    },
                );
            });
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
        let dues = runs.iter().map(|run| run.due);
        let lengths = runs
            .iter()
            .map(|run| (run.bytes.end - run.bytes.start) as i64);
        let index = Batch::of_integers(Type::BIGINT, dues.collect());
        let index = index.beside(&Batch::of_integers(Type::BIGINT, lengths.collect()));
        self.journal.log(stream, place, due_span(&index), &index)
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
            runs.truncate(runs.partition_point(|run| run.bytes.start < label.place));
            match runs.last_mut() {
                Some(last) if last.bytes.end >= label.place => last.bytes.end = label.place,
                _ => runs.clear(),
            }
            let (rows, mut start) = (rows()?, label.place);
            for (&due, &length) in rows.integers(0).iter().zip(rows.integers(1)) {
                let end = start.saturating_add(length.unsigned_abs());
                let bytes = std::mem::replace(&mut start, end)..end;
                if bytes.start >= intact.start {
                    push(
                        &mut runs,
                        Run {
                            due,
                            bytes,
                            is_new: false,
                        },
                    );
                }
            }
            Ok(())
        })?;
        Ok(match runs.last() {
            Some(last) if last.bytes.end == intact.end => runs,
            _ => Vec::new(),
        })
    }
}

fn push(runs: &mut Vec<Run>, run: Run) {
    match runs.last_mut() {
        Some(last) if last.due == run.due => last.bytes.end = run.bytes.end,
        _ => runs.push(run),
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
