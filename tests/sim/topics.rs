//! Brokers and their controller as the simulator drives them, on the same links as the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fogline_base::units::ByteRate;
use fogline_protocol::cloud::Cloud;
use fogline_protocol::fog::Fog;
use fogline_protocol::job_change::{JobChange, Submission};
use fogline_protocol::status::Command;
use fogline_scheduler::Policy;
use fogline_topics::broker::{Broker, Effect};
use fogline_topics::controller::{PlacementSnapshot, TopicController};
use fogline_topics::message::Member;
use fogline_topics::model::Models;
use fogline_topics::{Block, Client, Config, Form, StreamId};

use crate::network::Node;
use crate::nodes::LINK_TIMEOUT;
use crate::workload::Script;
use crate::world::World;

/// The last is not listed.
pub const TOPICS: [&str; 3] = ["one", "two", "other"];
const LISTED: &str = "[[topic]]\nname = 'one'\np90 = '1s'\n[[topic]]\nname = 'two'\np90 = '1s'";

/// A broker, with one subscriber to everything if it has clients.
pub struct BrokerHost {
    broker: Broker,
    /// Every message so far, by the number that its publisher gave it.
    pub received: BTreeSet<u64>,
    next_numbers: BTreeMap<StreamId, u64>,
}

impl BrokerHost {
    pub fn new(name: &str, has_clients: bool, seed: u64) -> Self {
        let member = Member {
            name: name.into(),
            advertise: None,
            cores: 1.0,
            hardware: "virtual".into(),
        };
        let mut broker = Broker::new(member, has_clients, seed);
        if has_clients {
            let (connection, form) = (0, Form::Numbered);
            broker.subscribe(Client { connection, form }, "".into());
        }
        BrokerHost {
            broker,
            received: BTreeSet::new(),
            next_numbers: BTreeMap::new(),
        }
    }

    pub fn turn(&mut self, now: Duration, fog: &mut Fog) {
        for event in fog.poll_broker_events() {
            self.broker.handle_uplink(now, event);
        }
        self.broker.handle_timeout(now);
        for effect in self.broker.poll_effects(now) {
            match effect {
                Effect::Uplink(effect) => fog.handle_broker(now, effect),
                Effect::Deliver(_, delivery) => {
                    let next = self.next_numbers.entry(delivery.stream).or_default();
                    assert!(delivery.first >= *next, "a topic went backwards");
                    *next = delivery.first + delivery.block.count();
                    for message in delivery.block.messages() {
                        let number = u64::from_le_bytes(message[..8].try_into().unwrap());
                        assert!(self.received.insert(number), "message {number} came twice");
                    }
                }
                Effect::Dial(_) => {}
                other => panic!("these topics are only relayed: {other:?}"),
            }
        }
    }
}

pub struct ControllerHost(pub TopicController);

impl ControllerHost {
    pub fn new(lists_topics: bool, saved: Option<&PlacementSnapshot>, seed: u64) -> Self {
        let config = Config::parse(LISTED).ok().filter(|_| lists_topics);
        let (config, models) = (config.unwrap_or_default(), Models::new(None));
        let mut controller = TopicController::new(config, models, LINK_TIMEOUT, seed);
        saved
            .into_iter()
            .for_each(|saved| controller.restore(saved.clone()));
        ControllerHost(controller)
    }

    pub fn turn(
        &mut self,
        now: Duration,
        cloud: &mut Cloud,
        saved: &mut Option<PlacementSnapshot>,
    ) {
        for (peer, event) in cloud.poll_topic_events() {
            self.0.handle_link(now, peer, event);
        }
        if now >= self.0.poll_timeout(now) {
            self.0.handle_timeout(now);
        }
        *saved = self.0.snapshot().or(saved.take());
        for (peer, frame) in self.0.poll_effects(now) {
            cloud.send_to_broker(peer, frame);
        }
    }
}

impl World {
    /// Lists two topics, and gives every fog a subscriber. No node may have started yet.
    pub fn add_topics(&mut self) {
        self.cloud.lists_topics = true;
        self.fogs.iter_mut().for_each(|fog| fog.has_clients = true);
    }

    /// Gives the message's number, unless the fog takes no publishers now.
    pub fn publish(&mut self, fog: usize, topic: &'static str, bytes: usize) -> Option<u64> {
        let (_, host) = self.fogs[fog].running.as_mut()?;
        host.broker.is_ready().then(|| {
            self.published += 1;
            let mut message = self.published.to_le_bytes().to_vec();
            message.resize(bytes.max(8), 0);
            (host.broker).publish(self.now, topic.into(), Block::from_iter([message]));
            self.published
        })
    }

    pub fn move_topic(&mut self, topic: &str, fog: usize) -> bool {
        let (now, fog) = (self.now, self.fogs[fog].name.clone());
        let running = self.cloud.running.as_mut();
        running.is_some_and(|running| running.topics.0.pin(now, topic, Some(fog)).is_ok())
    }

    pub fn has_everywhere(&self, numbers: &[u64]) -> bool {
        self.fogs.iter().all(|fog| {
            let has = |number| (fog.running.iter()).any(|(_, host)| host.received.contains(number));
            numbers.iter().all(has)
        })
    }

    /// Whether a message on each topic from each fog reaches every fog within a second.
    fn round_arrives(&mut self) -> bool {
        let pairs = (0..self.fogs.len()).flat_map(|fog| TOPICS.map(|topic| (fog, topic)));
        let numbers: Option<Vec<_>> = pairs
            .map(|(fog, topic)| self.publish(fog, topic, 8))
            .collect();
        let deadline = self.now + Duration::from_secs(1);
        let has_arrived = |world: &World| {
            numbers
                .as_ref()
                .is_some_and(|all| world.has_everywhere(all))
        };
        self.run_until("it is over", |world| {
            world.now >= deadline || has_arrived(world)
        });
        has_arrived(self)
    }

    /// Faults may have lost messages, but once they are over every topic must work again.
    pub fn assert_topics_recover(&mut self) {
        let has_recovered = (0..80).any(|_| self.round_arrives());
        let hosts = self.fogs.iter().flat_map(|fog| &fog.running);
        let latest = hosts.map(|(_, host)| {
            let ages = host.received.iter().rev().map(|own| self.published - own);
            (Vec::from_iter(ages.take(12)), host.broker.status().counters)
        });
        assert!(
            has_recovered,
            "seed {}: topics stay broken: {:?}\n{:?}\n{:?}",
            self.seed,
            Vec::from_iter(latest),
            self.status().outlook,
            self.cloud.running.as_ref().map(|own| own.topics.0.status()),
        );
    }
}

/// Two fogs with subscribers. The first has an edge that has yet to read anything.
fn with_topics(batches: usize) -> World {
    let mut world = World::new(1, 2, 1, batches);
    world.add_topics();
    world.edges[0].until = 0;
    world.cloud.config.link_timeout = Duration::from_secs(5);
    world.cloud.config.settings.policy = Policy::Cloud;
    world.cloud.config.settings.period = Duration::from_secs(1);
    world.heal();
    world.run_for(Duration::from_secs(1));
    world
}

#[test]
fn a_change_of_job_costs_topics_no_message() {
    let mut world = with_topics(60);
    world.edges[0].until = usize::MAX;
    let mut numbers = Vec::new();
    for turn in 0..200 {
        if turn % 50 == 10 {
            let sql = format!("INSERT INTO extra{turn} SELECT ts FROM trips");
            let submission = Submission {
                sql,
                ..Submission::default()
            };
            world.change_job(&JobChange::Submit(submission));
        }
        numbers.push(world.publish(turn % 2, TOPICS[turn % 3], 8).unwrap());
        world.step();
    }
    world.run_for(Duration::from_millis(500));
    assert!(world.has_everywhere(&numbers));
    assert_eq!(world.status().counters.link_resets, 0);
}

#[test]
fn on_a_full_link_neither_rows_nor_topics_wait_for_the_others_backlog() {
    const RATE: f64 = 50_000.0;
    let mut world = with_topics(0);
    world.network.rates.insert(Node::Fog(0), RATE);
    let backlog = |world: &World| world.status().fogs[0].backlog_bytes;
    let records = Script::random(&mut world.rng, &[0], 400, 0..100).0;
    let large = records
        .into_iter()
        .find(|record| record.rows == 900)
        .unwrap();
    world.edges[0].script.0.splice(..0, vec![large; 301]);
    world.edges[0].until = 300;
    world.run_until("rows fill the link", |world| {
        backlog(world) > 4 * RATE as u64
    });
    let (start, message) = (world.now, world.publish(0, "other", 8).unwrap());
    world.run_until("it arrives", |world| world.has_everywhere(&[message]));
    assert!(world.now - start < Duration::from_millis(500));

    world.run_until("the rows are through", |world| backlog(world) == 0);
    let flood = Vec::from_iter((0..50).map(|_| world.publish(0, "other", 20_000).unwrap()));
    world.run_for(Duration::from_secs(2));
    let start = world.now;
    world.edges[0].until = usize::MAX;
    world.run_until("the last rows are in", |world| world.edges[0].exited);
    assert!(world.now - start < Duration::from_secs(3));
    assert!(!world.has_everywhere(&flood));
    world.run_until("the flood is through", |world| world.has_everywhere(&flood));
}

#[test]
fn a_burst_on_a_topic_keeps_to_a_stated_budget_and_a_lasting_excess_lifts_it() {
    const BUDGET: f64 = 5_000.0;
    let mut world = with_topics(0);
    let (max, min) = (ByteRate(BUDGET), None);
    world.command(Command::Budget { max, min }).unwrap();
    let mut rate_with = |bytes_a_second: usize, burst: usize| {
        (0..burst).for_each(|_| _ = world.publish(0, "other", 1_000));
        let before = world.network.bytes[&Node::Fog(0)][0];
        for _ in 0..60 {
            (0..bytes_a_second / 1_000).for_each(|_| _ = world.publish(0, "other", 1_000));
            world.run_for(Duration::from_secs(1));
        }
        (world.network.bytes[&Node::Fog(0)][0] - before) as f64 / 60.0
    };
    assert!((0.6 * BUDGET..1.1 * BUDGET).contains(&rate_with(0, 400)));
    assert!(rate_with(10_000, 0) > 2.0 * BUDGET);
}
