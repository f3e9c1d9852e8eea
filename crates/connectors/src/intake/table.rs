//! Decides what becomes of each row of one table.

use std::time::Duration;

use fogline_operators::{Batch, DAY};

use crate::files::timeline::{Sorting, Track};
use crate::format::chunk::Chunk;
use crate::format::layout::Layout;
use crate::format::rows::Rows;
use crate::format::stamp::stamp;
use crate::format::values::in_zone;
use crate::{InputError, Location, Shard, files};
use fogline_plan::engine::{EventClock, NEVER_HEARD, Now};
use fogline_plan::graph::Table;

use super::cadence::Cadence;
use super::resume::{Bookmark, Progress};
use super::side_files::{Place, RejectedRows};
use super::{Accepted, IntakeOptions};

/// A live input is read several times a second. After a longer break it was disconnected or pushed
/// back, and rows may be waiting at the sender.
const LONGEST_READ: Duration = Duration::from_secs(2);

/// Of rows that are known to be in order, the last few take the clock as far as all would.
const PRESORTED_ROWS: usize = 64;

const INSISTENT_ROWS: usize = 3;
const LONGEST_DOWNTIME: i64 = 365 * DAY;

pub struct TableIntake {
    table: Table,
    /// What each input is called in the list of rejected rows.
    sources: Vec<String>,
    clock: EventClock,
    /// How many of a chunk's last rows the clock is shown.
    timed_rows: usize,
    /// For files only.
    bookmark: Option<Bookmark>,
    shard: Option<Shard>,
    shard_column: Option<usize>,
    /// The monotonic time of the last read of a connected live input.
    listened: Option<Duration>,
    /// The watermark that was last handed out.
    told: Option<i64>,
    pub cadence: Cadence,
    /// The time of arrival of the next chunk's last message, in microseconds since 1970.
    pub stamp: Option<i64>,
    /// How many rows in a row have been later than the node's own clock allows.
    rows_past_guess: usize,
    /// When the next chunk of a file counts as having arrived.
    pub read_at: Option<i64>,
}

impl TableIntake {
    pub fn live(table: &Table, saved: Progress) -> TableIntake {
        TableIntake {
            table: table.clone(),
            sources: Vec::new(),
            clock: EventClock::live(
                table.max_delay,
                table.idle_timeout,
                saved.clock,
                Duration::ZERO,
            ),
            timed_rows: usize::MAX,
            bookmark: None,
            // A message reaches one reader only, so there is nothing to divide.
            shard: None,
            shard_column: None,
            listened: None,
            told: None,
            cadence: Cadence::default(),
            stamp: None,
            rows_past_guess: 0,
            read_at: None,
        }
    }

    /// Gives its place among the table's inputs.
    pub(crate) fn add_source(&mut self, name: String) -> usize {
        self.sources.push(name);
        self.sources.len() - 1
    }

    pub(crate) fn of_files(
        table: &Table,
        mut layout: Layout,
        locations: &[&Location],
        options: &IntakeOptions,
        sorting: Sorting,
        saved: Progress,
    ) -> Result<(TableIntake, Track), InputError> {
        let paths = files::list(&table.name, locations)?;
        let shard_column = options.shard_by.as_deref().map(|name| layout.include(name));
        let (bookmark, clock) = saved.continue_in(table, &paths, options)?;
        let track = Track::files(&paths, &layout, sorting)?;
        let track = if bookmark.ended {
            Track::ended()
        } else {
            track.wrap(|source| bookmark.skip(source, table.event_time))
        };
        let clock = EventClock::stored(table.max_delay, clock);
        let feed = TableIntake {
            table: table.clone(),
            sources: paths
                .iter()
                .map(|path| path.display().to_string())
                .collect(),
            told: Some(clock.watermark()),
            clock,
            timed_rows: match sorting {
                Sorting::Needless => 0,
                Sorting::Presumed => PRESORTED_ROWS,
                Sorting::None | Sorting::In(_) => usize::MAX,
            },
            bookmark: Some(bookmark),
            shard: options.shard,
            shard_column,
            listened: None,
            cadence: Cadence::default(),
            stamp: None,
            rows_past_guess: 0,
            read_at: None,
        };
        Ok((feed, track))
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn watermark(&self) -> i64 {
        match &self.bookmark {
            Some(bookmark) if bookmark.ended => i64::MAX,
            _ if self.table.event_time.is_some() && self.clock.is_never_heard() => NEVER_HEARD,
            _ => self.clock.watermark(),
        }
    }

    pub fn progress(&self) -> Progress {
        Progress {
            clock: self.clock.state().clone(),
            bookmark: self.bookmark.clone(),
        }
    }

    pub fn end(&mut self) -> Accepted {
        if let Some(bookmark) = &mut self.bookmark {
            bookmark.ended = true;
        }
        self.nothing()
    }

    pub fn nothing(&self) -> Accepted {
        Accepted {
            table: self.table.key,
            batch: Batch::empty(&self.table.schema),
            watermarks: Vec::new(),
            resume: Vec::new(),
            late: 0,
            rejected: 0,
            rejection_reason: None,
            receipt: None,
        }
    }

    /// What to take for the time of day when there is only the node's own `guess`, which is slow by
    /// any downtime. It vouches for rows that fit it, and rows that insist on a later time overrule it.
    pub fn weigh(&mut self, guess: i64, chunk: &Chunk) -> Option<i64> {
        let horizon = self.table.timezone.local(guess)?.saturating_add(DAY);
        for &time in chunk.rows.times(self.table.event_time?) {
            self.rows_past_guess = if time > horizon {
                self.rows_past_guess + 1
            } else {
                0
            };
        }
        match self.clock.state().trusted() {
            Some(trusted) if trusted > horizon || self.rows_past_guess >= INSISTENT_ROWS => None,
            None if self.rows_past_guess >= INSISTENT_ROWS => Some(guess + LONGEST_DOWNTIME),
            _ => Some(guess),
        }
    }

    /// To be called before each chunk of a live input that is connected.
    pub fn listen(&mut self, now: Now) {
        let before = self.listened.replace(now.monotonic);
        if before.is_none_or(|before| now.monotonic.saturating_sub(before) > LONGEST_READ) {
            self.clock.resume(now);
        }
    }

    /// `None` if the chunk changed nothing that is worth telling.
    pub fn admit(
        &mut self,
        mut chunk: Chunk,
        now: Now,
        rejected_rows: &mut RejectedRows,
    ) -> Result<Option<Accepted>, InputError> {
        if let Some(bookmark) = &mut self.bookmark {
            bookmark.pass(&chunk, self.table.event_time);
        }
        if let Some(time) = self.read_at {
            chunk.rows = stamp(chunk.rows, &self.table, in_zone(time, self.table.timezone));
        }
        chunk
            .rejected
            .retain(|row| self.shard.is_none_or(|shard| shard.owns_line(row.origin)));
        let place = Place {
            table: &self.table,
            sources: &self.sources,
        };
        rejected_rows.write(place, &chunk.rejected)?;

        let now = Now {
            wall: now.wall.and_then(|wall| self.table.timezone.local(wall)),
            ..now
        };
        let (rows, late) = self.select(chunk.rows, now);
        if self.listened == Some(now.monotonic) {
            self.clock.idle(now);
        }
        let mut admitted = Accepted {
            late,
            rejected: chunk.rejected.len() as u64,
            rejection_reason: chunk.rejected.pop().map(|row| row.reason),
            ..self.nothing()
        };
        if !rows.is_empty() {
            admitted.batch = rows.batch(self.table.schema.columns.len());
        }
        // A live source's first is news, since it tells the cloud which tables this edge feeds.
        let is_news = !rows.is_empty()
            || admitted.rejected > 0
            || (self.told).is_none_or(|told| self.cadence.is_news(told, self.watermark()));
        if is_news {
            self.told = Some(self.watermark());
        }
        Ok(is_news.then_some(admitted))
    }

    /// A batch without rows, if the watermark has moved at all since the last batch.
    pub fn untold_time(&mut self) -> Option<Accepted> {
        let watermark = self.watermark();
        (self.told.replace(watermark) != Some(watermark)).then(|| self.nothing())
    }

    /// Our shard's rows, and how many of them are late. The clock sees the rows of every shard, so
    /// dividing a file makes no row late and a sparse shard holds no window open.
    fn select(&mut self, rows: Rows, now: Now) -> (Rows, u64) {
        let shard = self.shard.filter(|_| !rows.is_empty());
        let ours = shard.map(|shard| shard.select(&rows, self.shard_column));
        let times = (self.table.event_time).map_or(&[][..], |column| rows.times(column));
        let late = match &ours {
            None => {
                (self.clock).admit_all(&times[times.len().saturating_sub(self.timed_rows)..], now)
            }
            Some(ours) => {
                let rows = times.iter().zip(ours);
                rows.filter(|&(&time, &is_ours)| !self.clock.admit(time, now) && is_ours)
                    .count() as u64
            }
        };
        let stamp = self
            .stamp
            .take()
            .and_then(|stamp| self.table.timezone.local(stamp));
        if let Some(stamp) = stamp.filter(|stamp| times.last() == Some(stamp)) {
            self.clock.pass(stamp, now);
        }
        match ours {
            Some(ours) => (rows.filter(&ours), late),
            None => (rows, late),
        }
    }
}

#[cfg(test)]
mod tests;
