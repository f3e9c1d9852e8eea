//! Ties a socket's background work to its owner.

use tokio::task::JoinHandle;

/// A task that ends when this is dropped, which releases the socket that it holds.
pub(super) struct Task(pub JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
