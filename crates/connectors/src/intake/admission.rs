//! Turns each chunk of any input into a batch, with the watermarks and the position of all inputs.

use std::time::Instant;

use super::resume::Saved;
use super::side_files::SideFiles;
use super::table::TableIntake;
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
    pub(crate) fn take_event(
        &mut self,
        event: Event,
        tracks: &[usize],
    ) -> Result<Next, InputError> {
        let rows = match event {
            Event::Chunk(track, chunk) => self.admit(tracks[track], chunk)?,
            Event::Ended(track) => Some(self.feeds[tracks[track]].end()),
            Event::Waiting => None,
            Event::Done => return Ok(Next::Done),
        };
        Ok(rows.map_or(Next::Idle, |rows| Next::Rows(self.with_progress(rows))))
    }

    /// `None` if it changed nothing that is worth telling.
    pub(crate) fn take_live(
        &mut self,
        id: &LiveId,
        gathered: Gathered,
    ) -> Result<Option<Accepted>, InputError> {
        self.positions.insert(id.key.to_owned(), gathered.position);
        // A message without rows must be acknowledged too, and in its turn.
        let rows = self.admit(id.feed, gathered.chunk)?;
        let nothing = || {
            gathered
                .receipt
                .is_some()
                .then(|| self.feeds[id.feed].nothing())
        };
        Ok(rows.or_else(nothing).map(|rows| Accepted {
            receipt: gathered.receipt.map(|receipt| (id.index, receipt)),
            ..self.with_progress(rows)
        }))
    }

    fn admit(&mut self, feed: usize, chunk: Chunk) -> Result<Option<Accepted>, InputError> {
        let now = Now {
            monotonic: self.start.elapsed(),
            wall: self.wall.now(),
        };
        self.feeds[feed].admit(chunk, now, &mut self.side_files)
    }

    /// Adds the watermarks and positions of all tables.
    fn with_progress(&self, rows: Accepted) -> Accepted {
        let feeds = || self.feeds.iter();
        let saved = Saved {
            tables: feeds()
                .map(|feed| (feed.table().name.clone(), feed.progress()))
                .collect(),
            live: self.positions.clone(),
        };
        Accepted {
            watermarks: feeds()
                .map(|feed| (feed.table().key, feed.watermark()))
                .collect(),
            resume: saved.encode(),
            ..rows
        }
    }
}
