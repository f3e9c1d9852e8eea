//! Turns each chunk of any input into a batch, with the watermarks and the position of all inputs.

use std::time::Instant;

use super::feed::{Admitted, TableIntake};
use super::resume::Saved;
use super::side_files::SideFiles;
use super::{Accepted, Next};
use crate::files::timeline::Event;
use crate::format::chunk::Chunk;
use crate::live::{Gathered, Positions};
use crate::{InputError, WallClock};
use fogline_plan::engine::Now;

pub struct Admission {
    pub feeds: Vec<TableIntake>,
    pub positions: Positions,
    side_files: SideFiles,
    wall: WallClock,
    start: Instant,
}

/// A live input's index, its key, and the index of its feed.
pub struct LiveId<'a> {
    pub index: usize,
    pub key: &'a str,
    pub feed: usize,
}

impl Admission {
    pub fn new(
        feeds: Vec<TableIntake>,
        positions: Positions,
        side_files: SideFiles,
        wall: WallClock,
    ) -> Self {
        Admission {
            feeds,
            positions,
            side_files,
            wall,
            start: Instant::now(),
        }
    }

    /// `tracks` has the index of each track's feed.
    pub fn take_event(&mut self, event: Event, tracks: &[usize]) -> Result<Next, InputError> {
        let (feed, verdict) = match event {
            Event::Chunk(track, chunk) => (tracks[track], self.judge(tracks[track], chunk)?),
            Event::Ended(track) => (tracks[track], Some(self.feeds[tracks[track]].end())),
            Event::Waiting => return Ok(Next::Idle),
            Event::Done => return Ok(Next::Done),
        };
        Ok(verdict.map_or(Next::Idle, |verdict| Next::Rows(self.accept(feed, verdict))))
    }

    /// `None` if it changed nothing that is worth telling.
    pub fn take_live(
        &mut self,
        id: &LiveId,
        gathered: Gathered,
    ) -> Result<Option<Accepted>, InputError> {
        self.positions.insert(id.key.to_owned(), gathered.position);
        // A message without rows must be acknowledged too, and in its turn.
        let verdict = self.judge(id.feed, gathered.chunk)?;
        let nothing = || {
            gathered
                .receipt
                .is_some()
                .then(|| self.feeds[id.feed].nothing())
        };
        Ok(verdict.or_else(nothing).map(|verdict| Accepted {
            receipt: gathered.receipt.map(|receipt| (id.index, receipt)),
            ..self.accept(id.feed, verdict)
        }))
    }

    fn judge(&mut self, feed: usize, chunk: Chunk) -> Result<Option<Admitted>, InputError> {
        let now = Now {
            monotonic: self.start.elapsed(),
            wall: self.wall.now(),
        };
        self.feeds[feed].judge(chunk, now, &mut self.side_files)
    }

    fn accept(&self, feed: usize, verdict: Admitted) -> Accepted {
        let feeds = || self.feeds.iter();
        let saved = Saved {
            tables: feeds()
                .map(|feed| (feed.table().name.clone(), feed.progress()))
                .collect(),
            live: self.positions.clone(),
        };
        Accepted {
            table: self.feeds[feed].table().key,
            batch: verdict.batch,
            watermarks: feeds()
                .map(|feed| (feed.table().key, feed.watermark()))
                .collect(),
            resume: saved.encode(),
            late: verdict.late,
            rejected: verdict.rejected,
            receipt: None,
        }
    }
}
