//! The port that SUB sockets connect to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Message, SocketType};
use tokio::sync::{mpsc, oneshot};

use super::format::{self, MARK};
use crate::limits::MAX_SUBSCRIPTIONS;
use crate::port::{AcceptedClient, Port};
use crate::send_queue::{Charge, Memory, Messages, SendQueue, SharedFrames};
use crate::zmtp::{self, CANCEL, SUBSCRIBE};
use crate::{Grant, Purpose, Security, TransportError, limits};
use fogline_topics::status::ClientCounters;
use fogline_topics::{Block, Client, Delivery, Form, MAX_NAME_BYTES};

/// What a place in one queue takes, with the room that the queue has to grow.
const ENTRY_BYTES: usize = 16;
/// When memory is short, a connection that has taken nothing for this long is closed.
const STALL: Duration = Duration::from_millis(250);

/// In bytes.
#[derive(Clone, Copy)]
pub struct QueueLimits {
    /// A subscriber with this much waiting misses new messages until it has read some.
    pub each: usize,
    /// Past this, those that have not read for longest lose what waits for them.
    pub total: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Subscription {
    Begun(Client, Bytes),
    Ended(Client, Bytes),
}

/// A delivery in one form.
struct Formed {
    delivery: Delivery,
    form: Form,
    _charge: Charge,
}

fn weight(Delivery { topic, block, .. }: &Delivery, form: Form) -> usize {
    match form {
        Form::Plain => block.weight() + topic.len() * block.count() as usize,
        Form::Numbered => block.weight(),
    }
}

impl Messages for Formed {
    fn weight(&self) -> usize {
        weight(&self.delivery, self.form)
    }

    fn each<E>(&self, mut send: impl FnMut(&[&[u8]]) -> Result<(), E>) -> Result<(), E> {
        let Delivery { topic, block, .. } = &self.delivery;
        match self.form {
            Form::Plain => block
                .messages()
                .try_for_each(|payload| send(&[topic, payload])),
            Form::Numbered => send(&[
                &format::marked(topic),
                &format::header(&self.delivery),
                block.bytes(),
            ]),
        }
    }
}

struct Queue {
    shared_frames: SendQueue<Formed>,
    prefixes: BTreeSet<(Form, Bytes)>,
    grant: Arc<Grant>,
    /// Dropping it closes the connection.
    open: Option<oneshot::Sender<()>>,
}

impl Queue {
    fn end<'a>(
        &self,
        connection: u64,
        subscriptions: impl IntoIterator<Item = &'a (Form, Bytes)>,
    ) -> Vec<Subscription> {
        let ended = subscriptions.into_iter().flat_map(|&(form, ref prefix)| {
            let allowed = self.grant.narrow(prefix).into_iter();
            allowed.map(move |own| Subscription::Ended(Client { connection, form }, own))
        });
        ended.collect()
    }

    /// Whether any of its subscriptions is narrowed to that prefix.
    fn wants(&self, form: Form, prefix: &Bytes) -> bool {
        let mut starts = (0..=prefix.len()).map(|length| (form, prefix.slice(..length)));
        starts.any(|own| self.prefixes.contains(&own) && self.grant.narrow(&own.1).contains(prefix))
    }
}

enum Notice {
    Joined(u64, Queue),
    Said(u64, Message),
}

pub struct SubscribePort {
    port: Port,
    notices: mpsc::Receiver<Notice>,
    departures: mpsc::UnboundedReceiver<u64>,
    queues: BTreeMap<u64, Queue>,
    limits: QueueLimits,
    memory: Memory,
    counters: ClientCounters,
}

impl SubscribePort {
    pub async fn bind(
        endpoint: &str,
        security: &Security,
        limits: QueueLimits,
    ) -> Result<Self, TransportError> {
        let (notify, notices) = mpsc::channel(256);
        let (depart, departures) = mpsc::unbounded_channel();
        let memory = Memory::default();
        let shared = memory.clone();
        let serve = move |client: AcceptedClient| {
            let departure = Departure(client.id, depart.clone());
            serve(departure, client, notify.clone(), shared.clone())
        };
        let security = &security.only_for(Purpose::Topics);
        let port = Port::bind(endpoint, limits::topic(SocketType::XPub), security, serve).await?;
        Ok(SubscribePort {
            port,
            notices,
            departures,
            queues: BTreeMap::new(),
            limits,
            memory,
            counters: ClientCounters::default(),
        })
    }

    pub fn endpoint(&self) -> &str {
        &self.port.endpoint
    }

    pub fn counters(&self) -> ClientCounters {
        ClientCounters {
            subscribers: self.queues.len(),
            ..self.counters
        }
    }

    /// What the queues hold together.
    pub fn memory_bytes(&self) -> usize {
        self.memory.used()
    }

    pub fn is_drained(&self) -> bool {
        self.queues
            .values()
            .all(|queue| queue.shared_frames.bytes() == 0)
    }

    /// The next changes, which may be none. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Option<Vec<Subscription>> {
        tokio::select! {
            // A connection's notices were all queued before its departure.
            biased;
            notice = self.notices.recv() => Some(match notice? {
                Notice::Joined(connection, queue) => {
                    self.queues.insert(connection, queue);
                    Vec::new()
                }
                Notice::Said(connection, message) => self.interpret(connection, &message).unwrap_or_default(),
            }),
            connection = self.departures.recv() => {
                let connection = connection?;
                let queue = self.queues.remove(&connection);
                Some(queue.map(|queue| queue.end(connection, &queue.prefixes)).unwrap_or_default())
            }
        }
    }

    fn interpret(&mut self, connection: u64, message: &Message) -> Option<Vec<Subscription>> {
        let (&kind, prefix) = message.part_slice(0)?.split_first()?;
        let (form, prefix) = prefix
            .strip_prefix(MARK)
            .map_or((Form::Plain, prefix), |rest| (Form::Numbered, rest));
        let (client, prefix) = (Client { connection, form }, Bytes::copy_from_slice(prefix));
        let queue = self.queues.get_mut(&connection)?;
        match kind {
            SUBSCRIBE
                if prefix.len() <= MAX_NAME_BYTES && queue.prefixes.len() < MAX_SUBSCRIPTIONS =>
            {
                let allowed = queue.grant.narrow(&prefix);
                if allowed.is_empty() {
                    self.counters.forbidden += 1;
                    return None;
                }
                queue.prefixes.insert((form, prefix.clone()));
                if form == Form::Numbered {
                    self.deliver(
                        &[client],
                        &Delivery {
                            topic: prefix.clone(),
                            stream: 0,
                            first: 0,
                            block: Block::default(),
                        },
                    );
                }
                let begun = |prefix| Subscription::Begun(client, prefix);
                Some(allowed.into_iter().map(begun).collect())
            }
            CANCEL => {
                let cancelled = queue.prefixes.take(&(form, prefix))?;
                let mut ended = queue.end(connection, [&cancelled]);
                ended.retain(
                    |ended| !matches!(ended, Subscription::Ended(_, own) if queue.wants(form, own)),
                );
                Some(ended)
            }
            _ => None,
        }
    }

    /// Never waits.
    pub fn deliver(&mut self, clients: &[Client], delivery: &Delivery) {
        let (mut shared_frames, has_room) = ([None, None], self.make_room());
        for client in clients {
            let Some(queue) = self.queues.get(&client.connection) else {
                continue;
            };
            if !has_room || queue.open.is_none() || queue.shared_frames.bytes() >= self.limits.each
            {
                self.counters.dropped_slow += delivery.block.count();
                continue;
            }
            let frames = shared_frames[client.form as usize].get_or_insert_with(|| {
                // The block, and its frames.
                let bytes = 2 * weight(delivery, client.form) + ENTRY_BYTES * clients.len();
                SharedFrames::new(Formed {
                    delivery: delivery.clone(),
                    form: client.form,
                    _charge: self.memory.charge(bytes),
                })
            });
            if queue.shared_frames.push(frames) {
                self.counters.deliveries += delivery.block.count();
            }
        }
    }

    /// Returns whether the queues are within their total, or are about to be.
    fn make_room(&mut self) -> bool {
        while self.memory.used() > self.limits.total {
            let can_take_back = self.slowest().is_some_and(is_stalled);
            if !can_take_back && self.close_stalled() {
                return true;
            }
            let Some(slowest) = self.slowest() else {
                return false;
            };
            let mut dropped = 0;
            slowest.halve(|formed| dropped += formed.delivery.block.count());
            self.counters.dropped_slow += dropped;
        }
        true
    }

    /// Of those that have anything which can be taken back.
    fn slowest(&self) -> Option<&SendQueue<Formed>> {
        let queues = self.queues.values().map(|queue| &queue.shared_frames);
        let waiting = queues.filter(|queue| queue.has_waiting());
        waiting.min_by_key(|queue| queue.stalled_since())
    }

    /// A message that has been begun can be taken back only with its connection.
    fn close_stalled(&mut self) -> bool {
        for queue in self.queues.values_mut() {
            (queue.open).take_if(|_| is_stalled(&queue.shared_frames));
        }
        self.queues.values().any(|queue| queue.open.is_none())
    }
}

fn is_stalled(queue: &SendQueue<Formed>) -> bool {
    (queue.stalled_since()).is_some_and(|since| since.elapsed() >= STALL)
}

/// Tells of a connection's end however its task ends.
struct Departure(u64, mpsc::UnboundedSender<u64>);

impl Drop for Departure {
    fn drop(&mut self) {
        let _ = self.1.send(self.0);
    }
}

async fn serve(
    _departure: Departure,
    mut client: AcceptedClient,
    notices: mpsc::Sender<Notice>,
    memory: Memory,
) -> io::Result<()> {
    let ((shared_frames, mut writer), (open, closed)) =
        (SendQueue::new(memory), oneshot::channel());
    let queue = Queue {
        shared_frames,
        prefixes: BTreeSet::new(),
        grant: client.grant.clone(),
        open: Some(open),
    };
    drop(notices.send(Notice::Joined(client.id, queue)).await);
    let feed = async {
        loop {
            while let Some(message) = client.connection.zmtp.next_message() {
                drop(notices.send(Notice::Said(client.id, message)).await);
            }
            writer.step(&mut client.connection).await?;
        }
    };
    tokio::select! {
        outcome = feed => outcome,
        _ = closed => Err(zmtp::invalid("it has stopped reading, and the fog is short of memory")),
    }
}
