//! Saves checkpoints on a thread of their own, so that a slow disk never delays a heartbeat.

use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::mpsc;
use tracing::{info, warn};

use super::archive::{Archive, Consignment};
use crate::connectors::sinks::Ticket;
use crate::store::{FileDisk, StoreError};

const RETRY_AFTER: Duration = Duration::from_secs(1);

pub struct Writer {
    work: Sender<(Consignment, Vec<Ticket>)>,
    done: mpsc::UnboundedReceiver<anyhow::Result<()>>,
}

impl Writer {
    pub fn start(mut archive: Archive<FileDisk>) -> std::io::Result<Self> {
        let (work, consignments) = channel();
        let (report, done) = mpsc::unbounded_channel();
        std::thread::Builder::new()
            .name("checkpoints".into())
            .spawn(move || {
                for (consignment, tickets) in consignments {
                    let outcome = save(&mut archive, consignment, tickets);
                    if report.send(outcome).is_err() {
                        break;
                    }
                }
            })?;
        Ok(Writer { work, done })
    }

    /// The `tickets` are for the rows in the checkpoint that go to network sinks.
    pub fn save(&self, consignment: Consignment, tickets: Vec<Ticket>) {
        // If the thread has gone, `saved` says so.
        self.work.send((consignment, tickets)).ok();
    }

    /// Waits until a checkpoint and its results are on disk. Cancelling the wait loses nothing.
    pub async fn saved(&mut self) -> anyhow::Result<()> {
        let crashed = || anyhow!("the checkpoint thread crashed");
        self.done.recv().await.ok_or_else(crashed)?
    }
}

/// The sinks go first: once the checkpoint is saved, nothing would make their rows again.
fn save(
    archive: &mut Archive<FileDisk>,
    consignment: Consignment,
    tickets: Vec<Ticket>,
) -> anyhow::Result<()> {
    for ticket in tickets {
        ticket.wait(|| false)?;
    }
    archive.stage(consignment)?;
    Ok(finish(archive)?)
}

/// Waits out a full disk. Meanwhile nothing is acknowledged, so the edges keep their rows.
fn finish(archive: &mut Archive<FileDisk>) -> Result<(), StoreError> {
    let mut outcome = archive.finish();
    if let Err(error) = &outcome
        && error.is_full()
    {
        warn!("waiting for room: {error}");
        while outcome.as_ref().is_err_and(StoreError::is_full) {
            std::thread::sleep(RETRY_AFTER);
            outcome = archive.finish();
        }
        info!("no longer waiting for room");
    }
    outcome
}
