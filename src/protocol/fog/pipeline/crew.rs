//! Prepares several batches at once for a fog's cut.
//!
//! That changes no state, so it needs no order. The partials do, and get their input afterwards on
//! the pipeline's own thread.

use std::error::Error;

use super::staging::{Prepared, Staging};
use crate::graph::{Job, OpSet};
use crate::protocol::columns;
use crate::protocol::cores::{Cores, Task};
use crate::protocol::half::Half;
use crate::protocol::message::Record;

/// A cut, and the operators whose output it sends.
pub struct Plan {
    pub cut: OpSet,
    crossing: OpSet,
}

/// `None` if the batch must be left to the cloud.
pub type Outcome = Result<Option<Prepared>, Box<dyn Error + Send + Sync>>;

impl Plan {
    pub fn new(job: &Job, cut: OpSet) -> Self {
        Plan {
            crossing: job.grep().crossing(&cut),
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
        let is_forwarded = self.crossing.contains(source);
        if grep
            .consumers(source)
            .iter()
            .any(|&op| self.cut.contains(op))
        {
            let batch = columns::decode(&record.columns, job.schema(source))?;
            half.start(source, &batch)?;
            let forwarded_bytes = is_forwarded.then(|| columns::decoded_size(&batch));
            let mut staging = Staging::new(job, &self.crossing, forwarded_bytes.unwrap_or(0));
            let runs = |op| self.cut.contains(op);
            if half
                .run(runs, &self.crossing, |_, turn| staging.take(turn))
                .is_break()
            {
                half.abandon();
                return Ok(None);
            }
            prepared = staging.finish(half)?;
        }
        if is_forwarded {
            prepared.sent.insert(0, (source, record.columns.clone()));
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
