//! Everything between a job's inputs and its accepted rows.

mod feed;
mod live;
mod resume;
mod side_files;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Instant;

use fogline_operators::Batch;

use crate::engine::{Now, for_windows};
use crate::graph::{Job, TableKey, TableKind};
use crate::transport::Security;

use crate::connectors::files::timeline::{Event, Sorting, Timeline};
use crate::connectors::format::layout::Layout;
use crate::connectors::{
    InputError, InputSpec, MqttAccess, Order, Pace, Receipt, Shard, Speed, WallClock, options,
};

use feed::{Feed, Verdict};
use side_files::SideFiles;

#[derive(Clone)]
pub struct IntakeOptions {
    /// Those of lookup tables are left alone.
    pub inputs: Vec<InputSpec>,
    pub order: Order,
    pub speed: Speed,
    pub shard: Option<Shard>,
    /// The column whose value picks a row's shard. It need not be declared.
    pub shard_by: Option<String>,
    /// Where `_late.csv` and `_rejected.csv` go.
    pub side_dir: Option<PathBuf>,
    /// The most bytes that are kept of each.
    pub side_cap: Option<u64>,
    /// Where a large sort keeps its runs.
    pub scratch_dir: PathBuf,
    pub security: Security,
    pub mqtt: MqttAccess,
    /// The name under which brokers keep messages while this intake is closed.
    pub session: Option<String>,
    pub pace: Pace,
    /// Whether the job can never change, so that a column which it does not read may come as NULLs.
    pub is_job_fixed: bool,
}

impl Default for IntakeOptions {
    fn default() -> Self {
        IntakeOptions {
            inputs: Vec::new(),
            order: Order::default(),
            speed: Speed::default(),
            shard: None,
            shard_by: None,
            side_dir: None,
            side_cap: None,
            scratch_dir: std::env::temp_dir(),
            security: Security::default(),
            mqtt: MqttAccess::default(),
            session: None,
            pace: Pace::default(),
            is_job_fixed: false,
        }
    }
}

#[derive(Debug)]
pub enum Next {
    Rows(Accepted),
    /// Nothing yet; ask again.
    Idle,
    /// All inputs were files, and their last watermarks have been handed out.
    Done,
}

#[derive(Debug)]
pub struct Accepted {
    pub table: TableKey,
    /// Empty if only a watermark or a count has changed.
    pub batch: Batch,
    /// Of every table that this intake feeds: `i64::MAX` once its files have ended.
    pub watermarks: Vec<(TableKey, i64)>,
    /// Given to [`Intake::open`], this continues after the batch.
    pub resume: Vec<u8>,
    /// The rows set aside since the last batch.
    pub late: u64,
    pub rejected: u64,
    /// To be confirmed once this batch and all before it are safe.
    pub receipt: Receipt,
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

/// Reads, sorts, paces and shards a job's inputs, and sets late and bad rows aside.
pub struct Intake {
    timeline: Timeline,
    /// One for each of the timeline's tracks.
    feeds: Vec<Feed>,
    side_files: SideFiles,
    wall: WallClock,
    start: Instant,
}

impl Intake {
    /// Opens every input. Without `resume`, side files start afresh.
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

    fn open_with(
        job: &Job,
        options: &IntakeOptions,
        sorting: Sorting,
        resume: Option<&[u8]>,
        wall: WallClock,
    ) -> Result<Self, InputError> {
        let mut saved = resume.map(resume::decode).transpose()?.unwrap_or_default();
        let (mut feeds, mut tracks) = (Vec::new(), Vec::new());
        let tables = options::by_table(job, TableKind::Stream, &options.inputs)?;
        for (table, locations) in tables {
            let mut layout = Layout::of(table)?;
            if options.is_job_fixed {
                layout.unread = job.unread_columns(table.key);
            }
            let saved = saved.remove(&table.name);
            let (mut feed, track) = Feed::open(table, layout, &locations, options, sorting, saved)?;
            feed.pane = job.watermark_step(table.key);
            feeds.push(feed);
            tracks.push(track);
        }
        Ok(Intake {
            timeline: Timeline::new(tracks, options.speed)?,
            feeds,
            side_files: SideFiles::open(
                options.side_dir.as_deref(),
                options.side_cap,
                resume.is_some(),
            )?,
            wall,
            start: Instant::now(),
        })
    }

    /// Stops reading live inputs, and tells whether [`next`](Self::next) may have more of what they gave.
    pub fn wind_down(&mut self) -> bool {
        self.timeline.wind_down()
    }

    /// Blocks, but only briefly, so that its thread can be asked to stop.
    #[expect(
        clippy::should_implement_trait,
        reason = "it is fallible and may have nothing yet"
    )]
    pub fn next(&mut self) -> Result<Next, InputError> {
        let event = self.timeline.step()?;
        let now = Now {
            monotonic: self.start.elapsed(),
            wall: self.wall.now(),
        };
        let (index, verdict) = match event {
            Event::Chunk(index, chunk) => (
                index,
                self.feeds[index].judge(chunk, now, &mut self.side_files)?,
            ),
            Event::Ended(index) => (index, Some(self.feeds[index].end())),
            Event::Waiting => return Ok(Next::Idle),
            Event::Done => return Ok(Next::Done),
        };
        let receipt = self.timeline.take_receipt(index);
        // A message without rows must be acknowledged too, and in its turn.
        let nothing = || (!receipt.is_empty()).then(|| self.feeds[index].nothing());
        let Some(Verdict {
            batch,
            late,
            rejected,
        }) = verdict.or_else(nothing)
        else {
            return Ok(Next::Idle);
        };
        Ok(Next::Rows(Accepted {
            table: self.feeds[index].table().key,
            batch,
            watermarks: self
                .feeds
                .iter()
                .map(|feed| (feed.table().key, feed.watermark()))
                .collect(),
            resume: resume::encode(
                self.feeds
                    .iter()
                    .map(|feed| (feed.table().name.clone(), feed.progress()))
                    .collect(),
            ),
            late,
            rejected,
            receipt,
        }))
    }
}
