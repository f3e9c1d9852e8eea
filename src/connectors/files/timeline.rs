//! Interleaves several sources by event time, and holds stored rows back until they are due.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::Files;
use super::pacer::Pacer;
use super::sort::{Presorted, in_order};
use crate::connectors::beside::Bell;
use crate::connectors::format::chunk::{Chunk, ChunkReader};
use crate::connectors::format::layout::Layout;
use crate::connectors::format::rows::Rows;
use crate::connectors::gather::PATIENCE;
use crate::connectors::{InputError, Order, Receipt, Speed};

/// Paced rows leave in one batch for each tick.
const TICK: Duration = Duration::from_millis(25);

/// One table's source.
pub struct Track {
    /// Until it has ended.
    source: Option<Box<dyn ChunkReader>>,
    /// Read, but not released.
    waiting: Rows,
    time_column: Option<usize>,
    live: bool,
}

/// How files are brought into the order of their replay.
#[derive(Clone, Copy)]
pub enum Sorting<'a> {
    None,
    Presumed,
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

    /// Rows that are released as they come.
    pub fn live(source: Box<dyn ChunkReader>) -> Self {
        Track {
            source: Some(source),
            live: true,
            ..Track::ended()
        }
    }

    pub fn ended() -> Self {
        Track {
            source: None,
            waiting: Rows::default(),
            time_column: None,
            live: false,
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
    /// Live tracks and stored ones take turns, so that none starves another.
    turn: usize,
    /// Set if a live track has company. A lone one waits on its own socket.
    bell: Option<Bell>,
    /// Whether any track has given something in this round of turns.
    is_busy: bool,
}

impl Timeline {
    pub fn new(mut tracks: Vec<Track>, speed: Speed) -> Result<Self, InputError> {
        let bell = (tracks.len() > 1 && tracks.iter().any(|track| track.live)).then(Bell::default);
        if let Some(bell) = &bell {
            for track in tracks.iter_mut().filter(|track| track.live) {
                track.source = track
                    .source
                    .take()
                    .map(|source| bell.watch(source))
                    .transpose()?;
            }
        }
        let pacer = match speed {
            Speed::Max => None,
            Speed::Times(speed) => Some(Pacer::new(speed)),
        };
        Ok(Timeline {
            tracks,
            pacer,
            start: Instant::now(),
            turn: 0,
            bell,
            is_busy: true,
        })
    }

    /// Does one brief piece of work.
    pub fn step(&mut self) -> Result<Event, InputError> {
        self.turn = (self.turn + 1) % self.tracks.len().max(1);
        if self.turn == 0 && !std::mem::take(&mut self.is_busy) {
            self.rest();
        }
        let event = self.take_turn()?;
        self.is_busy |= match &event {
            Event::Chunk(index, chunk) => !self.tracks[*index].live || !chunk.is_empty(),
            Event::Ended(_) => true,
            Event::Waiting | Event::Done => false,
        };
        Ok(event)
    }

    /// Until a live track has something, or a stored row may be due.
    fn rest(&self) {
        let is_pacing = self.tracks.iter().any(|track| !track.waiting.is_empty());
        if let Some(bell) = &self.bell {
            bell.wait(if is_pacing { TICK } else { PATIENCE });
        }
    }

    fn take_turn(&mut self) -> Result<Event, InputError> {
        if self.tracks.get(self.turn).is_some_and(|track| track.live) {
            let mut chunk = Chunk::default();
            if self.tracks[self.turn].needs_reading() {
                chunk = self.read(self.turn)?.unwrap_or_default();
            }
            let waiting = &mut self.tracks[self.turn].waiting;
            chunk.rows = waiting.take_front(waiting.batch_len());
            return Ok(Event::Chunk(self.turn, chunk));
        }
        // The earliest row is only known once every stored track has shown its next.
        match self
            .tracks
            .iter()
            .position(|track| !track.live && track.needs_reading())
        {
            Some(index) => Ok(self
                .read(index)?
                .map_or(Event::Ended(index), |chunk| Event::Chunk(index, chunk))),
            None => Ok(self.release()),
        }
    }

    /// Stops the live tracks' threads, and tells whether any may still have rows.
    pub fn wind_down(&mut self) -> bool {
        self.bell.iter().for_each(Bell::dismiss);
        let has_thread = |track: &Track| self.bell.is_some() && track.source.is_some();
        let mut live = self.tracks.iter().filter(|track| track.live);
        live.any(|track| has_thread(track) || !track.waiting.is_empty())
    }

    /// For the rows that a track has released. It comes with the last rows of each read.
    pub fn take_receipt(&mut self, index: usize) -> Receipt {
        let track = &mut self.tracks[index];
        match &mut track.source {
            Some(source) if track.waiting.is_empty() => source.take_receipt(),
            _ => Receipt::default(),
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
        let any_live = self.tracks.iter().any(|track| track.live);
        let stored = self
            .tracks
            .iter_mut()
            .enumerate()
            .filter(|(_, track)| !track.live && !track.waiting.is_empty());
        let Some((index, track)) =
            stored.min_by_key(|(_, track)| track.times().map(|times| times[0]))
        else {
            return if any_live {
                Event::Waiting
            } else {
                Event::Done
            };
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
        // Otherwise the wait is for the bell.
        if !any_live {
            thread::sleep(TICK - into_tick);
        }
        Event::Waiting
    }
}
