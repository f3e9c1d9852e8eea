//! The thread that empties one queue into its sink.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::keys::RowKeys;
use super::piece::Piece;
use super::queue::Queue;
use super::{LeaderCheck, dead_letters};
use crate::format::chunk::excerpt;
use crate::{Outgoing, Sink};
use fogline_base::lock::lock;
use fogline_store::FileDisk;

/// How long the sink of a cancelled query has for its last rows.
const GRACE: Duration = Duration::from_secs(2);
/// How long a delivery that is under way has to finish, so that its rows are not sent again.
const FINISH_TIME: Duration = Duration::from_secs(1);

/// What the task and its owner both see.
pub struct Shared {
    pub queue: Queue<FileDisk>,
    pub has_rows: Notify,
    /// Asks the task to begin no further delivery.
    pub is_interrupted: AtomicBool,
    /// Set while the last rows of a cancelled query's table wait for their checkpoint.
    pub awaits_checkpoint: AtomicBool,
    pub health: Mutex<Health>,
    /// Set if the sink needs them.
    pub keys: Mutex<Option<RowKeys>>,
}

#[derive(Default)]
pub struct Health {
    /// When the receiver last settled a row or was given the first, while any are waiting.
    pub waiting_since: Option<Instant>,
    /// Why the last attempt failed.
    pub trouble: Option<String>,
    pub dead_letters: u64,
}

pub struct SinkTask {
    pub query: String,
    pub shared: Arc<Shared>,
    pub dead_letter_file: Option<PathBuf>,
    pub is_leader: Option<LeaderCheck>,
    /// Taken from the queue, but not yet settled.
    pub rows: Option<Outgoing>,
    /// Of the first dead letter.
    pub has_warned: bool,
}

/// Stands in for the sink of a query that has none any more.
pub struct Cancelled;

#[async_trait(?Send)]
impl Sink for Cancelled {
    fn name(&self) -> String {
        "the cancelled target".into()
    }

    async fn send(&mut self, rows: &mut Outgoing) -> Result<(), String> {
        while !rows.pending().is_empty() {
            rows.refused("the query was cancelled before its receiver took the row");
        }
        Ok(())
    }
}

impl Shared {
    pub fn push(&self, pieces: Vec<Piece>) {
        self.queue.push(pieces);
        self.has_rows.notify_one();
    }

    pub fn keys(&self) -> MutexGuard<'_, Option<RowKeys>> {
        lock(&self.keys)
    }

    pub fn awaits_checkpoint(&self) -> bool {
        self.awaits_checkpoint.load(Ordering::SeqCst)
    }

    fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    pub fn health(&self) -> MutexGuard<'_, Health> {
        lock(&self.health)
    }
}

impl SinkTask {
    /// `changes` gives each next sink, or `None` when the query ends. Closing it ends the task.
    pub async fn run(
        mut self,
        mut sink: Box<dyn Sink>,
        mut changes: UnboundedReceiver<Option<Box<dyn Sink>>>,
    ) {
        let mut is_ending = false;
        loop {
            let shared = self.shared.clone();
            shared.is_interrupted.store(false, Ordering::Relaxed);
            let next = {
                let mut deliver = std::pin::pin!(async {
                    match is_ending {
                        true => self.finish(&mut *sink).await,
                        false => self.serve(&mut *sink).await,
                    }
                });
                tokio::select! {
                    biased;
                    change = changes.recv() => {
                        shared.is_interrupted.store(true, Ordering::Relaxed);
                        shared.has_rows.notify_one();
                        timeout(FINISH_TIME, deliver).await.ok();
                        change
                    }
                    () = &mut deliver => Some(Some(Box::new(Cancelled) as Box<dyn Sink>)),
                }
            };
            is_ending = matches!(next, Some(None));
            match next {
                Some(Some(next)) => std::mem::replace(&mut sink, next).close().await,
                Some(None) => {}
                None => return sink.close().await,
            }
        }
    }

    async fn finish(&mut self, sink: &mut dyn Sink) {
        while self.shared.awaits_checkpoint() && !self.shared.is_interrupted() {
            self.shared.has_rows.notified().await;
        }
        timeout(GRACE, self.drain(sink)).await.ok();
    }

    async fn serve(&mut self, sink: &mut dyn Sink) {
        loop {
            self.drain(sink).await;
            if self.shared.is_interrupted() {
                return;
            }
            tokio::select! {
                () = self.shared.has_rows.notified() => {}
                () = sink.idle() => {}
            }
        }
    }

    async fn drain(&mut self, sink: &mut dyn Sink) {
        while !self.shared.is_interrupted() {
            match self.attempt(sink).await {
                Ok(true) => {
                    if self.shared.health().trouble.take().is_some() {
                        info!(query = %self.query, "{} takes rows again", sink.name());
                    }
                }
                Ok(false) => return self.shared.health().waiting_since = None,
                Err(trouble) => {
                    if self
                        .shared
                        .health()
                        .trouble
                        .replace(trouble.clone())
                        .as_ref()
                        != Some(&trouble)
                    {
                        let (query, target) = (&self.query, sink.name());
                        warn!(%query, "the rows of `{query}` wait for {target}: {trouble}");
                    }
                    sleep(sink.retry_after()).await;
                }
            }
        }
    }

    /// False if there is nothing to send now.
    async fn attempt(&mut self, sink: &mut dyn Sink) -> Result<bool, String> {
        let queue = &self.shared.queue;
        if self.rows.is_none() {
            let piece = queue.take().map_err(|error| error.to_string())?;
            self.rows = piece.map(Outgoing::new);
            self.shared.health().waiting_since = Some(Instant::now());
        }
        let Some(rows) = &mut self.rows else {
            return Ok(false);
        };
        // A change of sink is announced ahead of the rows that are meant for the new one.
        tokio::task::yield_now().await;
        if self.shared.is_interrupted() {
            return Ok(false);
        }
        if self
            .is_leader
            .as_ref()
            .is_some_and(|is_leader| !is_leader())
        {
            return Err("another cloud has taken over".into());
        }
        // A change to a table may have no rows, and only delete.
        let sent = match rows.unsettled().is_empty() && !rows.batch().is_empty() {
            true => Ok(()),
            false => sink.send(rows).await,
        };
        if let [(row, reason), ..] = &rows.refusals()[..] {
            let (query, target) = (&self.query, sink.name());
            let place = match &self.dead_letter_file {
                Some(path) => format!("it and any others are in {}", path.display()),
                None => format!("it is {}", excerpt(row, 200)),
            };
            if !std::mem::replace(&mut self.has_warned, true) {
                warn!(%query, "a row of `{query}` cannot go to {target}: {reason}; {place}");
            }
            if let Some(path) = &self.dead_letter_file {
                let written = dead_letters::append(path, &target, rows.refusals());
                written.map_err(|error| format!("cannot write to {}: {error}", path.display()))?;
            }
            self.shared.health().dead_letters += std::mem::take(rows.refusals()).len() as u64;
        }
        sent?;
        if rows.unsettled().is_empty() {
            self.rows = None;
            queue.delivered().map_err(|error| error.to_string())?;
        }
        Ok(true)
    }
}
