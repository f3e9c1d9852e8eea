//! Sends results to other systems at once, and tells when they have been taken.
//!
//! The queues have no bound of their own. The owner stops making results while a [`Ticket`] is
//! outstanding and too many are waiting, which is how a slow receiver pushes back.

use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use bytes::Bytes;
use fogline_operators::Batch;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::outlet::Outlet;
use crate::connectors::background::Background;
use crate::connectors::format::json::Encoder;
use crate::connectors::{InputError, MqttAccess};
use crate::graph::{Destination, Job, Query, Sink};
use crate::transport::{Security, TransportError};

/// How long a sink that no query uses any more has to deliver its last rows.
const GRACE: Duration = Duration::from_secs(2);

/// The most rows that are sent between two looks at the [`Licence`].
const ROWS_PER_LOOK: usize = 256;

/// Whether this process may still send.
pub type Licence = Arc<dyn Fn() -> bool + Send + Sync>;

#[derive(Clone, Default)]
pub struct SinkAccess {
    pub mqtt: MqttAccess,
    pub security: Security,
    pub licence: Option<Licence>,
}

/// Why a sink cannot be opened. A receiver that is away is no error.
#[derive(Debug, thiserror::Error)]
pub enum SinkError {
    #[error("cannot open a sink")]
    Mqtt(#[from] InputError),
    #[error("cannot open a sink")]
    Zeromq(#[from] TransportError),
    #[error("cannot start a sink")]
    Thread(#[from] std::io::Error),
}

enum Work {
    Rows(Query, Batch),
    /// To be answered once all before it has been taken.
    Mark(mpsc::Sender<()>),
}

struct Courier {
    destination: Destination,
    queue: UnboundedSender<Work>,
    retired: OnceLock<Instant>,
    _thread: Background,
}

/// One connection for each destination of a job. Queries may share one.
#[derive(Default)]
pub struct NetworkSinks(Vec<Arc<Courier>>);

/// Stands for the rows that one sink had been given when it was issued.
pub struct Ticket {
    courier: Arc<Courier>,
    taken: mpsc::Receiver<()>,
}

impl NetworkSinks {
    /// The sinks of `job`. Those that are open here already are shared.
    pub fn for_job(&self, job: &Job, access: &SinkAccess) -> Result<Self, SinkError> {
        let mut sinks = NetworkSinks::default();
        for query in job.queries() {
            if let (Sink::Network(destination), None) = (&query.sink, sinks.of(query)) {
                sinks.0.push(match self.of(query) {
                    Some(courier) => courier.clone(),
                    None => Arc::new(Courier::start(destination, access)?),
                });
            }
        }
        Ok(sinks)
    }

    /// Changes over to `next`, and gives the tickets of the sinks that it lacks. Those expire, so
    /// that cancelling a query frees the others from its dead receiver.
    pub fn replace(&mut self, next: NetworkSinks) -> Vec<Ticket> {
        let mut old = std::mem::replace(self, next);
        old.0
            .retain(|old| !self.0.iter().any(|kept| Arc::ptr_eq(kept, old)));
        for courier in &old.0 {
            courier.retired.get_or_init(Instant::now);
        }
        old.tickets()
    }

    /// Never waits. Does nothing for a query with another kind of sink.
    pub fn send(&self, query: &Query, batch: &Batch) {
        if let Some(courier) = self.of(query) {
            courier.give(Work::Rows(query.clone(), batch.clone()));
        }
    }

    /// For all rows so far.
    pub fn tickets(&self) -> Vec<Ticket> {
        let issue = |courier: &Arc<Courier>| {
            let (mark, taken) = mpsc::channel();
            courier.give(Work::Mark(mark));
            let courier = courier.clone();
            Ticket { courier, taken }
        };
        self.0.iter().map(issue).collect()
    }

    fn of(&self, query: &Query) -> Option<&Arc<Courier>> {
        let Sink::Network(destination) = &query.sink else {
            return None;
        };
        let mut couriers = self.0.iter();
        couriers.find(|courier| courier.destination == *destination)
    }
}

impl Ticket {
    pub fn destination(&self) -> &Destination {
        &self.courier.destination
    }

    /// Blocks until the rows have been taken, or fails once `give_up` says so.
    pub fn wait(self, give_up: impl Fn() -> bool) -> anyhow::Result<()> {
        const POLL: Duration = Duration::from_millis(100);
        const WORTH_TELLING: Duration = Duration::from_secs(5);
        let (destination, start) = (&self.courier.destination, Instant::now());
        let mut has_told = false;
        loop {
            match self.taken.recv_timeout(POLL) {
                Ok(()) => return Ok(()),
                Err(mpsc::RecvTimeoutError::Timeout) if !give_up() => {}
                Err(_) => anyhow::bail!("some results have not reached {destination}"),
            }
            if (self.courier.retired.get()).is_some_and(|since| since.elapsed() > GRACE) {
                tracing::warn!("gave up the last results for {destination}");
                return Ok(());
            }
            if !has_told && start.elapsed() > WORTH_TELLING {
                tracing::warn!(
                    "results are held up until {destination} takes its rows, or its query is cancelled"
                );
                has_told = true;
            }
        }
    }
}

impl Courier {
    fn start(destination: &Destination, access: &SinkAccess) -> Result<Self, SinkError> {
        let (queue, work) = unbounded_channel();
        let (report, opened) = mpsc::channel();
        let (to, access) = (destination.clone(), access.clone());
        let thread = Background::spawn("sink", move |dismissal| async move {
            let mut outlet = match Outlet::open(&to, &access).await {
                Ok(outlet) => outlet,
                Err(error) => return drop(report.send(error)),
            };
            drop(report);
            tokio::select! {
                outcome = carry(&mut outlet, work, access.licence) => {
                    outcome.unwrap_or_else(|error| tracing::error!("{to}: {error}"));
                }
                _ = dismissal => {}
            }
            outlet.close().await;
        })?;
        if let Ok(error) = opened.recv() {
            return Err(error);
        }
        Ok(Courier {
            destination: destination.clone(),
            queue,
            retired: OnceLock::new(),
            _thread: thread,
        })
    }

    fn give(&self, work: Work) {
        // If the thread has gone, the next ticket says so.
        self.queue.send(work).ok();
    }
}

/// Ends early once the licence has lapsed.
async fn carry(
    outlet: &mut Outlet,
    mut queue: UnboundedReceiver<Work>,
    licence: Option<Licence>,
) -> Result<(), TransportError> {
    while let Some(work) = queue.recv().await {
        match work {
            Work::Rows(query, batch) => {
                let (encoder, name) = (Encoder::typed(query.schema), Bytes::from(query.name));
                for start in (0..batch.rows()).step_by(ROWS_PER_LOOK) {
                    if licence.as_ref().is_some_and(|is_valid| !is_valid()) {
                        return Ok(());
                    }
                    let rows = batch.slice(start, ROWS_PER_LOOK.min(batch.rows() - start));
                    outlet.send(name.clone(), encoder.encode(&rows)).await?;
                }
            }
            Work::Mark(taken) => {
                outlet.flush().await?;
                taken.send(()).ok();
            }
        }
    }
    Ok(())
}
