//! Drives a fog's state machine on real sockets.

mod quota_file;

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tracing::info;

use self::quota_file::QuotaFile;
use super::host::{self, Host};
use super::process::{self, BURST, Clock, StopSignals};
use super::upstream::Upstream;
use super::{broker, cores, descriptors};
use crate::observe;
use fogline_base::timer::TICK;
use fogline_protocol::fog::{Fog, FogConfig, FogEffects, MAX_EDGES, Quota, QuotaRule};
use fogline_protocol::frame::Reason;
use fogline_protocol::half::Stopwatch;
use fogline_protocol::status::FogStatus;
use fogline_transport::{DialEvent, DialFailure, Event, Listener, Security};

pub struct Options {
    pub name: String,
    /// At least one. Only the leader among them listens.
    pub clouds: Vec<String>,
    pub listen: String,
    pub host: Host,
    pub link_timeout: Duration,
    pub keepalive: Duration,
    /// With the directory that keeps its count.
    pub quota: Option<(QuotaRule, PathBuf)>,
    pub security: Security,
    pub http: observe::Options,
}

pub fn run(options: Options, broker: broker::Options) -> anyhow::Result<()> {
    descriptors::raise_limit();
    let mut broker = broker::Handle::start(broker)?;
    let broker::Endpoints { publish, subscribe } = &broker.endpoints;
    publish
        .iter()
        .for_each(|endpoint| info!("publishers connect to {endpoint}"));
    subscribe
        .iter()
        .for_each(|endpoint| info!("subscribers connect to {endpoint}"));
    let outcome = process::block_on(serve(options, &mut broker));
    broker.stop();
    outcome
}

/// The broker answers from its own thread, and the stream does not wait for it.
fn answer(reply: oneshot::Sender<FogStatus>, status: FogStatus, broker: &broker::Handle) {
    let asked = broker.status();
    tokio::spawn(async move {
        if let Some(broker) = asked.await {
            drop(reply.send(FogStatus { broker, ..status }));
        }
    });
}

struct Driver<'a> {
    fog: Fog,
    clock: Clock,
    cloud: Upstream,
    edges: Listener,
    broker: &'a mut broker::Handle,
    quota_file: Option<QuotaFile>,
    /// The status that the cloud has asked for, until the broker has added its part.
    scraped: Option<oneshot::Receiver<FogStatus>>,
}

async fn serve(mut options: Options, broker: &mut broker::Handle) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let mut driver = Driver::start(&options, broker).await?;
    let (asker, mut requests) = mpsc::channel(16);
    observe::serve_node(options.http, asker).await?;
    loop {
        driver.receive_waiting();
        let now = driver.clock.now();
        driver.fog.handle_timeout(now, || options.host.capacity());
        driver.answer_scrape();
        let effects = driver.fog.poll_effects(now);
        driver.apply(effects).await?;
        let timeout = driver.clock.sleep_until(driver.deadline());
        tokio::select! {
            () = stop.recv() => {
                driver.fog.stop(driver.clock.now());
                driver.broker.ask_to_stop();
            }
            event = driver.cloud.recv() => driver.on_cloud(event),
            event = driver.edges.recv() => driver.on_edge(event),
            effect = driver.broker.effects.recv() => match effect {
                Some(effect) => driver.fog.handle_broker(driver.clock.now(), effect),
                None => break,
            },
            Some(reply) = requests.recv() => answer(reply, driver.status(), driver.broker),
            () = timeout => {}
        }
    }
    let effects = driver.fog.leave(driver.clock.now());
    driver.apply(effects).await?;
    if let Some((file, quota)) = driver.quota_file.zip(driver.fog.quota) {
        file.close(quota.usage());
    }
    tokio::join!(driver.cloud.close(), driver.edges.close());
    anyhow::ensure!(driver.broker.is_stopping(), "the broker has failed");
    Ok(())
}

impl<'a> Driver<'a> {
    async fn start(options: &Options, broker: &'a mut broker::Handle) -> anyhow::Result<Self> {
        let (mut quota, mut quota_file) = (None, None);
        if let Some((rule, dir)) = &options.quota {
            let (file, usage) = QuotaFile::open(dir)?;
            info!("counting the month's traffic in {}", dir.display());
            quota = Some(Quota::new(*rule, usage, process::wall_time()));
            quota_file = Some(file);
        }
        let mut cloud = Upstream::new(options.clouds.clone(), options.security.clone())?;
        cloud.probe_for = Some(super::cloud::NAME);
        let edges = Listener::bind(&options.listen, &options.security, MAX_EDGES).await?;
        info!("listening on {}", edges.endpoint());
        let config = FogConfig {
            name: options.name.clone(),
            clouds: options.clouds.len(),
            link_timeout: options.link_timeout,
            keepalive: options.keepalive,
            process: process::random()?,
            stopwatch: Stopwatch {
                cpu_time: host::thread_cpu,
                speed: host::speed(),
            },
            cores: cores::all(),
            framing: options.security.framing(),
        };
        Ok(Driver {
            fog: Fog::new(config, quota),
            clock: Clock::start(),
            cloud,
            edges,
            broker,
            quota_file,
            scraped: None,
        })
    }

    fn deadline(&self) -> Duration {
        let now = self.clock.now();
        let deadline = self.fog.poll_timeout(now);
        match self.scraped {
            Some(_) => deadline.min(now + TICK),
            None => deadline,
        }
    }

    fn status(&self) -> FogStatus {
        let mut status = self.fog.status(self.clock.now());
        status.counters.sent_bytes = self.cloud.sent_bytes;
        status
    }

    fn answer_scrape(&mut self) {
        if self.fog.poll_scrape() {
            let (reply, scraped) = oneshot::channel();
            answer(reply, self.status(), self.broker);
            self.scraped = Some(scraped);
        }
        if let Some(Ok(status)) = self.scraped.as_mut().map(oneshot::Receiver::try_recv) {
            self.scraped = None;
            self.fog.handle_status(observe::pack(&status));
        }
    }

    fn receive_waiting(&mut self) {
        for _ in 0..BURST {
            if let Ok(effect) = self.broker.effects.try_recv() {
                self.fog.handle_broker(self.clock.now(), effect);
            } else if let Some(event) = self.cloud.try_recv() {
                self.on_cloud(event);
            } else if let Some(event) = self.edges.try_recv() {
                self.on_edge(event);
            } else {
                break;
            }
        }
        self.tell_broker();
    }

    fn tell_broker(&mut self) {
        (self.fog.poll_broker_events().into_iter()).for_each(|event| self.broker.tell(event));
    }

    fn on_cloud(&mut self, event: DialEvent) {
        let (fog, now) = (&mut self.fog, self.clock.now());
        match event {
            DialEvent::Message(frame) => fog.handle_cloud_frame(now, &frame),
            DialEvent::Gone => fog.handle_cloud_close(now, Reason::Disconnected),
            DialEvent::Failed(DialFailure::Unreachable(_)) => {
                fog.handle_cloud_close(now, Reason::Unreachable)
            }
            DialEvent::Failed(DialFailure::Handshake { keys_tried, .. }) => {
                fog.handle_failed_handshakes(now, keys_tried)
            }
        }
    }

    fn on_edge(&mut self, event: Event) {
        let now = self.clock.now();
        match event {
            Event::Message { peer, name, bytes } => {
                self.fog
                    .handle_edge_frame(now, peer, name.as_deref(), &bytes)
            }
            Event::Gone { peer } => self.fog.handle_edge_close(now, peer, Reason::Disconnected),
        }
    }

    async fn apply(&mut self, effects: FogEffects) -> anyhow::Result<()> {
        self.tell_broker();
        let usage = (self.fog.quota.as_mut()).and_then(|quota| quota.poll_save(self.clock.now()));
        if let Some((file, usage)) = self.quota_file.as_ref().zip(usage) {
            file.save(usage);
        }
        effects
            .to_edges
            .into_iter()
            .for_each(|(peer, frame)| self.edges.send(peer, frame));
        Ok(self.cloud.apply(effects.to_cloud).await?)
    }
}
