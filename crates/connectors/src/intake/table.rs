//! Decides what becomes of each row of one table.

use std::time::Duration;

use fogline_operators::Batch;

use crate::files::timeline::{Sorting, Track};
use crate::format::chunk::Chunk;
use crate::format::layout::Layout;
use crate::format::rows::Rows;
use crate::{InputError, Location, Shard, files};
use fogline_plan::engine::{EventClock, NEVER_HEARD, Now};
use fogline_plan::graph::Table;

use super::resume::{Bookmark, Progress};
use super::side_files::{Place, SideFiles};
use super::{Accepted, IntakeOptions};

pub struct TableIntake {
    table: Table,
    /// What each input is called in the side files.
    sources: Vec<String>,
    clock: EventClock,
    /// For files only.
    bookmark: Option<Bookmark>,
    shard: Option<Shard>,
    shard_column: Option<usize>,
    never_heard: bool,
    /// The watermark that was last handed out.
    told: Option<i64>,
    /// A watermark alone costs a disk sync, so it is news only at a multiple of this.
    pub pane: Option<i64>,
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
            bookmark: None,
            // A message reaches one reader only, so there is nothing to divide.
            shard: None,
            shard_column: None,
            never_heard: false,
            told: None,
            pane: None,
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
            bookmark: Some(bookmark),
            shard: options.shard,
            shard_column,
            never_heard: false,
            pane: None,
        };
        Ok((feed, track))
    }

    pub fn table(&self) -> &Table {
        &self.table
    }

    pub fn watermark(&self) -> i64 {
        match &self.bookmark {
            Some(bookmark) if bookmark.ended => i64::MAX,
            _ if self.never_heard => NEVER_HEARD,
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
            receipt: None,
        }
    }

    /// `None` if the chunk changed nothing that is worth telling.
    pub fn admit(
        &mut self,
        mut chunk: Chunk,
        now: Now,
        side_files: &mut SideFiles,
    ) -> Result<Option<Accepted>, InputError> {
        if let Some(bookmark) = &mut self.bookmark {
            bookmark.pass(&chunk, self.table.event_time);
        }
        chunk
            .rejected
            .retain(|row| self.shard.is_none_or(|shard| shard.owns_line(row.origin)));
        let (accepted, late) = self.divide(&chunk.rows, now);
        let place = Place {
            table: &self.table,
            sources: &self.sources,
        };
        side_files.write(place, &late, &chunk.rejected)?;

        let mut admitted = Accepted {
            late: late.len() as u64,
            rejected: chunk.rejected.len() as u64,
            ..self.nothing()
        };
        if !accepted.is_empty() {
            admitted.batch = accepted.batch(self.table.schema.columns.len());
        }
        self.never_heard = self.table.event_time.is_some() && self.clock.is_never_heard(now);
        let pane = |watermark: i64| self.pane.map(|pane| watermark.div_euclid(pane));
        // A live source's first is news, since it tells the cloud which tables this edge feeds.
        let is_news = !accepted.is_empty()
            || admitted.late + admitted.rejected > 0
            || self
                .told
                .is_none_or(|told| pane(told) != pane(self.watermark()));
        if is_news {
            self.told = Some(self.watermark());
        }
        Ok(is_news.then_some(admitted))
    }

    /// Our rows that are on time, and ours that are late. The clock sees the rows of every shard,
    /// so dividing a file makes no row late and a sparse shard holds no window open.
    fn divide(&mut self, rows: &Rows, now: Now) -> (Rows, Rows) {
        if rows.is_empty() {
            self.clock.idle(now);
            return Default::default();
        }
        let on_time: Vec<bool> = match self.table.event_time {
            Some(column) => rows
                .times(column)
                .iter()
                .map(|&time| self.clock.admit(time, now))
                .collect(),
            None => vec![true; rows.len()],
        };
        let ours = match self.shard {
            Some(shard) => shard.select(rows, self.shard_column),
            None => vec![true; rows.len()],
        };
        let select = |wanted: bool| {
            let keep = ours
                .iter()
                .zip(&on_time)
                .map(|(&ours, &on_time)| ours & (on_time == wanted));
            rows.filter(&keep.collect::<Vec<_>>())
        };
        (select(true), select(false))
    }
}
