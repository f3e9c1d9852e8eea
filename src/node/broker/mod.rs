//! Runs a fog's broker on a thread, a runtime and sockets of its own.

mod allowance;
mod driver;
mod links;
mod query;
mod workers;

use std::thread::{self, JoinHandle};

use anyhow::Context;
use tokio::sync::{mpsc, oneshot, watch};

pub use self::allowance::Allowance;
use self::driver::Driver;
pub use self::query::Query;
pub use self::workers::spin;
use fogline_topics::message::Entry;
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
    pub cpu_budget: Option<f64>,
    /// Keeps the broker and its processors to this core.
    pub core: Option<core_affinity::CoreId>,
    pub security: Security,
}

/// Who says which topics live here.
pub enum Authority {
    /// The cloud at this endpoint.
    Cloud(String),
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
    pub allowance: Allowance,
    requests: mpsc::Sender<oneshot::Sender<BrokerStatus>>,
    cloud: watch::Sender<String>,
    thread: JoinHandle<()>,
}

impl Handle {
    /// Returns once every socket is bound.
    pub fn start(options: Options) -> anyhow::Result<Self> {
        let (requests, asked) = mpsc::channel(16);
        let (cloud, followed) = watch::channel(match &options.authority {
            Authority::Cloud(endpoint) => endpoint.clone(),
            Authority::Fixed(_) => String::new(),
        });
        let (started, outcome) = std::sync::mpsc::channel();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let allowance = Allowance::default();
        let granted = allowance.clone();
        let thread = thread::Builder::new()
            .name("broker".into())
            .spawn(move || {
                options.core.map(core_affinity::set_for_current);
                match runtime.block_on(Driver::open(options, granted)) {
                    Ok((driver, endpoints)) => {
                        drop(started.send(Ok(endpoints)));
                        runtime.block_on(driver.run(asked, followed));
                    }
                    Err(error) => drop(started.send(Err(error))),
                }
                // A name lookup may be stuck, and nothing depends on it now.
                runtime.shutdown_background();
            })?;
        let endpoints = outcome.recv().context("the broker failed to start")??;
        Ok(Handle {
            endpoints,
            allowance,
            requests,
            cloud,
            thread,
        })
    }

    /// Turns to the cloud at `endpoint`, unless that is the one it has.
    pub fn follow(&self, endpoint: &str) {
        if *self.cloud.borrow() != endpoint {
            self.cloud.send_replace(endpoint.into());
        }
    }

    /// Asks at once, and answers `None` if the broker is too busy or has failed.
    pub fn status(&self) -> impl Future<Output = Option<BrokerStatus>> + use<> {
        let (reply, answer) = oneshot::channel();
        drop(self.requests.try_send(reply));
        async { answer.await.ok() }
    }

    /// Waits, a few seconds at most, for its topics to move.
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
