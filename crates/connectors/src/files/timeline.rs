//! Interleaves the files of several tables by event time, and holds rows back until they are due.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::Files;
use super::pacer::Pacer;
use super::sort::{Presorted, in_order};
use crate::format::chunk::{Chunk, ChunkReader};
use crate::format::layout::Layout;
use crate::format::rows::Rows;
use crate::live::PATIENCE;
use crate::{InputError, Order, Speed};

/// Paced rows leave in one batch for each tick.
const TICK: Duration = Duration::from_millis(25);

/// One table's files.
pub struct Track {
    /// Until it has ended.
    source: Option<Box<dyn ChunkReader>>,
    /// Read, but not released.
    waiting: Rows,
    time_column: Option<usize>,
}

/// How files are brought into the order of their replay.
#[derive(Clone, Copy)]
pub enum Sorting<'a> {
    None,
    Presumed,
    /// They are left as they are, and their time stands still until they end.
    Needless,
    In(&'a Path),
}

impl<'a> Sorting<'a> {
    pub fn new(order: Order, scratch_dir: &'a Path) -> Self {
        match order {
            Order::EventTime => Sorting::In(scratch_dir),
            Order::File => Sorting::None,
        }
    }
}

impl Track {
    pub fn files(paths: &[PathBuf], layout: &Layout, sorting: Sorting) -> Result<Self, InputError> {
        let files = Box::new(Files::open(paths, layout)?);
        let source: Box<dyn ChunkReader> = match (layout.event_time, sorting) {
            (Some(time), Sorting::Presumed) => Box::new(Presorted::new(files, time)),
            (Some(time), Sorting::In(dir)) => in_order(files, paths, layout, time, dir),
            _ => files,
        };
        Ok(Track {
            source: Some(source),
            time_column: layout.event_time,
            ..Track::ended()
        })
    }

    pub fn ended() -> Self {
        Track {
            source: None,
            waiting: Rows::default(),
            time_column: None,
        }
    }

    /// Puts `adapt` around the source, ahead of all pacing.
    pub fn wrap(
        mut self,
        adapt: impl FnOnce(Box<dyn ChunkReader>) -> Box<dyn ChunkReader>,
    ) -> Self {
        self.source = self.source.map(adapt);
        self
    }

    fn times(&self) -> Option<&[i64]> {
        self.time_column.map(|column| self.waiting.times(column))
    }

    fn needs_reading(&self) -> bool {
        self.source.is_some() && self.waiting.is_empty()
    }
}

pub enum Event {
    /// Something from the track with this index. It may be empty.
    Chunk(usize, Chunk),
    Ended(usize),
    /// No row is due yet.
    Waiting,
    Done,
}

pub struct Timeline {
    tracks: Vec<Track>,
    pacer: Option<Pacer>,
    start: Instant,
}

impl Timeline {
    pub fn new(tracks: Vec<Track>, speed: Speed) -> Self {
        let pacer = match speed {
            Speed::Max => None,
            Speed::Times(speed) => Some(Pacer::new(speed)),
        };
        Timeline {
            tracks,
            pacer,
            start: Instant::now(),
        }
    }

    /// As [`Timeline::step`], but it only waits a moment unless its reader `is_ready`.
    pub fn step_if(&mut self, is_ready: bool) -> Result<Event, InputError> {
        if is_ready {
            return self.step();
        }
        thread::sleep(PATIENCE);
        Ok(Event::Waiting)
    }

    /// Does one brief piece of work.
    pub fn step(&mut self) -> Result<Event, InputError> {
        // The earliest row is only known once every track has shown its next.
        match self.tracks.iter().position(Track::needs_reading) {
            Some(index) => Ok(self
                .read(index)?
                .map_or(Event::Ended(index), |chunk| Event::Chunk(index, chunk))),
            None => Ok(self.release()),
        }
    }

    /// Keeps the next chunk's rows, and returns the rest of it.
    fn read(&mut self, index: usize) -> Result<Option<Chunk>, InputError> {
        let track = &mut self.tracks[index];
        let mut chunk = track
            .source
            .as_mut()
            .map_or(Ok(None), |source| source.read())?;
        match &mut chunk {
            Some(chunk) => track.waiting = std::mem::take(&mut chunk.rows),
            None => track.source = None,
        }
        Ok(chunk)
    }

    fn release(&mut self) -> Event {
        let stored = self
            .tracks
            .iter_mut()
            .enumerate()
            .filter(|(_, track)| !track.waiting.is_empty());
        let Some((index, track)) =
            stored.min_by_key(|(_, track)| track.times().map(|times| times[0]))
        else {
            return Event::Done;
        };

        let elapsed = self.start.elapsed();
        let into_tick = Duration::from_nanos((elapsed.as_nanos() % TICK.as_nanos()) as u64);
        let mut count = track.waiting.batch_len();
        if let (Some(pacer), Some(times)) = (&mut self.pacer, track.times()) {
            count = pacer.release(&times[..count], elapsed - into_tick);
        }
        if count > 0 {
            return Event::Chunk(index, track.waiting.take_front(count).into());
        }
        thread::sleep(TICK - into_tick);
        Event::Waiting
    }
}
