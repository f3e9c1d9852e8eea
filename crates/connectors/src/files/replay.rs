//! A file's rows as JSON, at their own pace, with no job to say what they hold.

use std::path::{Path, PathBuf};

use fogline_operators::Type;

use super::timeline::{Event, Sorting, Timeline, Track};
use crate::files::{self, Files};
use crate::format::chunk::ChunkReader;
use crate::format::json::Encoder;
use crate::format::layout::Layout;
use crate::format::rows::Rows;
use crate::format::values::{Cells, DateOrder, is_calendar_time};
use crate::{InputError, Order, Shard, Speed, TopicPattern, format::tlc};

#[derive(Clone, Debug, Default)]
pub struct ReplayOptions {
    pub order: Order,
    pub speed: Speed,
    pub shard: Option<Shard>,
    pub shard_by: Option<String>,
    /// By default a trip's dropoff time, or else the first column that holds dates.
    pub event_time: Option<String>,
    pub date_order: Option<DateOrder>,
    /// For [`Replay::next_messages`].
    pub topic: Option<TopicPattern>,
}

pub struct Replay {
    timeline: Timeline,
    encoder: Encoder,
    paths: Vec<PathBuf>,
    shard: Option<Shard>,
    shard_column: Option<usize>,
    /// With the index of each of its columns.
    topic: Option<(TopicPattern, Vec<usize>)>,
    rejected: u64,
}

impl Replay {
    pub fn open(path: &Path, options: &ReplayOptions) -> Result<Self, InputError> {
        let paths = files::expand(path)?;
        if !paths[0].is_file() {
            return Err(InputError::Usage(format!(
                "{} is not a regular file, and replay must read it twice",
                path.display()
            )));
        }
        let mut layout = discover(&paths, options)?;
        if layout.event_time.is_none() && options.speed != Speed::Max {
            return Err(InputError::Usage(format!(
                "{} has no column of dates to pace by; name one with --event-time",
                path.display()
            )));
        }
        let shard_column = options.shard_by.as_deref().map(|name| layout.include(name));
        let topic = options.topic.clone().map(|pattern| {
            let columns = pattern.columns().map(|name| layout.include(name)).collect();
            (pattern, columns)
        });
        let scratch_dir = std::env::temp_dir();
        let track = Track::files(&paths, &layout, Sorting::new(options.order, &scratch_dir))?;
        Ok(Replay {
            timeline: Timeline::new(vec![track], options.speed),
            encoder: Encoder::new(layout.schema),
            paths,
            shard: options.shard,
            shard_column,
            topic,
            rejected: 0,
        })
    }

    /// One JSON object for each row that is now due, or `None` at the end. Blocks only briefly.
    pub fn next_rows(&mut self) -> Result<Option<Vec<Vec<u8>>>, InputError> {
        Ok(self.next_due()?.map(|rows| self.encode(&rows)))
    }

    /// As [`Replay::next_rows`], each after its topic.
    pub fn next_messages(&mut self) -> Result<Option<Vec<[Vec<u8>; 2]>>, InputError> {
        let Some(rows) = self.next_due()? else {
            return Ok(None);
        };
        let Some((pattern, columns)) = self.topic.as_ref().filter(|_| !rows.is_empty()) else {
            return Ok(Some(Vec::new()));
        };
        let columns: Vec<Cells> = columns
            .iter()
            .map(|&column| Cells::untyped(rows.column(column)))
            .collect();
        let message = |(row, object)| {
            [
                pattern.fill(columns.iter().map(|cells| cells.get(row))),
                object,
            ]
        };
        Ok(Some(
            self.encode(&rows)
                .into_iter()
                .enumerate()
                .map(message)
                .collect(),
        ))
    }

    fn encode(&self, rows: &Rows) -> Vec<Vec<u8>> {
        if rows.is_empty() {
            Vec::new()
        } else {
            self.encoder.encode(rows.with_origins())
        }
    }

    fn next_due(&mut self) -> Result<Option<Rows>, InputError> {
        let chunk = match self.timeline.step()? {
            Event::Chunk(_, chunk) => chunk,
            Event::Waiting | Event::Ended(_) => return Ok(Some(Rows::default())),
            Event::Done => return Ok(None),
        };
        for bad in chunk
            .rejected
            .iter()
            .filter(|row| self.shard.is_none_or(|shard| shard.owns_line(row.origin)))
        {
            if self.rejected == 0 {
                bad.warn(self.paths[bad.origin.input()].display());
            }
            self.rejected += 1;
        }
        let rows = match self.shard {
            _ if chunk.rows.is_empty() => chunk.rows,
            Some(shard) => chunk
                .rows
                .filter(&shard.select(&chunk.rows, self.shard_column)),
            None => chunk.rows,
        };
        Ok(Some(rows))
    }

    /// How many rows could not be read so far.
    pub fn rejected(&self) -> u64 {
        self.rejected
    }
}

/// Every column of the first file. Only times are parsed: the rest is for the receiver to judge.
fn discover(paths: &[PathBuf], options: &ReplayOptions) -> Result<Layout, InputError> {
    let names = files::column_names(&paths[0])?;
    let mut layout = Layout::undeclared();
    for name in names.iter().filter(|name| !name.is_empty()) {
        layout.include(name);
    }
    let trip_times = tlc::TIMES
        .into_iter()
        .filter(|time| names.iter().any(|name| name == time));
    let trip_times: Vec<_> = trip_times.map(|time| layout.include(time)).collect();
    let tlc_order = tlc::has_trip_times(&names).then_some(DateOrder::MonthFirst);
    layout.notation.date_order = options.date_order.or(tlc_order);
    layout.event_time = match (&options.event_time, trip_times.first()) {
        (Some(name), _) => Some(layout.include(name)),
        (None, Some(&column)) => Some(column),
        (None, None) => first_dates(paths, &layout)?,
    };
    for column in trip_times.into_iter().chain(layout.event_time) {
        layout.schema.columns[column].ty = Type::Timestamp;
    }
    Ok(layout)
}

/// The first column in which most of the first rows are dates.
fn first_dates(paths: &[PathBuf], layout: &Layout) -> Result<Option<usize>, InputError> {
    let rows = Files::open(paths, layout)?.read()?.unwrap_or_default().rows;
    if rows.is_empty() {
        return Ok(None);
    }
    let holds_dates = |&column: &usize| {
        let cells = Cells::untyped(rows.column(column));
        let is_date = |&row: &usize| cells.get(row).is_some_and(is_calendar_time);
        (0..rows.len()).filter(is_date).count() * 2 > rows.len()
    };
    Ok((0..layout.schema.columns.len()).find(holds_dates))
}
