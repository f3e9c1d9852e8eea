//! Saves checkpoints on a thread of their own, so that a slow disk never delays a heartbeat.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::mpsc;
use tracing::{info, warn};

use super::checkpoint_store::{CheckpointStore, PendingCheckpoint};
use fogline_connectors::FlushBarrier;
use fogline_store::{FileDisk, StoreError};

const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Writer {
    work: Sender<(PendingCheckpoint, FlushBarrier)>,
    done: mpsc::UnboundedReceiver<Result<(), StoreError>>,
}

impl Writer {
    pub fn start(mut store: CheckpointStore<FileDisk>) -> std::io::Result<Self> {
        let (work, checkpoints) = channel::<(_, FlushBarrier)>();
        let (report, done) = mpsc::unbounded_channel();
        std::thread::Builder::new()
            .name("checkpoints".into())
            .spawn(move || {
                for (pending, barrier) in checkpoints {
                    // The queues go first: once the checkpoint is saved, nothing would make their rows again.
                    let outcome = waiting_for_room(|| barrier.persist())
                        .and_then(|()| store.stage(pending))
                        .and_then(|()| waiting_for_room(|| store.finish()));
                    if report.send(outcome).is_err() {
                        break;
                    }
                }
            })?;
        Ok(Writer { work, done })
    }

    /// The `barrier` is for the rows in the checkpoint that go to network sinks.
    pub fn save(&self, pending: PendingCheckpoint, barrier: FlushBarrier) {
        // If the thread has gone, `saved` says so.
        self.work.send((pending, barrier)).ok();
    }

    /// Waits until a checkpoint and its results are on disk. Cancelling the wait loses nothing.
    pub async fn saved(&mut self) -> anyhow::Result<()> {
        let crashed = || anyhow!("the checkpoint thread crashed");
        Ok(self.done.recv().await.ok_or_else(crashed)??)
    }
}

/// Waits out a full disk. Meanwhile nothing is acknowledged, so the edges keep their rows.
fn waiting_for_room(mut write: impl FnMut() -> Result<(), StoreError>) -> Result<(), StoreError> {
    let mut outcome = write();
    if let Err(error) = &outcome
        && error.is_full()
    {
        warn!("waiting for room: {error}");
        while outcome.as_ref().is_err_and(StoreError::is_full) {
            std::thread::sleep(RETRY_AFTER);
            outcome = write();
        }
        info!("no longer waiting for room");
    }
    outcome
}
