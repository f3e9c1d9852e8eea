//! SQL over a topic's messages, on the engine that runs jobs.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::node::journal::{self, JournalWriter};
use crate::node::process::wall_time;
use crate::node::results::{Changes, revisions};
use fogline_base::encoding;
use fogline_base::units::ByteSize;
use fogline_connectors::{MessageReader, MessageWriter};
use fogline_plan::engine::{
    Change, ClockState, EventClock, Global, History, Local, Lookups, Now, Retention,
};
use fogline_plan::graph::{Job, TableKind};
use fogline_sql as sql;
use fogline_store::{Disk, JournalState, MemoryDisk};
use fogline_topics::Block;
use fogline_topics::broker::{MAX_STATE_BYTES, Processed};

/// The journal is in memory, and moves with the topic.
const JOURNAL_AGE: Duration = Duration::from_secs(86_400);
const JOURNAL_BYTES: RangeInclusive<usize> = 32_000..=2_000_000;

fn retention(bytes: usize) -> Retention {
    let bytes = bytes.clamp(*JOURNAL_BYTES.start(), *JOURNAL_BYTES.end());
    Retention::new(JOURNAL_AGE, ByteSize(bytes as u64))
}

/// What the next broker goes on from.
#[derive(Serialize, Deserialize)]
struct Moved {
    clock: ClockState,
    revision: u64,
    history: History,
    journal: JournalState,
    files: Vec<(String, Bytes)>,
}

/// Messages are rows of the job's one table, and the rows of its one query are delivered.
pub struct Query {
    job: Arc<Job>,
    engine: Local,
    journal: JournalWriter<MemoryDisk>,
    retention: Retention,
    disk: MemoryDisk,
    changes: Changes,
    revision: u64,
    reader: MessageReader,
    /// For rows that appear for the first time, and for corrections.
    writers: [MessageWriter; 2],
    clock: EventClock,
    start: Instant,
}

impl Query {
    /// `state` is empty, or from [`Query::suspend`] on another broker.
    pub fn resume(text: &str, state: &[u8]) -> anyhow::Result<Self> {
        let job = Arc::new(sql::compile(text).map_err(|error| anyhow!(error.render("sql", text)))?);
        let ([table], [query]) = (job.tables(), job.queries()) else {
            anyhow::bail!(
                "`sql` needs one CREATE TABLE, for the messages, and one INSERT INTO, for what is delivered"
            );
        };
        ensure!(
            table.kind == TableKind::Stream,
            "`sql` cannot read a lookup table"
        );
        ensure!(
            table.idle_timeout.is_none(),
            "`sql` cannot have an idle_timeout: only messages close its windows"
        );
        ensure!(
            query.refresh.is_none(),
            "`sql` cannot have a `refresh`, so its aggregates, joins and `OVER` need a window: only messages drive a topic"
        );
        let (mut disk, lookups) = (MemoryDisk::new(), Lookups::new());
        let (global, journal, clock, revision) = if state.is_empty() {
            let journal =
                JournalWriter::open(disk.clone(), Default::default(), &History::default())?;
            (
                Global::with_journal(job.clone(), &lookups)?,
                journal,
                ClockState::default(),
                0,
            )
        } else {
            let moved: Moved = encoding::decode(state)?;
            for (name, bytes) in &moved.files {
                disk.write(name, 0, bytes)?;
            }
            let mut journal = JournalWriter::open(disk.clone(), moved.journal, &moved.history)?;
            let mut global = Global::open(job.clone(), &lookups, moved.history)?;
            journal::recover(&mut global, &mut journal.files.reader()?)?;
            (global, journal, moved.clock, moved.revision)
        };
        Ok(Query {
            changes: Changes::new(&global, 0),
            engine: Local::around(global, &lookups)?,
            journal,
            retention: retention(usize::MAX),
            disk,
            revision,
            reader: MessageReader::new(table)?,
            writers: [&query.schema, &revisions::schema(&query.schema)].map(MessageWriter::new),
            clock: EventClock::live(table.max_delay, None, clock, Default::default()),
            start: Instant::now(),
            job,
        })
    }

    pub fn limit_state(&mut self, bytes: usize) {
        self.engine.global().limit_state(ByteSize(bytes as u64));
    }

    pub fn limit_journal(&mut self, bytes: usize) {
        self.retention = retention(bytes);
    }

    pub fn state_bytes(&self) -> usize {
        self.engine.state_bytes()
    }

    pub fn is_stopped(&mut self) -> bool {
        self.engine.global().stopped(0).is_some()
    }

    pub fn process(&mut self, block: &Block) -> anyhow::Result<Processed> {
        let (table, wall) = (&self.job.tables()[0], wall_time());
        self.journal.wall = wall;
        let now = Now {
            monotonic: self.start.elapsed(),
            wall: table.timezone.local(wall),
        };
        let (batch, unreadable) = self.reader.read(block);
        for &time in table
            .event_time
            .map_or(&[][..], |column| batch.integers(column))
        {
            self.clock.admit(time, now);
        }
        let set_aside = self.engine.global().progress(0).set_aside_rows;
        self.engine
            .push(table.key, &batch, self.clock.watermark())?;
        self.engine.flush_late_rows()?;

        let (global, mut output) = (self.engine.global(), Vec::new());
        let mut write = |journal: &mut _, changes: Vec<(usize, Change)>| {
            (changes.into_iter()).for_each(|(_, change)| self.changes.add(change));
            let corrections = revisions::corrections(journal, &self.changes, &mut self.revision)?;
            let [plain, marked] = &self.writers;
            let firsts = self.changes.appended.iter();
            output.extend(firsts.flat_map(|rows| plain.write(&rows.columns_from(1))));
            output.extend(corrections.iter().flat_map(|rows| marked.write(rows)));
            self.changes.clear();
            Ok(())
        };
        write(&mut self.journal, global.take_changes())?;
        // No timer would come back to it, since only messages drive a topic.
        if global.is_repair_due() {
            self.journal.repair(global, self.retention, wall, write)?;
        } else if global.unsaved_bytes() >= self.retention.segment_bytes() {
            self.journal.keep_up(global, self.retention, wall)?;
        }
        global.take_set_aside();
        Ok(Processed {
            output,
            rejected: unreadable + global.progress(0).set_aside_rows - set_aside,
            ..Processed::default()
        })
    }

    pub fn suspend(mut self) -> anyhow::Result<Bytes> {
        self.engine.flush()?;
        let (history, journal) =
            self.journal
                .keep_up(self.engine.global(), self.retention, wall_time())?;
        let mut files = Vec::new();
        for name in self.disk.list()? {
            files.push((name.clone(), self.disk.read(&name, 0, usize::MAX)?.into()));
        }
        let moved = Moved {
            clock: self.clock.state().clone(),
            revision: self.revision,
            history,
            journal,
            files,
        };
        let state = encoding::encode(&moved);
        ensure!(
            state.len() <= MAX_STATE_BYTES,
            "with their journal they take {}",
            ByteSize(state.len() as u64)
        );
        Ok(state.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SQL: &str = "CREATE TABLE m (at_time TIMESTAMP, zone VARCHAR) WITH (event_time = 'at_time', max_delay = '1 minute');
        INSERT INTO counts SELECT zone, count(*) AS n FROM TUMBLE(m, at_time, INTERVAL '10' MINUTE) GROUP BY window_start, zone;";

    #[test]
    fn open_windows_survive_a_move_after_every_message() {
        let (mut query, mut output) = (Query::resume(SQL, &[]).unwrap(), Vec::new());
        for minute in 0..45 {
            let message = format!(r#"{{"at_time": "2020-01-01 00:{minute:02}:00", "zone": "7"}}"#);
            let processed = query
                .process(&Block::from_iter([message.as_str(), "not JSON"]))
                .unwrap();
            assert_eq!(processed.rejected, 1);
            output.extend(
                processed
                    .output
                    .iter()
                    .flat_map(Block::messages)
                    .map(<[u8]>::to_vec),
            );
            query = Query::resume(SQL, &query.suspend().unwrap()).unwrap();
        }
        assert_eq!(output, [br#"{"zone":"7","n":10}"#; 4]);
    }

    #[test]
    fn a_late_message_corrects_its_window_also_after_a_move() {
        let mut query = Query::resume(SQL, &[]).unwrap();
        let mut send = |minute: u32| {
            let message = format!(r#"{{"at_time": "2020-01-01 00:{minute:02}:00", "zone": "7"}}"#);
            let processed = query
                .process(&Block::from_iter([message.as_str()]))
                .unwrap();
            assert_eq!(processed.rejected, 0);
            let blank = Query::resume(SQL, &[]).unwrap();
            query = Query::resume(
                SQL,
                &std::mem::replace(&mut query, blank).suspend().unwrap(),
            )
            .unwrap();
            let messages = processed.output.iter().flat_map(Block::messages);
            Vec::from_iter(messages.map(|message| String::from_utf8_lossy(message).into_owned()))
        };
        assert_eq!((0..25).flat_map(&mut send).count(), 2);
        for (n, revision) in [(11, 1), (12, 2)] {
            let marks = format!(
                r#""_window":"2020-01-01 00:10:00","_revision":{revision},"_change":"update""#
            );
            assert_eq!(send(3), [format!(r#"{{"zone":"7","n":{n},{marks}}}"#)]);
        }
    }
}
