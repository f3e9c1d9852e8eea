//! Runs the cloud's side of topics on a thread of its own, so that it never delays a heartbeat.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::sync::oneshot;

use super::placement_store::{Listing, PlacementStore};
use crate::node::process::{BURST, Clock};
use crate::observe::TopicHistory;
use fogline_connectors::PublishToBrokers;
use fogline_protocol::link::PeerId;
use fogline_protocol::status::{CloudStatus, CommandError};
use fogline_store::FileDisk;
use fogline_topics::Block;
use fogline_topics::controller::{Publication, TopicController};
use fogline_topics::message::{LinkEvent, TopicFrame};

/// Far more than the brokers' windows let them have on its way.
const INBOX: usize = 16_384;

pub enum Input {
    Link(PeerId, LinkEvent),
    Results {
        topic: Bytes,
        blocks: Vec<Block>,
        /// Whether a broker has them.
        reply: oneshot::Sender<bool>,
    },
    /// The rest of the status, to be completed and sent.
    Status(Box<CloudStatus>, oneshot::Sender<CloudStatus>),
    History(TopicHistory),
    Pin {
        topic: String,
        fog: Option<String>,
        reply: oneshot::Sender<Result<(), CommandError>>,
    },
}

/// Frames for the fogs' links.
pub type Output = Vec<(PeerId, TopicFrame)>;

pub struct Topics {
    inputs: mpsc::SyncSender<Input>,
    pub outputs: UnboundedReceiver<Output>,
}

impl Topics {
    pub fn start(
        disk: FileDisk,
        listing: Option<Listing>,
        link_timeout: Duration,
    ) -> anyhow::Result<Self> {
        let (controller, placement_store) = PlacementStore::open(disk, listing, link_timeout)?;
        let ((inputs, inbox), (outbox, outputs)) = (mpsc::sync_channel(INBOX), unbounded_channel());
        std::thread::Builder::new()
            .name("topics".into())
            .spawn(move || run(controller, placement_store, &inbox, &outbox))?;
        Ok(Topics { inputs, outputs })
    }

    /// For sinks, on their own threads.
    pub fn publisher(&self) -> PublishToBrokers {
        let inputs = self.inputs.clone();
        std::sync::Arc::new(move |topic, blocks| {
            let ((reply, answer), topic) = (oneshot::channel(), topic.to_owned().into());
            inputs
                .send(Input::Results {
                    topic,
                    blocks,
                    reply,
                })
                .ok();
            answer
        })
    }

    /// A relayed packet that finds the thread behind is dropped, and its channel sends it again.
    pub fn tell(&self, input: Input) {
        match input {
            Input::Link(_, LinkEvent::Frame(TopicFrame::Relayed(_))) => {
                drop(self.inputs.try_send(input))
            }
            _ => drop(self.inputs.send(input)),
        }
    }
}

fn run(
    mut controller: TopicController,
    mut placement_store: PlacementStore,
    inbox: &mpsc::Receiver<Input>,
    outbox: &UnboundedSender<Output>,
) {
    let clock = Clock::start();
    let mut on_their_way: Vec<(Publication, oneshot::Sender<bool>)> = Vec::new();
    loop {
        let deadline = controller.poll_timeout(clock.now());
        let first = match inbox.recv_timeout(deadline.saturating_sub(clock.now())) {
            Err(RecvTimeoutError::Disconnected) => return,
            input => input.ok(),
        };
        for input in first.into_iter().chain(inbox.try_iter().take(BURST)) {
            match input {
                Input::Link(peer, event) => controller.handle_link(clock.now(), peer, event),
                Input::Results {
                    topic,
                    blocks,
                    reply,
                } => {
                    let publication = controller.publish(&topic, blocks);
                    on_their_way.extend(publication.map(|publication| (publication, reply)));
                }
                Input::Status(status, reply) => drop(reply.send(CloudStatus {
                    topics: controller.status(),
                    ..*status
                })),
                Input::History(TopicHistory { topic, span, reply }) => {
                    drop(reply.send(controller.latency_history(clock.now(), &topic, span)))
                }
                Input::Pin { topic, fog, reply } => {
                    let outcome = controller.pin(clock.now(), &topic, fog);
                    placement_store.keep(&controller);
                    drop(reply.send(outcome.map_err(CommandError::Unknown)));
                }
            }
        }
        let is_settled =
            |(publication, _): &mut (_, _)| controller.has_arrived(publication) != Some(false);
        for (publication, reply) in on_their_way.extract_if(.., is_settled) {
            reply
                .send(controller.has_arrived(&publication).is_some())
                .ok();
        }
        let now = clock.now();
        if now >= deadline {
            controller.handle_timeout(now);
            placement_store.retry();
        }
        placement_store.keep(&controller);
        let frames = controller.poll_effects(now);
        if !frames.is_empty() {
            outbox.send(frames).ok();
        }
    }
}
