//! Everything between a job's inputs and its accepted rows.

mod admission;
mod cadence;
mod reader;
mod resume;
mod side_files;
mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;

use fogline_operators::Batch;

use fogline_plan::engine::for_windows;
use fogline_plan::graph::{Job, TableKey, TableKind};

use super::files::timeline::{Sorting, Timeline};
use super::format::layout::Layout;
use super::live::Positions;
use super::{
    InputError, InputSpec, Location, Order, Pace, Receipt, Shard, Speed, WallClock, options,
};

use admission::Admission;
pub use cadence::Cadence;
pub use reader::End;
use resume::Saved;
use side_files::RejectedRows;
use table::TableIntake;

#[derive(Clone)]
pub struct IntakeOptions {
    /// The value of `_edge`.
    pub edge: String,
    /// Those of lookup tables are left alone.
    pub inputs: Vec<InputSpec>,
    pub order: Order,
    pub speed: Speed,
    pub shard: Option<Shard>,
    /// The column whose value picks a row's shard. It need not be declared.
    pub shard_by: Option<String>,
    /// Where `_rejected.csv` goes.
    pub side_dir: Option<PathBuf>,
    /// The most bytes that are kept of it.
    pub side_cap: Option<u64>,
    /// Where a large sort keeps its runs.
    pub scratch_dir: PathBuf,
    pub pace: Pace,
    /// Whether the job can never change, so that a column which it does not read may come as NULLs.
    pub is_job_fixed: bool,
    /// How many may decode a file of text.
    pub threads: usize,
    /// Whether a row that cannot be read is an error.
    pub is_strict: bool,
}

impl Default for IntakeOptions {
    fn default() -> Self {
        IntakeOptions {
            edge: "local".into(),
            inputs: Vec::new(),
            order: Order::default(),
            speed: Speed::default(),
            shard: None,
            shard_by: None,
            side_dir: None,
            side_cap: None,
            scratch_dir: std::env::temp_dir(),
            pace: Pace::default(),
            is_job_fixed: false,
            threads: 1,
            is_strict: false,
        }
    }
}

#[derive(Debug)]
pub enum Next {
    Rows(Accepted),
    /// Nothing yet; ask again.
    Idle,
    /// All files have been read, and their last watermarks have been handed out.
    Done,
}

#[derive(Debug)]
pub struct Accepted {
    pub table: TableKey,
    /// Empty if only a watermark or a count has changed.
    pub batch: Batch,
    /// Of every table that this intake feeds: `i64::MAX` once its files have ended. A live
    /// table's can fall.
    pub watermarks: Vec<(TableKey, i64)>,
    /// Given to [`Intake::open`], this continues after the batch.
    pub resume: Vec<u8>,
    /// How many of the batch's rows were behind the watermark when they were read.
    pub late: u64,
    /// The rows set aside since the last batch.
    pub rejected: u64,
    /// Why the last of those was.
    pub rejection_reason: Option<String>,
    /// To be confirmed once this batch and all before it are safe. It comes with the index of its
    /// live input, whose earlier receipts it makes needless.
    pub receipt: Option<(usize, Receipt)>,
}

impl Accepted {
    /// The watermark of this batch's own table.
    pub fn watermark(&self) -> i64 {
        let own = self
            .watermarks
            .iter()
            .find(|(table, _)| *table == self.table);
        own.map_or(i64::MIN, |&(_, watermark)| for_windows(watermark))
    }
}

/// Reads, sorts, paces and shards a job's inputs, and sets bad rows aside.
pub struct Intake {
    timeline: Timeline,
    /// The index of each track's feed.
    tracks: Vec<usize>,
    /// One for each feed.
    layouts: Vec<Layout>,
    pace: Pace,
    wall: WallClock,
    admission: Admission,
    is_of_stored_files: bool,
}

/// Where each live input had got to, given an [`Accepted::resume`].
pub fn live_positions(resume: Option<&[u8]>) -> Result<Positions, InputError> {
    Saved::decode(resume).map(|saved| saved.live)
}

/// The time at which that batch was read, as far as the edge knew it.
pub fn stored_time(resume: Option<&[u8]>) -> Result<Option<i64>, InputError> {
    Saved::decode(resume).map(|saved| saved.time)
}

/// By each table's name in lower case, its trusted time as of that batch.
pub fn stored_progress(resume: Option<&[u8]>) -> Result<BTreeMap<String, i64>, InputError> {
    let tables = Saved::decode(resume)?.tables.into_iter();
    let times =
        tables.filter_map(|(name, own)| Some((name.to_ascii_lowercase(), own.clock.trusted()?)));
    Ok(times.collect())
}

fn files_need_clock(tracks: &[usize], layouts: &[Layout]) -> bool {
    tracks.iter().any(|&feed| layouts[feed].needs_clock())
}

impl Intake {
    /// Opens every file. Without `resume`, the list of rejected rows starts afresh.
    pub fn open(
        job: &Job,
        options: &IntakeOptions,
        resume: Option<&[u8]>,
        wall: WallClock,
    ) -> Result<Self, InputError> {
        Intake::open_with(
            job,
            options,
            Sorting::new(options.order, &options.scratch_dir),
            resume,
            wall,
        )
    }

    /// Takes files to be in event-time order already, which saves holding them anywhere. If they
    /// are not, [`Intake::next`] fails with [`InputError::Unsorted`].
    pub fn open_presorted(
        job: &Job,
        options: &IntakeOptions,
        wall: WallClock,
    ) -> Result<Self, InputError> {
        Intake::open_with(job, options, Sorting::Presumed, None, wall)
    }

    /// Takes files as they are. Each table's watermark stays at the start of time until its files end,
    /// so no row is late, and all windows are open at once.
    pub fn open_unsorted(
        job: &Job,
        options: &IntakeOptions,
        wall: WallClock,
    ) -> Result<Self, InputError> {
        Intake::open_with(job, options, Sorting::Needless, None, wall)
    }

    fn open_with(
        job: &Job,
        options: &IntakeOptions,
        sorting: Sorting,
        resume: Option<&[u8]>,
        wall: WallClock,
    ) -> Result<Self, InputError> {
        let mut saved = Saved::decode(resume)?;
        let (mut feeds, mut layouts, mut tracks) = (Vec::new(), Vec::new(), Vec::new());
        for (table, locations) in options::by_table(job, TableKind::Stream, &options.inputs)? {
            let mut layout = Layout::on_edge(table, &options.edge)?;
            layout.threads = options.threads;
            if options.is_job_fixed {
                layout.unread = job.unread_columns(table.key);
            }
            let saved = saved.tables.remove(&table.name).unwrap_or_default();
            let mut feed = match locations[0] {
                Location::Live(_) => TableIntake::live(table, saved),
                Location::Path(_) => {
                    let (feed, track) = TableIntake::of_files(
                        table,
                        layout.clone(),
                        &locations,
                        options,
                        sorting,
                        saved,
                    )?;
                    tracks.push((feeds.len(), track));
                    feed
                }
            };
            feed.cadence = Cadence::of(job, table);
            feeds.push(feed);
            layouts.push(layout);
        }
        let (indexes, tracks) = tracks.into_iter().unzip();
        let mut rejected = RejectedRows::open(
            options.side_dir.as_deref(),
            options.side_cap,
            resume.is_some(),
        )?;
        rejected.is_fatal = options.is_strict;
        Ok(Intake {
            timeline: Timeline::new(tracks, options.speed),
            tracks: indexes,
            is_of_stored_files: options.speed == Speed::Max
                && options.inputs.iter().all(InputSpec::can_be_read_twice),
            layouts,
            pace: options.pace.clone(),
            wall: wall.clone(),
            admission: Admission::new(feeds, saved.live, rejected, wall),
        })
    }

    /// Whether it reads only regular files, as fast as it can.
    pub fn is_of_stored_files(&self) -> bool {
        self.is_of_stored_files
    }

    /// Reads the files alone. It blocks, but only briefly, so that its thread can be asked to stop.
    #[expect(
        clippy::should_implement_trait,
        reason = "it is fallible and may have nothing yet"
    )]
    pub fn next(&mut self) -> Result<Next, InputError> {
        let needs_clock = files_need_clock(&self.tracks, &self.layouts);
        let event = self
            .timeline
            .step_if(!needs_clock || self.wall.for_rows().is_some())?;
        self.admission.take_event(event, &self.tracks)
    }
}
