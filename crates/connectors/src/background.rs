//! A network client on a thread of its own, for owners that must not or cannot await.

use std::io;
use std::thread::{self, JoinHandle};

use tokio::sync::oneshot;

/// Finishes when the [`Background`] is dropped.
pub type Dismissal = oneshot::Receiver<()>;

/// Dropping this dismisses the work and waits for it, so that its last words leave before the
/// process exits. The work must then end promptly.
#[derive(Debug)]
pub struct Background(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Background {
    pub fn spawn<F: Future<Output = ()>>(
        name: &str,
        work: impl FnOnce(Dismissal) -> F + Send + 'static,
    ) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let (dismiss, dismissal) = oneshot::channel();
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            runtime.block_on(work(dismissal));
            // A name lookup may be stuck, and nothing depends on it now.
            runtime.shutdown_background();
        })?;
        Ok(Background(Some((dismiss, thread))))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some((dismiss, thread)) = self.0.take() {
            drop(dismiss);
            // A panic there has been reported already.
            thread.join().ok();
        }
    }
}
