//! Drives a fog's state machine on real sockets.

mod own_edge;
mod quota_file;

use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tracing::info;

use self::own_edge::OwnEdge;
use self::quota_file::QuotaFile;
use super::host::{self, Host};
use super::process::{self, BURST, Clock, StopSignals};
use super::upstream::Upstream;
use super::{broker, cores, descriptors, edge};
use crate::observe;
use fogline_base::timer::TICK;
use fogline_protocol::fog::{Fog, FogConfig, FogEffects, MAX_EDGES, Quota, QuotaRule};
use fogline_protocol::frame::Reason;
use fogline_protocol::half::Stopwatch;
use fogline_protocol::status::FogStatus;
use fogline_store::FileDisk;
use fogline_transport::{DialEvent, DialFailure, Event, Listener, Purpose, Role, Security};

pub struct Options {
    pub name: String,
    /// At least one. Only the leader among them listens.
    pub clouds: Vec<String>,
    pub listen: Option<String>,
    /// Set for a site.
    pub edge: Option<edge::Options>,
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
fn answer(
    reply: oneshot::Sender<FogStatus>,
    status: FogStatus,
    broker: &broker::Handle,
    edge: Option<&OwnEdge>,
) {
    let (asked, (ask_edge, edge_status)) = (broker.status(), oneshot::channel());
    drop(edge.map(|edge| edge.requests.try_send(ask_edge)));
    tokio::spawn(async move {
        if let Some(broker) = asked.await {
            let edge = edge_status.await.ok();
            drop(reply.send(FogStatus {
                broker,
                edge,
                ..status
            }));
        }
    });
}

/// Waits for ever if there is nothing to wait for.
async fn if_any<T>(future: Option<impl Future<Output = T>>) -> T {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

struct Driver<'a> {
    fog: Fog,
    clock: Clock,
    cloud: Upstream,
    edges: Option<Listener>,
    own_edge: Option<OwnEdge>,
    broker: &'a mut broker::Handle,
    quota_file: Option<QuotaFile>,
    /// The status that the cloud has asked for, until the broker has added its part.
    scraped: Option<oneshot::Receiver<FogStatus>>,
}

async fn serve(mut options: Options, broker: &mut broker::Handle) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let has_clients = broker.endpoints.publish.is_some() || broker.endpoints.subscribe.is_some();
    let serves_others = options.listen.is_some() || has_clients;
    let mut driver = Driver::start(&mut options, broker).await?;
    let (asker, mut requests) = mpsc::channel(16);
    observe::serve_node(options.http, asker).await?;
    let mut outcome = Ok(());
    loop {
        driver.receive_waiting();
        let now = driver.clock.now();
        driver.fog.handle_timeout(now, || options.host.capacity());
        driver.answer_scrape();
        let effects = driver.fog.poll_effects(now);
        driver.apply(effects).await?;
        let timeout = driver.clock.sleep_until(driver.deadline());
        let own_edge = driver.own_edge.as_mut();
        let (pipe, ended) = own_edge
            .map(|own| (own.pipe.recv(), own.outcome.wait()))
            .unzip();
        tokio::select! {
            () = stop.recv() => driver.stop(),
            frame = if_any(pipe) => driver.on_own_edge(frame),
            ended = if_any(ended) => {
                outcome = ended;
                if outcome.is_err() || !serves_others {
                    driver.stop();
                }
            }
            event = driver.cloud.recv() => driver.on_cloud(event),
            event = if_any(driver.edges.as_mut().map(Listener::recv)) => driver.on_edge(event),
            effect = driver.broker.effects.recv() => match effect {
                Some(effect) => driver.fog.handle_broker(driver.clock.now(), effect),
                None => break,
            },
            Some(reply) = requests.recv() => {
                answer(reply, driver.status(), driver.broker, driver.own_edge.as_ref())
            }
            () = timeout => {}
        }
    }
    let effects = driver.fog.leave(driver.clock.now());
    driver.apply(effects).await?;
    if let Some((file, quota)) = driver.quota_file.zip(driver.fog.quota) {
        file.close(quota.usage());
    }
    let close_edges = async {
        if let Some(edges) = driver.edges {
            edges.close().await;
        }
    };
    tokio::join!(driver.cloud.close(), close_edges);
    if let Some(own_edge) = driver.own_edge {
        outcome = outcome.and(own_edge.close().await);
    }
    anyhow::ensure!(driver.broker.is_stopping(), "the broker has failed");
    outcome
}

impl<'a> Driver<'a> {
    async fn start(options: &mut Options, broker: &'a mut broker::Handle) -> anyhow::Result<Self> {
        let cloud = Upstream::new(
            options.clouds.clone(),
            options.security.only_for(Purpose::Uplink),
        )?;
        let mut edges = None;
        if let Some(endpoint) = &options.listen {
            let security = options.security.only_for(Purpose::Joining(Role::Edge));
            let listener = Listener::bind(endpoint, &security, MAX_EDGES).await?;
            info!("listening on {}", listener.endpoint());
            edges = Some(listener);
        }
        let own_edge = match options.edge.take() {
            Some(edge) => Some(OwnEdge::start(edge).await?),
            None => None,
        };
        let (mut quota, mut quota_file) = (None, None);
        if let Some((rule, dir)) = &options.quota {
            // A site's edge has locked the directory already.
            let (file, usage) = QuotaFile::open(match own_edge {
                Some(_) => FileDisk::unlocked(dir)?,
                None => FileDisk::open(dir)?,
            })?;
            info!("counting the month's traffic in {}", dir.display());
            quota = Some(Quota::new(*rule, usage, process::wall_time()));
            quota_file = Some(file);
        }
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
            own_edge,
            broker,
            quota_file,
            scraped: None,
        })
    }

    fn stop(&mut self) {
        self.fog.stop(self.clock.now());
        self.broker.ask_to_stop();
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
            // The cloud scrapes a site's edge apart.
            answer(reply, self.status(), self.broker, None);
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
            } else if let Some(event) = self.edges.as_mut().and_then(Listener::try_recv) {
                self.on_edge(event);
            } else if let Some(frame) = self.own_edge.as_mut().and_then(|own| own.pipe.try_recv()) {
                self.on_own_edge(frame);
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

    fn on_own_edge(&mut self, frame: Option<Bytes>) {
        let (peer, name) = (own_edge::PEER, None);
        self.on_edge(match frame {
            Some(bytes) => Event::Message { peer, name, bytes },
            None => Event::Gone { peer },
        });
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
        for (peer, frame) in effects.to_edges {
            match (&self.own_edge, &mut self.edges) {
                (Some(own), _) if peer == own_edge::PEER => own.pipe.send(Some(frame)),
                (_, Some(edges)) => edges.send(peer, frame),
                (_, None) => {}
            }
        }
        Ok(self.cloud.apply(effects.to_cloud).await?)
    }
}
