//! Drives a fog's state machine on real sockets.

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tracing::info;

use super::host::{self, Host};
use super::process::{self, BURST, Clock, StopSignals};
use super::upstream::Upstream;
use super::{broker, cores};
use crate::observe;
use fogline_base::timer::TICK;
use fogline_protocol::fog::{Fog, FogConfig, FogEffects};
use fogline_protocol::frame::Reason;
use fogline_protocol::half::Stopwatch;
use fogline_protocol::status::FogStatus;
use fogline_transport::{DialEvent, Event, Listener, Security};

pub struct Options {
    pub name: String,
    /// At least one. Only the leader among them listens.
    pub clouds: Vec<String>,
    pub listen: String,
    pub host: Host,
    pub link_timeout: Duration,
    pub security: Security,
    pub http: observe::Options,
}

pub fn run(options: Options, broker: broker::Options) -> anyhow::Result<()> {
    let broker = broker::Handle::start(broker)?;
    let broker::Endpoints { publish, subscribe } = &broker.endpoints;
    publish
        .iter()
        .for_each(|endpoint| info!("publishers connect to {endpoint}"));
    subscribe
        .iter()
        .for_each(|endpoint| info!("subscribers connect to {endpoint}"));
    let outcome = process::block_on(serve(options, &broker));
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

struct Driver {
    fog: Fog,
    clock: Clock,
    cloud: Upstream,
    edges: Listener,
    /// The status that the cloud has asked for, until the broker has added its part.
    scraped: Option<oneshot::Receiver<FogStatus>>,
}

async fn serve(
    Options {
        name,
        clouds,
        listen,
        mut host,
        link_timeout,
        security,
        http,
    }: Options,
    broker: &broker::Handle,
) -> anyhow::Result<()> {
    let mut stop = StopSignals::listen()?;
    let mut cloud = Upstream::new(clouds.clone(), security.clone())?;
    cloud.is_impatient = clouds.len() > 1;
    let edges = Listener::bind(&listen, &security).await?;
    info!("listening on {}", edges.endpoint());
    let (asker, mut requests) = mpsc::channel(16);
    observe::serve_node(http, asker).await?;
    let fog = Fog::new(FogConfig {
        name,
        clouds: clouds.len(),
        link_timeout,
        process: process::random()?,
        stopwatch: Stopwatch {
            cpu_time: host::thread_cpu,
            speed: host::speed(),
        },
        cores: cores::all(),
        framing: security.framing(),
    });
    let mut driver = Driver {
        fog,
        clock: Clock::start(),
        cloud,
        edges,
        scraped: None,
    };
    loop {
        driver.receive_waiting();
        let now = driver.clock.now();
        driver.fog.handle_timeout(now, || host.capacity());
        if driver.fog.next_report().is_some() {
            broker.follow(driver.cloud.endpoint());
        }
        driver.answer_scrape(broker);
        let spent = broker.allowance.renew(driver.fog.broker_limit());
        driver.fog.pay_for_broker(spent);
        let effects = driver.fog.poll_effects(now);
        driver.apply(effects).await?;
        let timeout = driver.clock.sleep_until(driver.deadline());
        tokio::select! {
            () = stop.recv() => break,
            event = driver.cloud.recv() => driver.on_cloud(event),
            event = driver.edges.recv() => driver.on_edge(event),
            Some(reply) = requests.recv() => answer(reply, driver.status(), broker),
            () = timeout => {}
        }
    }
    let effects = driver.fog.leave(driver.clock.now());
    driver.apply(effects).await?;
    tokio::join!(driver.cloud.close(), driver.edges.close());
    Ok(())
}

impl Driver {
    fn deadline(&self) -> Duration {
        let now = self.clock.now();
        let deadline = self.fog.poll_timeout(now);
        match self.scraped {
            Some(_) => deadline.min(now + TICK),
            None => deadline,
        }
    }

    fn status(&self) -> FogStatus {
        let mut status = self.fog.status();
        status.counters.sent_bytes = self.cloud.sent_bytes;
        status
    }

    fn answer_scrape(&mut self, broker: &broker::Handle) {
        if self.fog.poll_scrape() {
            let (reply, scraped) = oneshot::channel();
            answer(reply, self.status(), broker);
            self.scraped = Some(scraped);
        }
        if let Some(Ok(status)) = self.scraped.as_mut().map(oneshot::Receiver::try_recv) {
            self.scraped = None;
            self.fog.send_status(observe::pack(&status));
        }
    }

    fn receive_waiting(&mut self) {
        for _ in 0..BURST {
            if let Some(event) = self.cloud.try_recv() {
                self.on_cloud(event);
            } else if let Some(event) = self.edges.try_recv() {
                self.on_edge(event);
            } else {
                break;
            }
        }
    }

    fn on_cloud(&mut self, event: DialEvent) {
        match event {
            DialEvent::Message(frame) => self.fog.handle_cloud_frame(self.clock.now(), &frame),
            DialEvent::Gone => self
                .fog
                .handle_cloud_close(self.clock.now(), Reason::Disconnected),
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
        effects
            .to_edges
            .into_iter()
            .for_each(|(peer, frame)| self.edges.send(peer, frame));
        Ok(self.cloud.apply(effects.to_cloud).await?)
    }
}
