//! Everything after the replicable part: the part of a job that must see the whole stream.
//!
//! With a journal, no row is too late. One that comes for a closed window marks the results that
//! it can change as dirty, and a [`Repair`] makes those again. The owner keeps the journal.

mod closing;
mod history;
mod job_change;
mod late;
mod output;
mod refreshing;
mod repair;
mod repairing;
mod saving;
mod starting;
mod stopping;
mod trimming;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use fogline_base::segment::Stream;
use fogline_base::units::ByteSize;
use fogline_operators::Batch;

pub use self::closing::Goal;
pub use self::history::History;
pub use self::job_change::Newcomers;
pub use self::late::SetAside;
pub use self::output::Change;
pub(super) use self::output::OnChanges;
use self::output::Output;
pub use self::refreshing::END_OF_INPUT;
pub use self::repair::{Repair, Repaired};
pub use self::saving::{Record, Saving};
pub use self::trimming::{Retention, restatements};
use super::instance::{Instance, Meters, TRANSIENT_BYTES};
use super::stage::check_output;
use super::{EngineError, GlobalState, Lookups, OperatorTotals};
use crate::graph::{Job, OpId, OpSet, Units};

/// A unit as it runs.
struct Live {
    instance: Instance,
    /// Never given a row. Other instances are its twins, and so share its lookup tables.
    template: Instance,
    /// The number of the repair that is under way.
    repair: Option<u64>,
    /// The snapshots that it starts from.
    pinned: BTreeSet<u64>,
    /// If that will replace the instance, the rows that have come since it began, by lane.
    backlog: Vec<(usize, Batch)>,
    refresh: refreshing::Refresh,
}

pub struct Global {
    job: Arc<Job>,
    units: Arc<Units>,
    history: History,
    live: Vec<Live>,
    has_journal: bool,
    /// What the journal has yet to get.
    unsaved: saving::Unsaved,
    output: Output,
    set_aside: Vec<SetAside>,
    state_limit: Option<ByteSize>,
    /// Windows stop closing while their results take this many bytes.
    output_pause: u64,
    /// The operators of the replicable part that only queries which cannot catch up depend on.
    unneeded: OpSet,
    /// The last segment of the journal that could not be read.
    damaged: Option<u64>,
}

/// How a query's results stand.
pub struct QueryProgress {
    pub closed_through: i64,
    /// They are all out, and right for the rows so far, through this time.
    pub right_through: i64,
    pub late_rows: u64,
    pub set_aside_rows: u64,
    pub awaits_repair: bool,
}

impl Global {
    /// Without a journal, for rows that are never behind the watermark.
    pub fn new(job: Arc<Job>, lookups: &Lookups) -> Result<Global, EngineError> {
        let mut global = Global::blank(job, lookups)?;
        global.begin_history(History::default(), &|_| i64::MIN);
        Ok(Global {
            has_journal: false,
            ..global
        })
    }

    pub fn job(&self) -> &Arc<Job> {
        &self.job
    }

    pub fn units(&self) -> &Arc<Units> {
        &self.units
    }

    /// Takes rows or partial states from the `lane`-th lane.
    pub fn push(&mut self, lane: usize, batch: &Batch) -> Result<(), EngineError> {
        self.push_with(lane, batch, &mut |_| Ok(()))
    }

    pub(super) fn push_with<E: From<EngineError>>(
        &mut self,
        lane: usize,
        batch: &Batch,
        on_changes: OnChanges<E>,
    ) -> Result<(), E> {
        let known = self.job.lanes().get(lane);
        let from = known.ok_or(EngineError::NoSuchLane(lane))?.from;
        check_output(&self.job, from, batch)?;
        let batch = match self.has_journal {
            true => self.admit(lane, batch),
            false => batch.clone(),
        };
        for (index, unit) in self.units.clone().all.iter().enumerate() {
            if batch.is_empty() || !unit.lanes.contains(&lane) {
                continue;
            }
            let (live, output) = (&mut self.live[index], &mut self.output);
            if live.repair.is_some() && !unit.is_bounded {
                live.backlog.push((lane, batch.clone()));
            }
            live.instance.push(lane, &batch, &mut |query, rows| {
                let refusal = output.emit(query, &self.history.queries[query], rows);
                on_changes(output).map(|()| refusal)
            })?;
            (self.history.units[index].is_shown, live.refresh.is_current) = (false, false);
            self.note_stops(index);
        }
        self.enforce_state_limit(TRANSIENT_BYTES);
        Ok(())
    }

    /// Takes an output of an operator of the replicable part on each lane that leaves it.
    pub(super) fn push_from<E: From<EngineError>>(
        &mut self,
        op: OpId,
        batch: &Batch,
        on_changes: OnChanges<E>,
    ) -> Result<(), E> {
        let job = self.job.clone();
        let mut lanes = (0..job.lanes().len()).filter(|&lane| job.lanes()[lane].from == op);
        lanes.try_for_each(|lane| self.push_with(lane, batch, on_changes))
    }

    /// What has become of the results since the last call, each change with its query's index.
    pub fn take_changes(&mut self) -> Vec<(usize, Change)> {
        self.output.take()
    }

    /// The rows among those changes, without their due times. Without a journal that is all of them.
    pub fn take_results(&mut self) -> Vec<(usize, Batch)> {
        let appended = |(query, change)| match change {
            Change::Append(rows) => Some((query, rows.columns_from(1))),
            Change::Replace(..) | Change::Restated(_) => None,
        };
        self.output
            .take()
            .into_iter()
            .filter_map(appended)
            .collect()
    }

    /// Under which the journal is to keep what a correction must know of the query's results.
    /// `None` if they are never corrected.
    pub fn result_stream(&self, query: usize) -> Option<Stream> {
        let is_corrected = self.has_journal && !self.units.reaches[query].is_empty();
        is_corrected.then(|| self.history.queries[query].stream)
    }

    /// How often an expression has failed and given NULL since the last call.
    pub fn take_failures(&mut self) -> u64 {
        let failures = self.live.iter_mut().map(|live| &mut live.instance.failures);
        failures.map(std::mem::take).sum()
    }

    pub fn progress(&self, query: usize) -> QueryProgress {
        let own = &self.history.queries[query];
        let watermark = self.watermark(self.units.of_query[query]);
        let stopped = own
            .stop
            .as_ref()
            .map(|stop| stop.through.unwrap_or(i64::MIN));
        let wrong = own.pending().first().map(|first| first.saturating_sub(1));
        QueryProgress {
            closed_through: watermark,
            right_through: stopped.into_iter().chain(wrong).fold(watermark, i64::min),
            late_rows: own.late_rows,
            set_aside_rows: own.set_aside_rows,
            awaits_repair: !(own.dirty.is_empty() && own.repairing.is_empty()),
        }
    }

    pub fn state_bytes(&self) -> usize {
        let sizes = self.live.iter().map(|live| live.instance.state_bytes());
        sizes.sum()
    }

    /// The operators' state, as it is now.
    pub fn snapshot(&self) -> GlobalState {
        let states = self.live.iter().flat_map(|live| live.instance.snapshot());
        let mut operators: Vec<_> = states.collect();
        operators.sort_by_key(|operator| operator.id);
        operators.dedup_by_key(|operator| operator.id);
        GlobalState { operators }
    }

    /// From now on every live operator is measured, by this clock.
    pub fn meter(&mut self, cpu_time: fn() -> Duration) {
        for live in &mut self.live {
            live.instance.meters = Some(Meters::new(cpu_time));
        }
    }

    /// One for each operator of the global part.
    pub fn operator_totals(&self) -> Vec<OperatorTotals> {
        let first = self.job.replicable().ops().len();
        let ops = first..self.job.nodes().len();
        let mut all: Vec<_> = ops.map(|op| OperatorTotals::new(&self.job, op)).collect();
        for Live { instance, .. } in &self.live {
            for (op, operator) in instance.operators() {
                all[op - first].state_bytes += operator.state_bytes() as u64;
            }
            for (op, own) in instance.meters.iter().flat_map(|meters| &meters.totals) {
                let totals = &mut all[op - first];
                totals.rows_in += own.rows_in;
                totals.rows_out += own.rows_out;
                totals.bytes_out += own.bytes_out;
                totals.cpu_seconds += own.cpu_seconds;
            }
        }
        all
    }
}

impl Live {
    fn new(template: Instance) -> Result<Live, EngineError> {
        Ok(Live {
            instance: template.twin()?,
            template,
            repair: None,
            backlog: Vec::new(),
            refresh: Default::default(),
            pinned: BTreeSet::new(),
        })
    }

    /// The numbers of the repair and the refresh that are under way.
    fn repairs(&self) -> impl Iterator<Item = u64> {
        let refresh = self.refresh.under_way.as_ref().map(|&(number, _)| number);
        self.repair.into_iter().chain(refresh)
    }

    fn is_repairing(&self) -> bool {
        self.repairs().next().is_some()
    }

    /// Another instance with the same state.
    fn copy(&self) -> Result<Instance, EngineError> {
        let mut copy = self.template.twin()?;
        (self.instance.stopped()).for_each(|(query, reason)| copy.stop_query(query, reason));
        copy.restore(self.instance.snapshot(), |_| i64::MIN)?;
        Ok(copy)
    }

    fn replace(&mut self, mut instance: Instance) {
        instance.meters = self.instance.meters.take();
        instance.failures = self.instance.failures;
        instance.state_limit = self.template.state_limit;
        (self.instance, self.refresh.is_current) = (instance, false);
    }
}
