//! Runs the cloud's halves of several fogs' copies at once.
//!
//! Steps wait until anything else happens. Each fog's are then worked on in order, beside the other
//! fogs', and entered in the ledger on this thread. Steps that make many rows take several such
//! rounds, with nothing in between, so no checkpoint holds part of a step.

use super::Cloud;
use crate::protocol::cores::Task;

impl Cloud {
    pub(super) fn settle_steps(&mut self) {
        while self.has_waiting_steps {
            self.has_waiting_steps = self.work_and_settle();
        }
    }

    /// Whether steps are still waiting.
    fn work_and_settle(&mut self) -> bool {
        let copies = self.sessions.values_mut().map(|session| &mut session.copy);
        let mut copies: Vec<_> = copies.filter(|copy| copy.waiting().len() > 0).collect();
        let outputs = copies
            .iter()
            .flat_map(|copy| copy.waiting())
            .flat_map(|step| &step.outputs);
        let cores = self
            .config
            .cores
            .worth(outputs.map(|(_, bytes)| bytes.len()).sum());
        let job = &*self.ledger.job;
        let grep = 0..job.grep().ops().len();
        let needed = &grep.filter(|&op| self.ledger.global.needs(op)).collect();
        (cores.run)(
            copies
                .iter_mut()
                .map(|copy| Box::new(move || copy.work(job, needed)) as Task)
                .collect(),
        );
        copies
            .iter_mut()
            .for_each(|copy| copy.settle(&mut self.ledger));
        copies.iter().any(|copy| copy.waiting().len() > 0)
    }
}
