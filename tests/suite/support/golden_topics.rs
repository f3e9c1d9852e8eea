//! A controller and a broker that hear whatever they are given, for the format tests and the fuzz
//! target.

use std::time::Duration;

use fogline_base::encoding::decode;
use fogline_topics::broker::{Broker, Effect, Path, Processed};
use fogline_topics::channel::Channel;
use fogline_topics::controller::{PlacementSnapshot, TopicController};
use fogline_topics::message::{
    Assignment, Down, Entry, LinkEvent, Member, PeerMessage, Table, TopicFrame, Up, UplinkEvent,
};
use fogline_topics::model::Models;
use fogline_topics::{Config, Processing};

const TOPICS: &str = "[[topic]]\nname = 'trips'\np90 = '1s'\nwork = '1ms'";
const SECOND: Duration = Duration::from_secs(1);

/// Stream 7 is on its way from broker 2 to broker 1.
pub fn table() -> Table {
    let member = |name: &str, advertise: Option<&str>| Member {
        name: name.into(),
        advertise: advertise.map(Into::into),
        cores: 1.5,
        hardware: "A76".into(),
    };
    Table {
        members: [(1, member("a", None)), (2, member("b", Some("tcp://b:1")))].into(),
        topics: vec![Entry {
            name: "trips".into(),
            processing: Processing::Work(Duration::from_millis(1)),
            target: SECOND,
            assignment: Assignment {
                stream: 7,
                epoch: 3,
                home: 1,
            },
        }],
    }
}

/// Takes the bytes as each kind of list that they decode to, and says how many kinds that was.
pub fn hear(bytes: &[u8]) -> usize {
    let heard = [
        decode(bytes).map(|said: Vec<Up>| drop(run_controller(&said))),
        decode(bytes).map(|said: Vec<Down>| drop(run_broker(&said, &[]))),
        decode(bytes).map(|said: Vec<PeerMessage>| drop(run_broker(&[], &said))),
        decode(bytes).map(|frames: Vec<Vec<u8>>| hear_frames(&frames)),
        decode(bytes).map(|memory: PlacementSnapshot| drop(recall(memory))),
    ];
    heard.iter().filter(|heard| heard.is_ok()).count()
}

fn new_controller() -> TopicController {
    let config = Config::parse(TOPICS).unwrap();
    let mut controller = TopicController::new(config, Models::new(None), 5 * SECOND, 1);
    controller.handle_link(SECOND, 1, LinkEvent::Joined("a".into()));
    controller
}

fn new_broker() -> Broker {
    let mut broker = Broker::new(table().members[&1].clone(), true, 1);
    broker.handle_uplink(Duration::ZERO, UplinkEvent::Opened(1));
    broker.follow(Duration::ZERO, 1, table());
    broker
}

pub fn recall(memory: PlacementSnapshot) -> Option<TopicController> {
    let (config, models) = memory.listing().ok()?;
    let mut controller = TopicController::new(config, models, 5 * SECOND, 1);
    controller.restore(memory);
    controller.handle_timeout(SECOND);
    controller.status();
    Some(controller)
}

/// The messages come a second apart.
pub fn run_controller(said: &[Up]) -> TopicController {
    let (mut controller, mut now) = (new_controller(), SECOND);
    for message in said {
        controller.handle_link(now, 1, LinkEvent::Frame(TopicFrame::control(message)));
        now += SECOND;
        controller.handle_timeout(now);
        controller.poll_effects(now);
        controller.status();
    }
    controller
}

/// As broker 1, which hears from the cloud and then from broker 2.
pub fn run_broker(down: &[Down], across: &[PeerMessage]) -> Broker {
    let (mut broker, mut channel) = (new_broker(), Channel::default());
    across.iter().for_each(|message| channel.send(message));
    let relayed = std::iter::from_fn(|| channel.next_frame(SECOND, 2, 1).map(TopicFrame::Relayed));
    for frame in down.iter().map(TopicFrame::control).chain(relayed) {
        broker.handle_uplink(SECOND, UplinkEvent::Frame(frame));
    }
    settle(&mut broker);
    broker
}

fn hear_frames(frames: &[Vec<u8>]) {
    let (mut controller, mut broker) = (new_controller(), new_broker());
    for frame in frames {
        let relayed = TopicFrame::Relayed(frame.clone().into());
        controller.handle_link(SECOND, 1, LinkEvent::Frame(relayed));
        broker.handle_frame(SECOND, Path::Accepted(1), None, frame);
    }
    controller.poll_effects(SECOND);
    settle(&mut broker);
}

/// Acts as its processors until it has no more work, before and after it gives up waiting.
fn settle(broker: &mut Broker) {
    for now in [2 * SECOND, 20 * SECOND] {
        broker.handle_timeout(now);
        let mut rounds = 0..100_000;
        while let effects @ [_, ..] = &broker.poll_effects(now)[..] {
            assert!(rounds.next().is_some(), "the broker never runs out of work");
            for effect in effects {
                match effect {
                    Effect::Process(stream, block) => {
                        let output = vec![block.clone()];
                        broker.handle_processed(
                            now,
                            *stream,
                            Processed {
                                output,
                                ..Processed::default()
                            },
                        );
                    }
                    Effect::Stop(stream) => broker.handle_stopped(now, *stream, Default::default()),
                    _ => {}
                }
            }
        }
    }
}
