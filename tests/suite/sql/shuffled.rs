//! Any order of arrival gives the same answer, through repairs, restarts and ends of input.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use fogline::node::journal::{JournalWriter, recover};
use fogline_operators::Batch;
use fogline_plan::engine::{Change, Global, History, Local, Lookups, Retention};
use fogline_plan::graph::{Job, TableKind};
use fogline_store::MemoryDisk;

use super::rows;

/// A job with a journal in memory, and its results as tables.
pub struct Correcting {
    job: Arc<Job>,
    lookups: Lookups,
    pub local: Local,
    pub disk: MemoryDisk,
    journal: JournalWriter<MemoryDisk>,
    pub retention: Retention,
    pub wall: i64,
    now: Duration,
    /// Each batch with its query's index, and its due times first.
    tables: Vec<(usize, Batch)>,
}

fn apply(tables: &mut Vec<(usize, Batch)>, changes: Vec<(usize, Change)>) {
    for (query, change) in changes {
        if let Change::Replace(spans, _) = &change {
            for (_, rows) in tables.iter_mut().filter(|(own, _)| *own == query) {
                let dues = rows.integers(0);
                *rows = rows.keep(|row| dues[row] == i64::MIN || !spans.contains(dues[row]));
            }
        }
        tables.extend(change.rows().iter().map(|rows| (query, rows.clone())));
    }
}

impl Correcting {
    pub fn new(job: &Arc<Job>, lookups: Lookups) -> Self {
        let (disk, global) = (
            MemoryDisk::new(),
            Global::with_journal(job.clone(), &lookups),
        );
        Correcting {
            job: job.clone(),
            local: Local::around(global.unwrap(), &lookups).unwrap(),
            journal: JournalWriter::open(disk.clone(), Default::default(), &History::default())
                .unwrap(),
            lookups,
            disk,
            retention: Retention::FOREVER,
            wall: 0,
            now: Duration::ZERO,
            tables: Vec::new(),
        }
    }

    pub fn push(&mut self, table: usize, rows: &Batch, watermark: i64) {
        let key = self.job.tables()[table].key;
        self.local.push(key, rows, watermark).unwrap();
        apply(&mut self.tables, self.local.global().take_changes());
    }

    /// Also adds to the journal, and trims it.
    pub fn repair(&mut self) {
        self.local.flush_late_rows().unwrap();
        let write = |_: &mut _, changes| {
            apply(&mut self.tables, changes);
            Ok(())
        };
        (self
            .journal
            .repair(self.local.global(), self.retention, self.wall, write))
        .unwrap();
    }

    /// Shows what is due to be shown early.
    pub fn refresh(&mut self) {
        self.now += Duration::from_secs(3_600);
        self.local.schedule_refreshes(self.now).unwrap();
        self.repair();
        self.local.schedule_refreshes(self.now).unwrap();
    }

    pub fn restart(&mut self) {
        self.local.flush().unwrap();
        let saved = (self.journal).keep_up(self.local.global(), self.retention, self.wall);
        let (history, state) = saved.unwrap();
        self.journal = JournalWriter::open(self.disk.clone(), state, &history).unwrap();
        let mut global = Global::open(self.job.clone(), &self.lookups, history).unwrap();
        recover(&mut global, &mut self.journal.files.reader().unwrap()).unwrap();
        self.local = Local::around(global, &self.lookups).unwrap();
    }

    pub fn end(&mut self) {
        self.local.finish().unwrap();
        apply(&mut self.tables, self.local.global().take_changes());
    }

    /// Ends the input, and gives each query's sorted lines.
    pub fn finish(&mut self) -> Vec<Vec<String>> {
        for _ in 0..2 {
            self.end();
            self.repair();
        }
        self.answers()
    }

    pub fn answers(&self) -> Vec<Vec<String>> {
        let tables = self
            .tables
            .iter()
            .map(|(query, rows)| (*query, rows.columns_from(1)));
        rows::sorted(rows::by_query(&self.job, &Vec::from_iter(tables)))
    }
}

/// Runs `job` on one batch for each table. Each watermark follows the last row, however wrong that is.
pub fn run(job: &Arc<Job>, inputs: &[Batch], seed: u64) -> Vec<Vec<String>> {
    let mut rng = Rng::with_seed(seed);
    let mut correcting = Correcting::new(job, rows::lookups(job, inputs));
    correcting.retention.snapshot_bytes = [1, 1 << 20][rng.usize(..2)];
    let mut pieces = Vec::new();
    for (index, (table, input)) in job.tables().iter().zip(inputs).enumerate() {
        // From a little out of order to wholly.
        let spread = 1 + input.rows() / rng.usize(1..=4);
        let mut order: Vec<_> = (0..input.rows()).collect();
        order.sort_by_cached_key(|row| row + rng.usize(..=2 * spread));
        let chunks = order.chunks(1 + input.rows() / 12).enumerate();
        let chunks = chunks.filter(|_| table.kind == TableKind::Stream);
        pieces.extend(
            chunks.map(|(turn, rows)| (turn + rng.usize(..3), index, input.take(rows).unwrap())),
        );
    }
    pieces.sort_by_key(|&(turn, ..)| turn);
    for (_, table, rows) in pieces {
        let time = job.tables()[table].event_time;
        let watermark = time.map_or(i64::MIN, |time| rows.integers(time)[rows.rows() - 1]);
        correcting.push(table, &rows, watermark);
        match rng.u8(..8) {
            0..=2 => correcting.repair(),
            3 => correcting.restart(),
            4 => correcting.end(),
            5 => correcting.refresh(),
            _ => {}
        }
    }
    correcting.finish()
}
