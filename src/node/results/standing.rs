//! The rows that stand at a target which cannot take a row back. The journal logs what it has been given.

use fogline_base::segment::Stream;
use fogline_base::spans::Spans;
use fogline_operators::Batch;
use fogline_store::{Disk, StoreError};

use super::pending::outside;
use super::{Changes, Multiset, count, difference, due_times, is_replaced};
use crate::node::journal::JournalWriter;

/// The places of the log's records.
const ADDED: u64 = 0;
const REMOVED: u64 = 1;

/// The log may grow by this many more rows than twice what is shown before that is restated.
const SLACK_ROWS: usize = 100_000;

/// What a query's last refresh showed. Otherwise each would read the log of all the earlier ones.
#[derive(Default)]
pub struct LastShown {
    spans: Spans,
    rows: Vec<Batch>,
    /// How many rows the log has had since the last restatement.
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
    if let Some(span) = changes.restated
        && (is_too_long || known.is_empty() || !journal.is_restated(stream, span.first)?)
    {
        let open = Spans::from(span);
        log(journal, stream, REMOVED, &outside(&removed, &open))?;
        log(journal, stream, ADDED, &outside(&added, &open))?;
        journal.restate(stream, span)?;
        let shown = changes
            .new_rows()
            .into_iter()
            .map(|rows| within(&rows, &open));
        let shown = Vec::from_iter(shown.filter(|rows| !rows.is_empty()));
        log(journal, stream, ADDED, &shown)?;
        last.logged_rows = count(&shown);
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
    // The earliest time that is restated by each restatement or a later one.
    let mut restated = Vec::new();
    journal.read_log(stream, spans, false, |label, _| {
        restated.extend((label.stream != stream).then_some(label.times.first));
        Ok(())
    })?;
    for index in (1..restated.len()).rev() {
        restated[index - 1] = restated[index - 1].min(restated[index]);
    }
    let mut removed = Multiset::default();
    for place in [REMOVED, ADDED] {
        let mut next = 0;
        journal.read_log(stream, spans, false, |label, rows| {
            next += usize::from(label.stream != stream);
            let is_void = |due| restated.get(next).is_some_and(|&first| due >= first);
            let is_wanted = label.stream == stream && label.place == place;
            if !is_wanted || !spans.overlaps(label.times) || is_void(label.times.first) {
                return Ok(());
            }
            let rows = rows()?;
            let rows = rows.keep(|row| !is_void(rows.integers(0)[row]));
            if place == REMOVED {
                removed.add(&rows);
                return Ok(());
            }
            removed.others(&[rows]).into_iter().try_for_each(&mut visit)
        })?;
    }
    Ok(())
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
                sent += count(&added);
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
