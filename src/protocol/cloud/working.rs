//! Runs the cloud's halves of several fogs' copies at once.
//!
//! Steps wait until anything else happens. Each fog's are then worked on in order, beside the other
//! fogs', and entered in the ledger on this thread.

use super::Cloud;
use crate::protocol::cores::Task;

impl Cloud {
    pub(super) fn settle_steps(&mut self) {
        if !std::mem::take(&mut self.has_waiting_steps) {
            return;
        }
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
        (cores.run)(
            copies
                .iter_mut()
                .map(|copy| Box::new(move || copy.work(job)) as Task)
                .collect(),
        );
        copies
            .into_iter()
            .for_each(|copy| copy.settle(&mut self.ledger));
    }
}
