//! The rows that stand at a target which cannot take a row back. The journal logs what it has been given.

use fogline_base::segment::Stream;
use fogline_base::spans::{Span, Spans};
use fogline_operators::Batch;
use fogline_plan::engine::{END_OF_INPUT, WHOLE_TABLE};
use fogline_store::{Disk, StoreError};

use super::{Changes, Multiset, count, difference, due_times, is_replaced};
use crate::node::journal::JournalWriter;

/// The places of the log's records. The last voids all before it.
const ADDED: u64 = 0;
const REMOVED: u64 = 1;
const AFRESH: u64 = 2;

/// A live table's log may have this many more rows than twice the table before it starts afresh.
const SLACK_ROWS: usize = 100_000;

/// What a query's last refresh showed. Otherwise each would read the log of all the earlier ones.
#[derive(Default)]
pub struct LastShown {
    spans: Spans,
    rows: Vec<Batch>,
    /// How many rows a live table's log has had since it started afresh.
    logged_rows: usize,
}

/// Logs `changes`, and gives the rows that they remove and those that they add by replacing.
pub(super) fn apply<D: Disk + Clone>(
    journal: &mut JournalWriter<D>,
    stream: Stream,
    changes: &Changes,
) -> Result<[Vec<Batch>; 2], StoreError> {
    log(journal, stream, ADDED, &changes.appended)?;
    let (spans, new) = (&changes.replaced, &changes.replacement);
    let mut last = journal.last_shown.remove(&stream).unwrap_or_default();
    last.spans =
        (changes.appended.iter()).fold(last.spans, |own, rows| own.without(&due_times(rows)));
    if spans.is_empty() {
        journal
            .last_shown
            .extend(changes.query.refresh.map(|_| (stream, last)));
        return Ok(Default::default());
    }
    let unknown = spans.clone().without(&last.spans);
    let known = spans.clone().without(&unknown);
    let mut old = Vec::from_iter(last.rows.iter().map(|rows| within(rows, &known)));
    read_table(journal, stream, &unknown, |rows| {
        old.push(within(&rows, &unknown));
        Ok(())
    })?;
    let [removed, added] = difference(&old, new);

    last.logged_rows += count(&removed) + count(&added);
    let is_too_long = last.logged_rows > 2 * count(new) + SLACK_ROWS;
    // A process that has not seen the log grow cannot tell how long it is.
    if changes.query.is_live_table
        && (is_too_long || known.is_empty() || !journal.keeps(stream, WHOLE_TABLE)?)
    {
        let times = Spans::from_iter([Span::new(WHOLE_TABLE, WHOLE_TABLE), END_OF_INPUT]);
        journal.log(stream, AFRESH, &times, &Batch::new(Vec::new(), 0))?;
        log(journal, stream, ADDED, new)?;
        last.logged_rows = count(new);
    } else {
        log(journal, stream, REMOVED, &removed)?;
        log(journal, stream, ADDED, &added)?;
    }
    (last.spans, last.rows) = (spans.clone(), new.clone());
    journal
        .last_shown
        .extend(changes.query.refresh.map(|_| (stream, last)));
    Ok([removed, added])
}

fn within(rows: &Batch, spans: &Spans) -> Batch {
    rows.keep(|row| is_replaced(spans, rows.integers(0)[row]))
}

fn log<D: Disk + Clone>(
    journal: &mut JournalWriter<D>,
    stream: Stream,
    place: u64,
    batches: &[Batch],
) -> Result<(), StoreError> {
    let log = |rows: &Batch| journal.log(stream, place, &due_times(rows), rows);
    batches.iter().try_for_each(log)
}

/// Gives `visit` the rows that stand, among which are all that are due in `spans`.
pub fn read_table<D: Disk + Clone>(
    journal: &mut JournalWriter<D>,
    stream: Stream,
    spans: &Spans,
    mut visit: impl FnMut(Batch) -> Result<(), StoreError>,
) -> Result<(), StoreError> {
    // Records are counted, since only those after the last fresh start matter.
    let (mut removed, mut count, mut first) = (Multiset::default(), 0, 0);
    journal.read_log(stream, spans, false, |label, rows| {
        count += 1;
        match label.place {
            AFRESH => (removed, first) = (Multiset::default(), count),
            REMOVED if spans.overlaps(label.times) => removed.add(&rows()?),
            _ => {}
        }
        Ok(())
    })?;
    count = 0;
    journal.read_log(stream, spans, false, |label, rows| {
        count += 1;
        if count <= first || label.place != ADDED || !spans.overlaps(label.times) {
            return Ok(());
        }
        removed
            .others(&[rows()?])
            .into_iter()
            .try_for_each(&mut visit)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fogline_base::units::ByteSize;
    use fogline_operators::Type;
    use fogline_plan::engine::{Global, History, Local, Lookups, Retention};
    use fogline_store::MemoryDisk;

    use super::*;

    #[test]
    fn a_live_table_that_seldom_changes_pins_no_log_and_repeats_no_row() {
        let sql = "CREATE TABLE t (k BIGINT); INSERT INTO q SELECT DISTINCT k FROM t";
        let job = std::sync::Arc::new(fogline_sql::compile(sql).unwrap());
        let global = Global::with_journal(job.clone(), &Lookups::new()).unwrap();
        let (mut local, disk) = (
            Local::around(global, &Lookups::new()).unwrap(),
            MemoryDisk::new(),
        );
        let mut journal =
            JournalWriter::open(disk.clone(), Default::default(), &History::default()).unwrap();
        let retention = Retention::new(Duration::from_secs(160), ByteSize(u64::MAX));
        let (mut sent, mut first_segment) = (0, 0);
        for step in 0..100 {
            let (now, wall) = (Duration::from_secs(step * 10), step as i64 * 10_000_000);
            if step % 30 == 0 {
                let keys = Batch::of_integers(Type::BIGINT, (0..=wall / 10_000_000).collect());
                local.push(job.tables()[0].key, &keys, i64::MIN).unwrap();
            }
            if step == 55 {
                journal.last_shown.clear();
            }
            local.schedule_refreshes(now).unwrap();
            let mut changes = Changes::new(local.global(), 0);
            let write = |journal: &mut _, new: Vec<_>| {
                new.into_iter().for_each(|(_, change)| changes.add(change));
                let [removed, added] = apply(journal, changes.stream.unwrap(), &changes)?;
                assert!(removed.is_empty());
                sent += rows(&added);
                Ok(())
            };
            journal
                .repair(local.global(), retention, wall, write)
                .unwrap();
            local.schedule_refreshes(now).unwrap();
            first_segment = journal
                .keep_up(local.global(), retention, wall)
                .unwrap()
                .0
                .first_segment;
        }
        assert_eq!(sent, 91);
        assert!(first_segment >= 4, "{first_segment}");
    }
}
