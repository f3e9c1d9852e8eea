//! Brokers and their controller as the simulator drives them, on the same links as the rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fogline_protocol::cloud::Cloud;
use fogline_protocol::fog::Fog;
use fogline_topics::broker::{Broker, Effect};
use fogline_topics::controller::{PlacementSnapshot, TopicController};
use fogline_topics::message::Member;
use fogline_topics::model::Models;
use fogline_topics::{Block, Client, Config, Form, StreamId};

use crate::nodes::LINK_TIMEOUT;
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
        assert!(has_recovered, "seed {}: topics stay broken", self.seed);
    }
}
