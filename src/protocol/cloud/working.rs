//! Runs the cloud's halves of several fogs' copies at once.
//!
//! Steps wait until anything else happens. Each fog's are then worked on in order, beside the other
//! fogs', and entered in the ledger on this thread.

use super::Cloud;

/// Each step may unpack to megabytes, all of which are held until they are settled.
pub const MAX_WAITING_STEPS: usize = 8;

/// Less than this takes about as long to work through as a thread takes to start.
const LEAST_BYTES_TO_SPREAD: usize = 32_000;

pub type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Runs every task before it returns, on any threads. It is passed in because this module has none.
pub type Spread = fn(Vec<Task>);

pub fn one_by_one(tasks: Vec<Task>) {
    tasks.into_iter().for_each(|task| task());
}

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
        let spread = match outputs.map(|(_, bytes)| bytes.len()).sum() {
            ..LEAST_BYTES_TO_SPREAD => one_by_one,
            _ => self.config.spread,
        };
        let job = &*self.ledger.job;
        spread(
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
