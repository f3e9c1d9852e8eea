//! Spreads tasks over the cores that this process may use.

use std::sync::{LazyLock, Mutex};
use std::thread;

use fogline_base::lock::lock;
use fogline_protocol::cores::{Cores, Task};

/// As much as the main thread has, on which the limit on an expression's depth relies.
const STACK_BYTES: usize = 8 << 20;

static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// The threads last only as long as their tasks, so an idle node has none.
pub fn all() -> Cores {
    Cores {
        count: *CORES,
        // About a millisecond of work, or ten times what a thread takes to start.
        least_bytes: 100_000,
        run: |tasks| spread_over(*CORES, tasks),
    }
}

fn spread_over(cores: usize, tasks: Vec<Task>) {
    let helpers = cores.min(tasks.len()).saturating_sub(1);
    let queue = Mutex::new(tasks.into_iter());
    let next = || lock(&queue).next();
    let work = || std::iter::from_fn(next).for_each(|task| task());
    thread::scope(|scope| {
        for _ in 0..helpers {
            // Without a helper, this thread does its share.
            drop(
                thread::Builder::new()
                    .stack_size(STACK_BYTES)
                    .spawn_scoped(scope, work),
            );
        }
        work();
    });
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_task_runs_once_and_two_run_at_a_time() {
        let (meeting, mut runs) = (Barrier::new(2), [0; 6]);
        let task = |count| {
            let (count, meeting): (&mut u32, _) = (count, &meeting);
            Box::new(move || {
                meeting.wait();
                *count += 1;
            }) as Task
        };
        spread_over(2, runs.iter_mut().map(task).collect());
        assert_eq!(runs, [1; 6]);
    }
}
