//! Runs a fog's broker on a thread, a runtime and sockets of its own.

mod driver;
mod links;
mod processor;
mod query;
mod workers;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::Context;
use tokio::sync::{mpsc, oneshot};

use self::driver::Driver;
pub use self::processor::spin;
pub use self::query::Query;
use super::budget::{Budget, TopicShares};
use fogline_topics::message::{Entry, UplinkEffect, UplinkEvent};
use fogline_topics::status::BrokerStatus;
use fogline_transport::Security;

/// The default bound on each subscriber's queue.
pub const SUBSCRIBER_QUEUE_BYTES: u64 = 16_000_000;

pub struct Options {
    pub name: String,
    pub authority: Authority,
    pub publish_listen: Option<String>,
    pub subscribe_listen: Option<String>,
    /// Where other brokers are told to dial, and where to listen for them if that differs.
    pub advertise: Option<String>,
    pub broker_listen: Option<String>,
    pub subscriber_queue_bytes: usize,
    pub budget: Arc<Budget>,
    pub shares: TopicShares,
    /// Keeps the broker and its processors to this core.
    pub core: Option<core_affinity::CoreId>,
    pub security: Security,
}

/// Who says which topics live here.
pub enum Authority {
    /// The cloud, over the fog's link.
    Cloud,
    /// Nobody: it is being measured with these topics, all assigned to session [`ALONE`].
    Fixed(Vec<Entry>),
}

pub const ALONE: u64 = 1;

/// Where clients connect, with the ports that the system chose.
#[derive(Clone, Debug, Default)]
pub struct Endpoints {
    pub publish: Option<String>,
    pub subscribe: Option<String>,
}

type Requests = mpsc::Receiver<oneshot::Sender<BrokerStatus>>;

/// Dropping it asks the broker to hand its topics over and stop.
pub struct Handle {
    pub endpoints: Endpoints,
    /// What the fog's link is to carry. It closes once the broker has stopped.
    pub effects: mpsc::UnboundedReceiver<UplinkEffect>,
    /// The channels between brokers bound what this holds.
    events: mpsc::UnboundedSender<UplinkEvent>,
    requests: Option<mpsc::Sender<oneshot::Sender<BrokerStatus>>>,
    thread: JoinHandle<()>,
}

impl Handle {
    /// Returns once every socket is bound.
    pub fn start(options: Options) -> anyhow::Result<Self> {
        let (requests, asked) = mpsc::channel(16);
        let ((events, from_fog), (to_fog, effects)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let (started, outcome) = std::sync::mpsc::channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let thread = thread::Builder::new()
            .name("broker".into())
            .spawn(move || {
                options.core.map(core_affinity::set_for_current);
                match runtime.block_on(Driver::open(options, to_fog)) {
                    Ok((driver, endpoints)) => {
                        drop(started.send(Ok(endpoints)));
                        runtime.block_on(driver.run(asked, from_fog));
                    }
                    Err(error) => drop(started.send(Err(error))),
                }
                // A name lookup may be stuck, and nothing depends on it now.
                runtime.shutdown_background();
            })?;
        let endpoints = outcome.recv().context("the broker failed to start")??;
        Ok(Handle {
            endpoints,
            effects,
            events,
            requests: Some(requests),
            thread,
        })
    }

    pub fn tell(&self, event: UplinkEvent) {
        self.events.send(event).ok();
    }

    /// Asks at once, and answers `None` if the broker is too busy or has failed.
    pub fn status(&self) -> impl Future<Output = Option<BrokerStatus>> + use<> {
        let (reply, answer) = oneshot::channel();
        drop(self.requests.as_ref().map(|to| to.try_send(reply)));
        async { answer.await.ok() }
    }

    /// It stops once its topics have moved, or after a few seconds.
    pub fn ask_to_stop(&mut self) {
        self.requests = None;
    }

    pub fn is_stopping(&self) -> bool {
        self.requests.is_none()
    }

    /// Asks it to, and waits.
    pub fn stop(self) {
        drop(self.requests);
        drop(self.thread.join());
    }
}

/// This machine's processor, by which a model is matched to a broker.
pub fn hardware() -> String {
    let mut system = sysinfo::System::new();
    system.refresh_cpu_list(sysinfo::CpuRefreshKind::nothing());
    let brand = system.cpus().first().map(|cpu| cpu.brand().trim());
    brand
        .filter(|brand| !brand.is_empty())
        .unwrap_or(std::env::consts::ARCH)
        .to_owned()
}
