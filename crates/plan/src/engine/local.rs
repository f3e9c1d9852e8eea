//! A whole job in one process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fogline_operators::Batch;

use super::global::OnChanges;
use super::{Change, EngineError, Global, Interrupt, Lookups, Replica, for_windows};
use crate::graph::{Job, TableKey};

/// A watermark that falls by more microseconds than this was a wrong clock's, so its windows open again.
const FALLBACK: i64 = 60_000_000;

/// One [`Replica`] feeding the [`Global`] part directly.
pub struct Local {
    job: Arc<Job>,
    replica: Replica,
    global: Global,
    table_watermarks: BTreeMap<TableKey, i64>,
    lane_watermarks: Vec<i64>,
    /// In the replicable part.
    failures: u64,
}

impl Local {
    /// For rows that are never behind their table's watermark.
    pub fn new(job: Arc<Job>, lookups: &Lookups) -> Result<Local, EngineError> {
        Local::around(Global::new(job, lookups)?, lookups)
    }

    pub fn around(global: Global, lookups: &Lookups) -> Result<Local, EngineError> {
        let job = global.job().clone();
        Ok(Local {
            replica: Replica::new(job.clone(), lookups)?,
            global,
            table_watermarks: job
                .tables()
                .iter()
                .map(|table| (table.key, i64::MIN))
                .collect(),
            lane_watermarks: vec![i64::MIN; job.lanes().len()],
            failures: 0,
            job,
        })
    }

    pub fn interrupt_on(&mut self, interrupt: &Arc<Interrupt>) {
        self.replica.flow.interrupt_on(interrupt);
        self.global.interrupt_on(interrupt);
    }

    pub fn global(&mut self) -> &mut Global {
        &mut self.global
    }

    /// Gives the global part all that the partials hold.
    pub fn flush(&mut self) -> Result<(), EngineError> {
        self.flush_where(|_, _| true)
    }

    /// The same for the partials that hold rows of closed windows.
    pub fn flush_late_rows(&mut self) -> Result<(), EngineError> {
        let closed = self.global.closed_by_lane();
        let job = self.job.clone();
        self.flush_where(|replica, lane| {
            replica.holds_rows_before(job.lanes()[lane].from, closed[lane])
        })
    }

    /// As [`Global::schedule_refreshes`], with the rows that the partials hold.
    pub fn schedule_refreshes(&mut self, now: Duration) -> Result<Duration, EngineError> {
        let mut wake = Duration::MAX;
        for (index, unit) in self.global.units().clone().all.iter().enumerate() {
            let holds_rows = |&lane: &usize| self.replica.groups(self.job.lanes()[lane].from) > 0;
            match self.global.next_refresh(index) {
                Some(due) if due <= now => {
                    self.flush_where(|_, lane| unit.lanes.contains(&lane))?
                }
                Some(due) if unit.lanes.iter().any(holds_rows) => wake = wake.min(due),
                _ => {}
            }
        }
        Ok(self.global.schedule_refreshes(now).min(wake))
    }

    fn flush_where(&mut self, is_due: impl Fn(&Replica, usize) -> bool) -> Result<(), EngineError> {
        for (index, lane) in self.job.lanes().iter().enumerate() {
            if is_due(&self.replica, index)
                && let Some(states) = self.replica.flush(lane.from)
            {
                self.global.push(index, &states)?;
            }
        }
        Ok(())
    }

    /// Takes a table's next rows, if any, and its watermark after them. The results wait for
    /// [`take_results`](Self::take_results).
    ///
    /// A query that is stopped is an error only once no other is left to go on.
    pub fn push(
        &mut self,
        table: TableKey,
        batch: &Batch,
        watermark: i64,
    ) -> Result<(), EngineError> {
        self.push_with(table, batch, watermark, &mut |_| Ok(()))
    }

    /// As [`push`](Self::push), but `write` gets the changes a piece at a time, as they are made.
    /// Once it has failed, nothing more may be pushed.
    pub fn push_to<E: From<EngineError>>(
        &mut self,
        table: TableKey,
        batch: &Batch,
        watermark: i64,
        mut write: impl FnMut(Vec<(usize, Change)>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.push_with(table, batch, watermark, &mut |output| write(output.take()))
    }

    fn push_with<E: From<EngineError>>(
        &mut self,
        table: TableKey,
        batch: &Batch,
        watermark: i64,
        on_changes: OnChanges<E>,
    ) -> Result<(), E> {
        if let Some(source) = self.job.source(table).filter(|_| !batch.is_empty()) {
            let (global, failures) = (&mut self.global, &mut self.failures);
            (self.replica).feed_with(source, batch, global, failures, on_changes)?;
        }
        self.table_watermarks
            .entry(table)
            .and_modify(|known| *known = watermark);
        self.advance(on_changes)?;
        let mut queries = 0..self.job.queries().len();
        if queries.any(|query| self.global.stopped(query).is_none()) {
            return Ok(());
        }
        Ok(self.check_none_stopped()?)
    }

    /// For a process that feeds only the tables in `watermarks`, whose time can also fall back.
    /// It goes on when every query is stopped.
    pub fn push_with_watermarks(
        &mut self,
        table: TableKey,
        batch: &Batch,
        watermarks: &[(TableKey, i64)],
    ) -> Result<(), EngineError> {
        let ignore: OnChanges<EngineError> = &mut |_| Ok(());
        if let Some(source) = self.job.source(table).filter(|_| !batch.is_empty()) {
            self.failures += (self.replica).feed(source, batch, &mut self.global)?;
        }
        for (table, known) in &mut self.table_watermarks {
            let own = watermarks.iter().find(|(own, _)| own == table);
            *known = own.map_or(i64::MAX, |&(_, watermark)| for_windows(watermark));
        }
        self.advance(ignore)?;
        for (index, unit) in self.global.units().clone().all.iter().enumerate() {
            let time = unit.lanes.iter().map(|&lane| self.lane_watermarks[lane]);
            let time = time.fold(i64::MAX, i64::min);
            if time != i64::MIN && time.saturating_add(FALLBACK) < self.global.watermark(index) {
                self.flush()?;
                self.global.reopen(index, time)?;
            }
        }
        Ok(())
    }

    /// Ends every table, so that all open windows are emitted.
    ///
    /// It fails if a query was stopped. The results of the others are whole, and can still be taken.
    pub fn finish(&mut self) -> Result<(), EngineError> {
        self.finish_with(&mut |_| Ok(()))
    }

    /// As [`finish`](Self::finish), with `write` as in [`push_to`](Self::push_to).
    pub fn finish_to<E: From<EngineError>>(
        &mut self,
        mut write: impl FnMut(Vec<(usize, Change)>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.finish_with(&mut |output| write(output.take()))
    }

    fn finish_with<E: From<EngineError>>(&mut self, on_changes: OnChanges<E>) -> Result<(), E> {
        self.table_watermarks
            .values_mut()
            .for_each(|watermark| *watermark = i64::MAX);
        self.advance(on_changes)?;
        Ok(self.check_none_stopped()?)
    }

    fn advance<E: From<EngineError>>(&mut self, on_changes: OnChanges<E>) -> Result<(), E> {
        for (index, lane) in self.job.lanes().iter().enumerate() {
            let tables = lane.tables.iter().map(|table| self.table_watermarks[table]);
            let now = tables.min().unwrap_or(i64::MAX);
            let before = std::mem::replace(&mut self.lane_watermarks[index], now);
            let crossed =
                |pane: i64| now == i64::MAX || now.div_euclid(pane) > before.div_euclid(pane);
            if lane.pane.is_some_and(crossed)
                && let Some(states) = self.replica.flush(lane.from)
            {
                self.global.push_with(index, &states, on_changes)?;
            }
        }
        self.global.advance_with(&self.lane_watermarks, on_changes)
    }

    /// With nobody watching a status page, a short answer must not pass for a whole one.
    fn check_none_stopped(&self) -> Result<(), EngineError> {
        let mut queries = self.job.queries().iter().enumerate();
        match queries.find_map(|(index, query)| Some((query, self.global.stopped(index)?))) {
            Some((query, reason)) => Err(EngineError::Stopped {
                query: query.name.clone(),
                reason: reason.to_owned(),
            }),
            None => Ok(()),
        }
    }

    /// The rows that have become final since the last call, each batch with its query's index.
    pub fn take_results(&mut self) -> Vec<(usize, Batch)> {
        self.global.take_results()
    }

    pub fn state_bytes(&self) -> usize {
        let replicable = 0..self.job.replicable().ops().len();
        replicable
            .map(|op| self.replica.state_bytes(op))
            .sum::<usize>()
            + self.global.state_bytes()
    }

    /// How often an expression has failed and given NULL since the last call.
    pub fn take_failures(&mut self) -> u64 {
        std::mem::take(&mut self.failures) + self.global.take_failures()
    }
}
