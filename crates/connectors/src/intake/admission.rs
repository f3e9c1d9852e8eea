//! Turns each chunk of any input into a batch, with the watermarks and the position of all inputs.

use std::time::Instant;

use super::resume::Saved;
use super::side_files::RejectedRows;
use super::table::TableIntake;
use super::{Accepted, Next};
use crate::files::timeline::Event;
use crate::live::{Gathered, Positions};
use crate::{InputError, WallClock};
use fogline_plan::engine::Now;

pub struct Admission {
    pub feeds: Vec<TableIntake>,
    pub positions: Positions,
    rejected: RejectedRows,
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
        rejected: RejectedRows,
        wall: WallClock,
    ) -> Self {
        Admission {
            feeds,
            positions,
            rejected,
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
            Event::Chunk(track, chunk) => {
                let now = self.now();
                self.feeds[tracks[track]].read_at = self.wall.for_rows();
                self.feeds[tracks[track]].admit(chunk, now, &mut self.rejected)?
            }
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
        let (mut now, feed) = (self.now(), &mut self.feeds[id.feed]);
        if now.wall.is_none() {
            now.wall = (self.wall.own_guess()).and_then(|guess| feed.weigh(guess, &gathered.chunk));
        }
        if gathered.is_connected {
            feed.listen(now);
        }
        feed.stamp = gathered.stamp;
        let rows = feed.admit(gathered.chunk, now, &mut self.rejected)?;
        // A message without rows must be acknowledged too, and in its turn.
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

    /// As reading stops: the time that silence has added since the last batch, so that it is stored.
    pub(crate) fn take_last(&mut self, feed: usize) -> Option<Accepted> {
        let rows = self.feeds[feed].untold_time()?;
        Some(self.with_progress(rows))
    }

    fn now(&self) -> Now {
        Now {
            monotonic: self.start.elapsed(),
            wall: self.wall.now(),
        }
    }

    /// Adds the watermarks and positions of all tables.
    fn with_progress(&self, rows: Accepted) -> Accepted {
        let feeds = || self.feeds.iter();
        let saved = Saved {
            tables: feeds()
                .map(|feed| (feed.table().name.clone(), feed.progress()))
                .collect(),
            live: self.positions.clone(),
            time: self.wall.estimate(),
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
