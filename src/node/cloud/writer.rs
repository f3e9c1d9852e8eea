//! Saves checkpoints on a thread of their own, so that a slow disk never delays a heartbeat.

use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tokio::sync::{mpsc, watch};
use tracing::{info, warn};

use super::archive::{Archive, Consignment};
use crate::connectors::sinks::Ticket;
use crate::store::{FileDisk, StoreError};

const RETRY_AFTER: Duration = Duration::from_secs(1);

/// A sink that takes longer than this over a checkpoint's rows is reported.
const STALLED_AFTER: Duration = Duration::from_secs(2);

/// The sink that a checkpoint is waiting for, and since when.
type Awaited = Option<(String, Instant)>;

pub struct Writer {
    work: Sender<(Consignment, Vec<Ticket>)>,
    done: mpsc::UnboundedReceiver<anyhow::Result<()>>,
    awaited: watch::Receiver<Awaited>,
}

impl Writer {
    pub fn start(mut archive: Archive<FileDisk>) -> std::io::Result<Self> {
        let (work, consignments) = channel();
        let (report, done) = mpsc::unbounded_channel();
        let (awaiting, awaited) = watch::channel(None);
        std::thread::Builder::new()
            .name("checkpoints".into())
            .spawn(move || {
                for (consignment, tickets) in consignments {
                    // The sinks go first: once the checkpoint is saved, nothing would make their rows again.
                    let outcome = deliver(tickets, &awaiting, || report.is_closed())
                        .and_then(|()| save(&mut archive, consignment));
                    if report.send(outcome).is_err() {
                        break;
                    }
                }
            })?;
        Ok(Writer {
            work,
            done,
            awaited,
        })
    }

    /// The `tickets` are for the rows in the checkpoint that go to network sinks.
    pub fn save(&self, consignment: Consignment, tickets: Vec<Ticket>) {
        // If the thread has gone, `saved` says so.
        self.work.send((consignment, tickets)).ok();
    }

    pub fn stalled_sink(&self) -> Option<String> {
        let (sink, since) = self.awaited.borrow().clone()?;
        (since.elapsed() > STALLED_AFTER).then_some(sink)
    }

    /// Waits until a checkpoint and its results are on disk. Cancelling the wait loses nothing.
    pub async fn saved(&mut self) -> anyhow::Result<()> {
        let crashed = || anyhow!("the checkpoint thread crashed");
        self.done.recv().await.ok_or_else(crashed)?
    }
}

/// A ticket keeps its sink open, so it is given up with the [`Writer`].
fn deliver(
    tickets: Vec<Ticket>,
    awaiting: &watch::Sender<Awaited>,
    is_abandoned: impl Fn() -> bool,
) -> anyhow::Result<()> {
    for ticket in tickets {
        awaiting.send_replace(Some((ticket.destination().to_string(), Instant::now())));
        ticket.wait(&is_abandoned)?;
    }
    awaiting.send_replace(None);
    Ok(())
}

fn save(archive: &mut Archive<FileDisk>, consignment: Consignment) -> anyhow::Result<()> {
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
