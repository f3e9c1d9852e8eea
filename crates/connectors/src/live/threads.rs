//! Runs blocking inputs at the same time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::InputError;

/// It must end soon once its argument says that another has failed.
pub type Task<'a> = Box<dyn FnOnce(&dyn Fn() -> bool) -> Result<(), InputError> + Send + 'a>;

/// Returns when all have ended, with the first one's error. The first runs on this thread.
pub fn side_by_side(tasks: Vec<Task>) -> Result<(), InputError> {
    let has_failed = AtomicBool::new(false);
    let run = |task: Task| {
        let guard = FailUnlessDone(&has_failed);
        task(&|| has_failed.load(Ordering::Relaxed)).map(|()| std::mem::forget(guard))
    };
    thread::scope(|scope| {
        let mut tasks = tasks.into_iter();
        let first = tasks.next();
        let spawn = |task| {
            thread::Builder::new()
                .name("input".into())
                .spawn_scoped(scope, || run(task))
        };
        let threads: Result<Vec<_>, _> = tasks.map(spawn).collect();
        let threads = threads.map_err(|cause| {
            has_failed.store(true, Ordering::Relaxed);
            InputError::reading("a live input", cause)
        })?;
        let crashed = |_| Err(InputError::Failed("an input's thread crashed".into()));
        let own = first.map_or(Ok(()), run);
        let others = threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(crashed));
        others.fold(own, Result::and)
    })
}

/// Raises the flag after an error and after a panic alike.
struct FailUnlessDone<'a>(&'a AtomicBool);

impl Drop for FailUnlessDone<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
