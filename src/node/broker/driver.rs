//! Joins the broker's logic to its sockets and processors.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use tracing::info;

use super::links::{LinkEvent, Links};
use super::workers::{LEAST_CORES, Outcome, Workers};
use super::{ALONE, Authority, Endpoints, Options, Requests};
use crate::node::budget::Budget;
use crate::node::host::thread_cpu;
use fogline_topics::broker::{Broker, Effect, Limits};
use fogline_topics::message::{Member, Table, UplinkEffect, UplinkEvent};
use fogline_topics::status::{BrokerStatus, ClientCounters};
use fogline_transport::topic::{
    PublishPort, PublishedMessages, QueueLimits, SubscribePort, Subscription,
};
use fogline_transport::{Listener, Purpose, Role};

/// How long a stopping broker waits for its topics to move and its subscribers to read.
const STOP_WAIT: Duration = Duration::from_secs(3);

pub struct Driver {
    broker: Broker,
    start: Instant,
    links: Links,
    to_fog: mpsc::UnboundedSender<UplinkEffect>,
    publishers: Option<PublishPort>,
    subscribers: Option<SubscribePort>,
    /// What has been read and is not yet published, after the time that it came. Its publishers wait meanwhile.
    held: Vec<(Duration, PublishedMessages)>,
    budget: Arc<Budget>,
    /// This thread's CPU time, as far as the budget has it.
    counted: Duration,
    malformed: u64,
    forbidden: u64,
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
            publishers =
                Some(PublishPort::bind(endpoint, security, 2 * options.shares.queues).await?);
        }
        if let Some(endpoint) = &options.subscribe_listen {
            let (each, share) = (options.subscriber_queue_bytes, options.shares.subscribers);
            let total = match options.budget.memory {
                Some(_) => share,
                // A message counts twice in the total, since its frames are a copy.
                None => share.max(each.saturating_mul(2)),
            };
            let limits = QueueLimits { each, total };
            subscribers = Some(SubscribePort::bind(endpoint, security, limits).await?);
        }
        let endpoints = Endpoints {
            publish: publishers.as_ref().map(|port| port.endpoint().to_owned()),
            subscribe: subscribers.as_ref().map(|port| port.endpoint().to_owned()),
        };
        let (listener, advertise) = listen_for_brokers(&options).await?.unzip();

        let cpu_budget = options.budget.cores.map(|cores| cores.max(LEAST_CORES));
        let machine = std::thread::available_parallelism().map_or(1.0, |cores| cores.get() as f64);
        let member = Member {
            name: options.name,
            advertise,
            hardware: super::hardware(),
            cores: cpu_budget.unwrap_or(machine).min(machine),
        };
        let has_clients = publishers.is_some() || subscribers.is_some();
        let mut broker = Broker::new(member.clone(), has_clients, getrandom::u64()?);
        broker.limits = Limits {
            queues: options.shares.queues,
            transit: options.shares.transit,
        };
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
            forbidden: 0,
            workers: Workers::new(options.budget.clone(), options.shares.state, report)?,
            budget: options.budget,
            counted: thread_cpu(),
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
            // Publishers and paused topics would each take all the room that a full path gains.
            if !self.broker.has_waiting() || fastrand::bool() {
                self.publish_held();
            }
            self.apply_effects().await;
            if self.publish_held() {
                self.apply_effects().await;
            }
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
                () = &mut timeout => self.on_timeout(),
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
            && self.held.is_empty()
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

    fn on_timeout(&mut self) {
        let before = std::mem::replace(&mut self.counted, thread_cpu());
        (self.budget).add_topic_cpu(self.counted.saturating_sub(before));
        let subscribers = self.subscribers.as_ref().map(SubscribePort::memory_bytes);
        let bytes = self.broker.memory_bytes() + subscribers.unwrap_or(0);
        self.budget.queue_bytes.store(bytes, Ordering::Relaxed);
        self.broker.job_cores = self.budget.job_cores() as f32;
        self.broker.handle_timeout(self.start.elapsed());
    }

    fn on_post(&mut self, post: PublishedMessages) {
        self.malformed += post.malformed;
        self.forbidden += post.forbidden;
        self.held.push((self.start.elapsed(), post));
    }

    /// Returns whether there was room for any.
    fn publish_held(&mut self) -> bool {
        let (now, broker, mut has_published) = (self.start.elapsed(), &mut self.broker, false);
        self.held.retain_mut(|(came, post)| {
            while let Some((topic, block)) =
                (post.blocks).pop_front_if(|(topic, _)| !broker.is_congested(topic))
            {
                broker.publish_since(now, *came, topic, block);
                has_published = true;
            }
            !post.blocks.is_empty()
        });
        has_published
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
                } => self.workers.start(stream, processing, state),
                Effect::Process(stream, block) => self.workers.process(stream, block),
                Effect::Stop(stream) => self.workers.stop(stream),
            }
        }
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
                forbidden: clients.forbidden + self.forbidden,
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
        &options.security.only_for(Purpose::Joining(Role::Fog)),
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
