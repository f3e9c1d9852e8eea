//! Prepares several batches at once for a fog's cut.
//!
//! That changes no state, so it needs no order. The partials do, and get their input afterwards on
//! the pipeline's own thread. To leave that thread little to do, each batch is first aggregated by itself.

use std::collections::BTreeSet;
use std::error::Error;
use std::task::Poll;
use std::time::Duration;

use super::staging::{Prepared, Staging};
use crate::columns;
use crate::cores::{Cores, Task};
use crate::half::{Half, Ran};
use crate::message::Record;
use fogline_plan::graph::{Job, OpSet};

/// A cut, and the operators whose output it sends.
pub struct Plan {
    pub cut: OpSet,
    crossing: OpSet,
    /// By operator, the lanes that its output reaches in the cloud.
    pub lanes_after: Vec<BTreeSet<usize>>,
}

/// `None` if the batch must be left to the cloud.
pub type Outcome = Result<Option<Prepared>, Box<dyn Error + Send + Sync>>;

impl Plan {
    pub fn new(job: &Job, cut: OpSet) -> Self {
        let mut lanes_after = vec![BTreeSet::new(); job.replicable().ops().len()];
        for (index, lane) in job.lanes().iter().enumerate() {
            lanes_after[lane.from].insert(index);
        }
        for op in (0..lanes_after.len()).rev().filter(|&op| !cut.contains(op)) {
            for &input in &job.replicable().ops()[op].inputs {
                let lanes = lanes_after[op].clone();
                lanes_after[input].extend(lanes);
            }
        }
        Plan {
            lanes_after,
            crossing: job.replicable().crossing(&cut),
            cut,
        }
    }

    /// Starts on `record`, or carries on with it if `share` ran out of time for it.
    fn prepare(
        &self,
        job: &Job,
        half: &mut Half,
        share: &mut Share,
        record: &Record,
    ) -> Poll<Outcome> {
        let mut prepared = Prepared::default();
        let is_declared = || job.tables().iter().any(|table| table.key == record.table);
        let source = match job.source(record.table) {
            Some(source) if record.rows > 0 => source,
            _ if record.rows == 0 || is_declared() => return Poll::Ready(Ok(Some(prepared))),
            _ => return Poll::Ready(Err("the job no longer has its table".into())),
        };
        let (is_forwarded, runs) = (self.crossing.contains(source), |op| self.cut.contains(op));
        if job.replicable().consumers(source).iter().copied().any(runs) {
            let mut staging = match share.staging.take() {
                Some(staging) => staging,
                None => {
                    let batch = columns::decode(&record.columns, job.schema(source))?;
                    half.start(source, &batch)?;
                    Staging::new(if is_forwarded {
                        columns::decoded_size(&batch)
                    } else {
                        0
                    })
                }
            };
            let take = |_: &mut _, turn| staging.take(job, &self.crossing, turn);
            match half.run(runs, &self.crossing, &mut share.cpu_left, take) {
                Ran::Through => prepared = staging.finish(half)?,
                Ran::OutOfTime => {
                    share.staging = Some(staging);
                    return Poll::Pending;
                }
                Ran::BrokenOff(()) => {
                    half.abandon();
                    return Poll::Ready(Ok(None));
                }
            }
        }
        for (&op, addition) in &mut prepared.additions {
            let combine = |_: &mut _| addition.combine(&job.node(op).step);
            if share.combined.contains(op) && !half.timed(op, combine) {
                return Poll::Ready(Ok(None));
            }
        }
        if is_forwarded {
            prepared.sent.insert(0, (source, record.columns.clone()));
        }
        half.count_input(source, record.rows, record.columns.len());
        Poll::Ready(Ok(Some(prepared)))
    }

    /// For the empty cut, which runs nothing and so neither takes time nor gives up.
    pub fn forward(&self, job: &Job, half: &mut Half, record: &Record) -> Outcome {
        match self.prepare(job, half, &mut Share::default(), record) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending => unreachable!("only operators run out of time"),
        }
    }
}

/// How far one core has come with its share of the records.
#[derive(Default)]
struct Share {
    outcomes: Vec<Outcome>,
    /// Of the next record, if it is part of the way through the operators.
    staging: Option<Staging>,
    cpu_left: Duration,
    /// The partials whose input it aggregates.
    combined: OpSet,
}

pub struct StatelessWorkers {
    cores: Cores,
    /// Made when they are first needed.
    helpers: Vec<Half>,
    /// Empty unless time ran out.
    shares: Vec<Share>,
    /// The partials whose batches have had nearly a key for each row, since the last retry.
    many_keyed: OpSet,
    rounds: u32,
}

impl StatelessWorkers {
    pub fn new(cores: Cores) -> Self {
        StatelessWorkers {
            cores,
            helpers: Vec::new(),
            shares: Vec::new(),
            many_keyed: OpSet::new(),
            rounds: 0,
        }
    }

    /// One outcome for each record. `half` ends up with all that was measured.
    ///
    /// If `cpu_left` runs out first, it must be called again with the same plan and records.
    pub fn prepare(
        &mut self,
        job: &Job,
        plan: &Plan,
        half: &mut Half,
        records: &[&Record],
        cpu_left: &mut Duration,
    ) -> Poll<Vec<Outcome>> {
        if self.shares.is_empty() {
            let count = self.count_cores(plan, half, records);
            let combined = self.worth_combining(plan, count);
            self.shares.resize_with(count, || Share {
                combined: combined.clone(),
                ..Share::default()
            });
        }
        let chunks = records.chunks(records.len().div_ceil(self.shares.len()).max(1));
        let halves = std::iter::once(&mut *half).chain(&mut self.helpers);
        self.shares
            .iter_mut()
            .for_each(|share| share.cpu_left = *cpu_left);
        let tasks = halves
            .zip(chunks)
            .zip(&mut self.shares)
            .map(|((half, records), share)| {
                Box::new(move || {
                    while let Some(record) = records.get(share.outcomes.len())
                        && let Poll::Ready(outcome) = plan.prepare(job, half, share, record)
                    {
                        share.outcomes.push(outcome);
                    }
                }) as Task
            });
        let tasks: Vec<_> = tasks.collect();
        let cores = if tasks.len() > 1 {
            self.cores
        } else {
            Cores::ONE
        };
        (cores.run)(tasks);
        self.helpers
            .iter_mut()
            .for_each(|helper| half.absorb(helper));
        *cpu_left = self
            .shares
            .iter()
            .map(|share| share.cpu_left)
            .fold(*cpu_left, Duration::min);
        if self.shares.iter().any(|share| share.staging.is_some()) {
            return Poll::Pending;
        }
        let outcomes = Vec::from_iter(self.shares.drain(..).flat_map(|share| share.outcomes));
        for (&op, addition) in outcomes
            .iter()
            .flatten()
            .flatten()
            .flat_map(|own| &own.additions)
        {
            if addition.was_combined_in_vain() {
                self.many_keyed.insert(op);
            }
        }
        Poll::Ready(outcomes)
    }

    fn worth_combining(&mut self, plan: &Plan, cores: usize) -> OpSet {
        const RETRY_ROUNDS: u32 = 32;
        if cores == 1 {
            return OpSet::new();
        }
        self.rounds = (self.rounds + 1) % RETRY_ROUNDS;
        if self.rounds == 0 {
            self.many_keyed = OpSet::new();
        }
        plan.cut.without(&self.many_keyed)
    }

    /// How many cores are to share `records`, with a helper for each but the first.
    fn count_cores(&mut self, plan: &Plan, half: &Half, records: &[&Record]) -> usize {
        let bytes = records.iter().map(|record| record.columns.len()).sum();
        let cores = match plan.cut.is_empty() {
            true => Cores::ONE,
            false => self.cores.worth(bytes),
        };
        let wanted = cores.count.min(records.len()).saturating_sub(1);
        // Without a helper, the others do its share.
        let more = (self.helpers.len()..wanted).map_while(|_| half.helper().ok());
        self.helpers.extend(more);
        wanted.min(self.helpers.len()) + 1
    }
}
