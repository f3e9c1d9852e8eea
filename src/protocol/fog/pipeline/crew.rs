//! Runs the stateless operators of a fog's cut on several batches at once.
//!
//! They need no order. The partials do, and get their input afterwards on the pipeline's own thread.

use std::error::Error;

use crate::graph::{GrepRole, Job, OpSet};
use crate::protocol::columns;
use crate::protocol::cores::{Cores, Task};
use crate::protocol::half::{Encoded, Half, Outputs};
use crate::protocol::message::{MAX_STEP_BYTES, Record};

/// A cut, divided up for running.
pub struct Plan {
    pub cut: OpSet,
    pub partials: OpSet,
    stateless: OpSet,
    crossing: OpSet,
}

/// What the stateless operators made of a batch.
#[derive(Default)]
pub struct Prepared {
    /// What goes on the cut's arcs.
    pub sent: Encoded,
    /// For the partials. Empty if the batch was not unpacked.
    pub outputs: Outputs,
}

/// `None` if what it puts on the cut's arcs is too much for one message.
pub type Outcome = Result<Option<Prepared>, Box<dyn Error + Send + Sync>>;

impl Plan {
    pub fn new(job: &Job, cut: OpSet) -> Self {
        let grep = job.grep();
        let is_partial = |&op: &usize| grep.ops()[op].role == GrepRole::Partial;
        let partials = cut.iter().filter(is_partial).collect();
        Plan {
            stateless: cut.without(&partials),
            crossing: grep.crossing(&cut),
            partials,
            cut,
        }
    }

    pub fn prepare(&self, job: &Job, half: &mut Half, record: &Record) -> Outcome {
        let (grep, mut prepared) = (job.grep(), Prepared::default());
        let is_declared = || job.tables().iter().any(|table| table.key == record.table);
        let source = match job.source(record.table) {
            Some(source) if record.rows > 0 => source,
            _ if record.rows == 0 || is_declared() => return Ok(Some(prepared)),
            _ => return Err("the job no longer has its table".into()),
        };
        let Prepared { sent, outputs } = &mut prepared;
        if self.crossing.contains(source) {
            sent.push((source, record.columns.clone()));
        }
        if grep
            .consumers(source)
            .iter()
            .any(|&op| self.cut.contains(op))
        {
            *outputs = vec![None; grep.ops().len()];
            outputs[source] = Some(columns::decode(&record.columns, job.schema(source))?);
            sent.extend(half.run(&self.stateless, &self.crossing, None, outputs)?);
            let crossing = self.crossing.iter().flat_map(|op| &outputs[op]);
            if crossing.map(columns::decoded_size).sum::<usize>() > MAX_STEP_BYTES {
                return Ok(None);
            }
        }
        half.count_input(source, record.rows, record.columns.len());
        Ok(Some(prepared))
    }
}

pub struct Crew {
    cores: Cores,
    /// Made when they are first needed.
    helpers: Vec<Half>,
}

impl Crew {
    pub fn new(cores: Cores) -> Self {
        Crew {
            cores,
            helpers: Vec::new(),
        }
    }

    /// One outcome for each record. `half` ends up with all that was measured.
    pub fn prepare(
        &mut self,
        job: &Job,
        plan: &Plan,
        half: &mut Half,
        records: &[&Record],
    ) -> Vec<Outcome> {
        let bytes = records.iter().map(|record| record.columns.len()).sum();
        let cores = match plan.cut.is_empty() {
            true => Cores::ONE,
            false => self.cores.worth(bytes),
        };
        let wanted = cores.count.min(records.len()).saturating_sub(1);
        // Without a helper, the others do its share.
        let more = (self.helpers.len()..wanted).map_while(|_| half.helper().ok());
        self.helpers.extend(more);
        let helpers = wanted.min(self.helpers.len());
        let shares = records.chunks(records.len().div_ceil(helpers + 1).max(1));
        let mut outcomes: Vec<Vec<Outcome>> = shares.clone().map(|_| Vec::new()).collect();
        let hands = std::iter::once(&mut *half).chain(&mut self.helpers);
        let tasks = hands
            .zip(shares)
            .zip(&mut outcomes)
            .map(|((half, share), outcomes)| {
                let prepare = move |record: &&Record| plan.prepare(job, half, record);
                Box::new(move || outcomes.extend(share.iter().map(prepare))) as Task
            });
        (cores.run)(tasks.collect());
        self.helpers
            .iter_mut()
            .for_each(|helper| half.absorb(helper));
        outcomes.into_iter().flatten().collect()
    }
}
