//! How the state machines, which start no threads, are lent a machine's cores.

/// Each batch may unpack to megabytes, all of which are held until the last has been worked on.
pub(crate) const MAX_WAITING_BATCHES: usize = 8;

pub type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

#[derive(Clone, Copy)]
pub struct Cores {
    /// At least one.
    pub count: usize,
    /// Less input than this is not worth starting a thread for.
    pub least_bytes: usize,
    /// Runs every task before it returns, on any threads.
    pub run: fn(Vec<Task>),
}

impl Cores {
    pub const ONE: Cores = Cores {
        count: 1,
        least_bytes: 0,
        run: |tasks| tasks.into_iter().for_each(|task| task()),
    };

    /// Those to use on this much encoded input.
    pub fn worth(self, bytes: usize) -> Cores {
        if bytes < self.least_bytes {
            Cores::ONE
        } else {
            self
        }
    }
}
