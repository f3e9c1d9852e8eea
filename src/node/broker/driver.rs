//! Joins the broker's logic to its sockets and processors.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tracing::{error, info};

use super::links::{LinkEvent, Links};
use super::workers::{Outcome, Workers};
use super::{ALONE, Authority, Endpoints, Options, Requests};
use fogline_topics::broker::{Broker, Effect};
use fogline_topics::message::{Member, Table, UplinkEffect, UplinkEvent};
use fogline_topics::status::{BrokerStatus, ClientCounters};
use fogline_transport::Listener;
use fogline_transport::topic::{PublishPort, PublishedMessages, SubscribePort, Subscription};

/// How long a stopping broker waits for its topics to move and its subscribers to read.
const STOP_WAIT: Duration = Duration::from_secs(3);
/// Even a fog that is given no CPU must finish a message in the end.
const LEAST_CORES: f64 = 0.01;

pub struct Driver {
    broker: Broker,
    start: Instant,
    links: Links,
    to_fog: mpsc::UnboundedSender<UplinkEffect>,
    publishers: Option<PublishPort>,
    subscribers: Option<SubscribePort>,
    /// Published, and kept so that their publishers wait for a queue to shorten.
    held: Vec<PublishedMessages>,
    malformed: u64,
    workers: Workers,
    outcomes: mpsc::UnboundedReceiver<Outcome>,
}

/// Waits for ever on a socket that is off.
async fn if_on<T>(wait: Option<impl Future<Output = T>>) -> T {
    match wait {
        Some(wait) => wait.await,
        None => std::future::pending().await,
    }
}

impl Driver {
    pub async fn open(
        options: Options,
        to_fog: mpsc::UnboundedSender<UplinkEffect>,
    ) -> anyhow::Result<(Self, Endpoints)> {
        let security = &options.security;
        let (mut publishers, mut subscribers) = (None, None);
        if let Some(endpoint) = &options.publish_listen {
            publishers = Some(PublishPort::bind(endpoint, security).await?);
        }
        if let Some(endpoint) = &options.subscribe_listen {
            subscribers = Some(
                SubscribePort::bind(endpoint, security, options.subscriber_queue_bytes).await?,
            );
        }
        let endpoints = Endpoints {
            publish: publishers.as_ref().map(|port| port.endpoint().to_owned()),
            subscribe: subscribers.as_ref().map(|port| port.endpoint().to_owned()),
        };
        let (listener, advertise) = listen_for_brokers(&options).await?.unzip();

        let cpu_budget = options.cpu_budget.map(|cores| cores.max(LEAST_CORES));
        let machine = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
        let member = Member {
            name: options.name,
            advertise,
            hardware: super::hardware(),
            cores: cpu_budget.unwrap_or(machine).min(machine),
        };
        let has_clients = publishers.is_some() || subscribers.is_some();
        let mut broker = Broker::new(member.clone(), has_clients, getrandom::u64()?);
        if let Authority::Fixed(topics) = options.authority {
            let members = [(ALONE, member)].into();
            broker.follow(Duration::ZERO, ALONE, Table { members, topics });
        }
        let (report, outcomes) = mpsc::unbounded_channel();
        let driver = Driver {
            broker,
            start: Instant::now(),
            links: Links::new(listener, security.clone()),
            to_fog,
            publishers,
            subscribers,
            held: Vec::new(),
            malformed: 0,
            workers: Workers::new(cpu_budget, report),
            outcomes,
        };
        Ok((driver, endpoints))
    }

    pub async fn run(
        mut self,
        mut requests: Requests,
        mut from_fog: mpsc::UnboundedReceiver<UplinkEvent>,
    ) {
        let mut timeout = std::pin::pin!(tokio::time::sleep(Duration::ZERO));
        let mut deadline = None;
        loop {
            self.apply_effects().await;
            if deadline.is_some_and(|deadline| self.is_done() || Instant::now() > deadline) {
                return;
            }
            let is_ready = self.broker.is_ready();
            let due = (self.start + self.broker.poll_timeout(self.start.elapsed())).into();
            if timeout.deadline() != due {
                timeout.as_mut().reset(due);
            }
            tokio::select! {
                event = self.links.recv() => self.on_link(event),
                Some(post) = if_on(self.publishers.as_mut().map(PublishPort::recv)), if is_ready => self.on_post(post),
                Some(changes) = if_on(self.subscribers.as_mut().map(SubscribePort::recv)) => self.on_subscriptions(changes),
                Some(outcome) = self.outcomes.recv() => self.on_outcome(outcome),
                () = &mut timeout => self.broker.handle_timeout(self.start.elapsed()),
                Some(event) = from_fog.recv() => self.broker.handle_uplink(self.start.elapsed(), event),
                request = requests.recv(), if deadline.is_none() => match request {
                    Some(reply) => drop(reply.send(self.status())),
                    None => {
                        deadline = Some(Instant::now() + STOP_WAIT);
                        self.publishers = None;
                        self.broker.leave();
                    }
                },
            }
        }
    }

    fn is_done(&self) -> bool {
        self.broker.may_stop()
            && self
                .subscribers
                .as_ref()
                .is_none_or(SubscribePort::is_drained)
    }

    fn on_link(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Frame(path, name, frame) => {
                self.broker
                    .handle_frame(self.start.elapsed(), path, name.as_deref(), &frame)
            }
            LinkEvent::Gone(path) => self.broker.handle_close(path),
        }
    }

    fn on_post(&mut self, mut post: PublishedMessages) {
        let now = self.start.elapsed();
        self.malformed += post.malformed;
        for (topic, block) in &mut post.blocks {
            self.broker
                .publish(now, topic.clone(), std::mem::take(block));
        }
        self.held.push(post);
    }

    fn on_subscriptions(&mut self, changes: Vec<Subscription>) {
        for change in changes {
            match change {
                Subscription::Begun(client, prefix) => self.broker.subscribe(client, prefix),
                Subscription::Ended(client, prefix) => self.broker.cancel(client, prefix),
            }
        }
    }

    fn on_outcome(&mut self, outcome: Outcome) {
        let now = self.start.elapsed();
        match outcome {
            Outcome::Processed(stream, processed) => {
                self.broker.handle_processed(now, stream, processed)
            }
            Outcome::Stopped(stream, state) => self.broker.handle_stopped(now, stream, state),
        }
    }

    async fn apply_effects(&mut self) {
        for effect in self.broker.poll_effects(self.start.elapsed()) {
            match effect {
                Effect::Send(path, frame) => self.links.send(path, frame),
                Effect::Uplink(effect) => drop(self.to_fog.send(effect)),
                Effect::Dial(endpoints) => self.links.dial(endpoints).await,
                Effect::Deliver(clients, delivery) => {
                    if let Some(port) = &mut self.subscribers {
                        port.deliver(&clients, &delivery);
                    }
                }
                Effect::Start {
                    stream,
                    processing,
                    state,
                } => {
                    if let Err(error) = self.workers.start(stream, processing, state) {
                        error!("cannot start a thread for a topic: {error}");
                    }
                }
                Effect::Process(stream, block) => self.workers.process(stream, block),
                Effect::Stop(stream) => self.workers.stop(stream),
            }
        }
        self.held.retain(|post| {
            post.blocks
                .iter()
                .any(|(topic, _)| self.broker.is_congested(topic))
        });
    }

    fn status(&self) -> BrokerStatus {
        let clients = self
            .subscribers
            .as_ref()
            .map(SubscribePort::counters)
            .unwrap_or_default();
        BrokerStatus {
            clients: ClientCounters {
                malformed: self.malformed,
                ..clients
            },
            ..self.broker.status()
        }
    }
}

/// The listener, and the endpoint to advertise for it.
async fn listen_for_brokers(options: &Options) -> anyhow::Result<Option<(Listener, String)>> {
    let Some(advertise) = &options.advertise else {
        return Ok(None);
    };
    let listener = Listener::bind(
        options.broker_listen.as_ref().unwrap_or(advertise),
        &options.security,
        fogline_transport::MAX_PEERS,
    )
    .await?;
    let bound = listener.endpoint();
    let advertise = match (advertise.strip_suffix(":0"), bound.rsplit_once(':')) {
        (Some(host), Some((_, port))) => format!("{host}:{port}"),
        _ => advertise.clone(),
    };
    options.security.check_dial(&advertise)?;
    info!("other brokers connect to {advertise}");
    Ok(Some((listener, advertise)))
}
