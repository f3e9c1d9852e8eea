//! Runs the cloud's halves of several fogs' copies at once.
//!
//! Steps wait until anything else happens. Each fog's are then worked on in order, beside the other
//! fogs', and entered in the ledger on this thread. What does not fit a time slice waits for the
//! next, and so do that fog's later messages.

use std::time::Duration;

use super::Cloud;
use crate::cores::Task;
use crate::half::time_slice;

/// A time slice also ends when it has brought this many bytes of rows for the journal. Credit counts
/// compressed bytes, so what the fogs have sent may be a day of windows, which must close on the way.
const SLICE_BYTES: u64 = 4_000_000;

#[derive(Default)]
pub(super) struct Work {
    pub has_steps: bool,
    /// Whether any fog's messages wait behind its steps.
    pub has_messages: bool,
    /// When a packet of topics was last relayed.
    pub last_relayed: Option<Duration>,
    /// Of the time slice.
    cpu_left: Duration,
    /// The least that has waited for the journal during the slice.
    unsaved_before: u64,
}

impl Work {
    /// Whether time has run out with work left.
    pub fn is_behind(&self) -> bool {
        self.has_messages || self.has_steps && self.cpu_left.is_zero()
    }
}

impl Cloud {
    /// Whether there are windows to close, or steps that wait only for the next slice.
    pub(super) fn can_work_at_once(&self) -> bool {
        match self.ledger.global.is_closing() {
            true => self.saving.is_none(),
            false => self.work.is_behind(),
        }
    }

    /// Starts a time slice, and does all that fits in it.
    pub(super) fn catch_up(&mut self, now: Duration) {
        self.work.cpu_left = time_slice(self.config.link_timeout, now, self.work.last_relayed);
        self.work.unsaved_before = self.unsaved_bytes();
        if std::mem::take(&mut self.work.has_messages) {
            for peer in Vec::from_iter(self.sessions.keys().copied()) {
                if let Err(reason) = self.handle_inbox(now, peer) {
                    self.handle_close(now, peer, reason);
                }
            }
        }
        self.settle_steps();
    }

    /// It never returns with part of a step in the ledger, so no checkpoint holds one.
    pub(super) fn settle_steps(&mut self) {
        let mut must_go_on = false;
        while self.work.has_steps && self.slice_goes_on() || must_go_on {
            self.work_and_settle();
            let copies = || self.sessions.values().map(|session| &session.copy);
            must_go_on = copies().any(|copy| copy.must_go_on());
            self.work.has_steps = copies().any(|copy| copy.waiting().len() > 0);
        }
    }

    /// Windows that are due close first, since that frees the memory which more rows would take.
    fn slice_goes_on(&mut self) -> bool {
        let (unsaved, work) = (self.unsaved_bytes(), &mut self.work);
        work.unsaved_before = work.unsaved_before.min(unsaved);
        if unsaved - work.unsaved_before >= SLICE_BYTES || self.ledger.global.is_closing() {
            work.cpu_left = Duration::ZERO;
        }
        !work.cpu_left.is_zero()
    }

    fn work_and_settle(&mut self) {
        let has_time = !self.work.cpu_left.is_zero();
        let copies = self.sessions.values_mut().map(|session| &mut session.copy);
        let copies =
            copies.filter(|copy| copy.must_go_on() || has_time && copy.waiting().len() > 0);
        let mut copies: Vec<_> = copies.collect();
        if copies.is_empty() {
            return;
        }
        let outputs = copies
            .iter()
            .flat_map(|copy| copy.waiting())
            .flat_map(|step| &step.outputs);
        let cores = self
            .config
            .cores
            .worth(outputs.map(|(_, bytes)| bytes.len()).sum());
        let job = &*self.ledger.job;
        let replicable = 0..job.replicable().ops().len();
        let needed = &replicable
            .filter(|&op| self.ledger.global.needs(op))
            .collect();
        let share = self.work.cpu_left / copies.len() as u32;
        let mut shares = vec![share; copies.len()];
        let tasks = copies.iter_mut().zip(&mut shares);
        let tasks =
            tasks.map(|(copy, left)| Box::new(move || copy.work(job, needed, left)) as Task);
        (cores.run)(tasks.collect());

        let cpu_time = self.config.stopwatch.cpu_time;
        let started = cpu_time();
        copies
            .iter_mut()
            .for_each(|copy| copy.settle(&mut self.ledger));
        let settling = cpu_time().saturating_sub(started);
        self.work.cpu_left = shares.iter().sum::<Duration>().saturating_sub(settling);
    }
}
