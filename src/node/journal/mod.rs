//! Keeps a global part's rows and snapshots in a journal, and runs its repairs from there. The
//! cloud, `run` and a topic's SQL all do it this way.

mod replay;

use std::collections::BTreeMap;

use fogline_base::segment::{Segment, Stream};
use fogline_base::spans::{Span, Spans};
use fogline_operators::Batch;
use fogline_plan::engine::{Change, Global, History, Retention, Saving, restatements};
use fogline_protocol::checkpoint::encode_operators;
use fogline_protocol::columns;
use fogline_store::{
    Disk, Journal, JournalReader, JournalState, Label, Log, StoreError, TAIL_PREFIX,
};

pub use self::replay::{ReplayError, recover, replay};
use super::results::standing::LastShown;

const SNAPSHOT_PREFIX: &str = "snapshot-";

fn snapshot_file(number: u64) -> String {
    format!("{SNAPSHOT_PREFIX}{number}")
}

pub struct JournalWriter<D> {
    pub files: Journal<D>,
    /// Of the last checkpoint.
    position: u64,
    /// The age of what is written counts from this, in microseconds since 1970.
    pub wall: i64,
    segment_bytes: u64,
    /// The first segment that is not about to be given up.
    first_rows: u64,
    pub last_shown: BTreeMap<Stream, LastShown>,
}

impl<D: Disk + Clone> JournalWriter<D> {
    pub fn open(disk: D, state: JournalState, history: &History) -> Result<Self, StoreError> {
        let is_tail = |name: &str| name.starts_with(TAIL_PREFIX);
        let mut files = Journal::open(disk, state, history.first_segment, is_tail)?;
        files.drop_rows_before(history.first_rows)?;
        Ok(JournalWriter {
            files,
            position: history.position,
            wall: 0,
            segment_bytes: Retention::FOREVER.segment_bytes(),
            first_rows: history.first_rows,
            last_shown: BTreeMap::new(),
        })
    }

    /// Writes a checkpoint's records and snapshots, and gives up what its history no longer needs.
    pub fn add(
        &mut self,
        saving: Saving,
        retention: Retention,
        wall: i64,
    ) -> Result<History, StoreError> {
        let Saving {
            history,
            records,
            snapshots,
            needed_snapshots,
        } = saving;
        (self.position, self.wall) = (history.position, wall);
        self.files.drop_before(history.first_segment)?;
        self.files.drop_rows_before(history.first_rows)?;
        (self.segment_bytes, self.first_rows) = (retention.segment_bytes(), history.first_rows);
        (self.last_shown).retain(|&stream, _| history.has_results(stream));
        let begun = wall.saturating_sub(retention.step());
        self.files.close_segment_at(self.segment_bytes, begun)?;
        for record in records {
            self.append(
                Log::Rows,
                record.stream,
                0,
                &record.times.into(),
                &record.rows,
            )?;
        }
        for (number, state) in snapshots {
            let body = encode_operators(state);
            self.files.write_blob(&snapshot_file(number), &body)?;
        }
        self.files.keep_blobs(|name| {
            let number = name
                .strip_prefix(SNAPSHOT_PREFIX)
                .and_then(|number| number.parse().ok());
            number.is_none_or(|number| needed_snapshots.contains(&number))
        });
        Ok(history)
    }

    fn append(
        &mut self,
        log: Log,
        stream: Stream,
        place: u64,
        times: &Spans,
        rows: &Batch,
    ) -> Result<(), StoreError> {
        self.files.close_segment_at(self.segment_bytes, i64::MIN)?;
        let label = Label {
            stream,
            position: self.position,
            place,
            times: times.iter().fold(Span::EMPTY, Span::hull),
        };
        self.files
            .append(log, label, times, &columns::encode_quickly(rows), self.wall)
    }

    /// Keeps something of a query's results, which are due at `times`.
    pub fn log(
        &mut self,
        stream: Stream,
        place: u64,
        times: &Spans,
        rows: &Batch,
    ) -> Result<(), StoreError> {
        self.append(Log::Results, stream, place, times, rows)
    }

    /// Notes that the results which are due in `span` are about to be logged afresh.
    pub fn restate(&mut self, stream: Stream, span: Span) -> Result<(), StoreError> {
        let nothing = Batch::new(Vec::new(), 0);
        self.log(restatements(stream), 0, &span.into(), &nothing)
    }

    /// Whether that has been done from this time on, in a segment that is to stay.
    pub fn is_restated(&mut self, stream: Stream, time: i64) -> Result<bool, StoreError> {
        let segments = self.files.reader()?.segments;
        Ok((segments.iter())
            .any(|segment| segment.number >= self.first_rows && restates(segment, stream, time)))
    }

    /// Gives `visit` what has been [logged](Self::log), in order, from the segments that have any
    /// of it in `spans`. With `to_the_end`, also from the last segment and all after the first of those.
    /// Among the records are those that [restate](Self::restate) it, which have another stream.
    pub fn read_log(
        &mut self,
        stream: Stream,
        spans: &Spans,
        to_the_end: bool,
        mut visit: impl FnMut(Label, &dyn Fn() -> Result<Batch, StoreError>) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        if spans.is_empty() && !to_the_end {
            return Ok(());
        }
        let mut reader = self.files.reader()?;
        let mut segments = std::mem::take(&mut reader.segments);
        let restates_all =
            |segment: &_| (spans.first()).is_some_and(|first| restates(segment, stream, first));
        segments.drain(
            ..segments
                .iter()
                .rposition(|own| restates_all(own.as_ref()))
                .unwrap_or(0),
        );
        let streams = [stream, restatements(stream)];
        segments.retain(|segment| streams.iter().any(|own| segment.times.contains_key(own)));
        let mut has_begun = false;
        for (index, segment) in segments.iter().enumerate() {
            let overlaps = (streams.iter().filter_map(|own| segment.times.get(own)))
                .flat_map(Spans::iter)
                .any(|times| spans.overlaps(times));
            has_begun |= overlaps || index + 1 == segments.len();
            if !(overlaps || to_the_end && has_begun) {
                continue;
            }
            let errors = reader.clone();
            let scanned = reader.scan(segment, Log::Results, |label, _, body| {
                let rows = || decode(&errors, Log::Results, segment.number, body);
                if streams.contains(&label.stream) {
                    visit(label, &rows)
                } else {
                    Ok(())
                }
            });
            match scanned {
                // The rows that it tells of then stay as they are, like those of a rotated file.
                Err(error @ StoreError::Damaged { .. }) => {
                    tracing::error!("a correction may repeat rows: {error}")
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// For a journal that no checkpoint commits. It takes what `global` has for it, and is trimmed.
    pub fn keep_up(
        &mut self,
        global: &mut Global,
        retention: Retention,
        wall: i64,
    ) -> Result<(History, JournalState), StoreError> {
        global.trim(&self.files.reader()?.segments, retention, wall);
        let history = self.add(global.save(retention, wall), retention, wall)?;
        let state = self.files.sync()?;
        self.files.remove_obsolete().map(|()| (history, state))
    }

    /// As [`keep_up`](Self::keep_up), and then runs the repairs that are due, on this thread.
    pub fn repair(
        &mut self,
        global: &mut Global,
        retention: Retention,
        wall: i64,
        mut write: impl FnMut(&mut Self, Vec<(usize, Change)>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.keep_up(global, retention, wall)?;
        let mut reader = self.files.reader()?;
        for repair in global.start_repairs(retention)? {
            replay(repair, &mut reader, |piece| {
                global.take_repaired(piece, wall)?;
                write(self, global.take_changes()).map_err(ReplayError::Other)
            })?;
        }
        Ok(())
    }
}

/// A restatement reaches to the end of time.
fn restates(segment: &Segment, stream: Stream, from: i64) -> bool {
    (segment.times.get(&restatements(stream))).is_some_and(|times| times.contains(from))
}

fn decode<D: Disk>(
    reader: &JournalReader<D>,
    log: Log,
    segment: u64,
    body: &[u8],
) -> Result<Batch, StoreError> {
    columns::decode_any(body).map_err(|_| reader.damaged(&log.file(segment)))
}
