//! The port that SUB sockets connect to.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use bytes::Bytes;
use omq_tokio::{Message, SocketType};
use tokio::sync::mpsc;

use super::format::{self, MARK};
use crate::limits::MAX_SUBSCRIPTIONS;
use crate::port::{AcceptedClient, Port};
use crate::send_queue::{Messages, SendQueue, SharedFrames};
use crate::zmtp::{CANCEL, SUBSCRIBE};
use crate::{Security, TransportError, limits};
use fogline_topics::status::ClientCounters;
use fogline_topics::{Block, Client, Delivery, Form, MAX_NAME_BYTES};

#[derive(Debug, PartialEq, Eq)]
pub enum Subscription {
    Begun(Client, Bytes),
    Ended(Client, Bytes),
}

/// A delivery in one form.
struct Formed {
    delivery: Delivery,
    form: Form,
}

impl Messages for Formed {
    fn weight(&self) -> usize {
        let Delivery { topic, block, .. } = &self.delivery;
        block.weight()
            + if self.form == Form::Plain {
                topic.len() * block.count() as usize
            } else {
                0
            }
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
    queue_bytes: usize,
    counters: ClientCounters,
}

impl SubscribePort {
    /// A subscriber with `queue_bytes` waiting misses new messages until it has read some.
    pub async fn bind(
        endpoint: &str,
        security: &Security,
        queue_bytes: usize,
    ) -> Result<Self, TransportError> {
        let (notify, notices) = mpsc::channel(256);
        let (depart, departures) = mpsc::unbounded_channel();
        let serve = move |client: AcceptedClient| {
            serve(Departure(client.id, depart.clone()), client, notify.clone())
        };
        let port = Port::bind(endpoint, limits::topic(SocketType::XPub), security, serve).await?;
        Ok(SubscribePort {
            port,
            notices,
            departures,
            queues: BTreeMap::new(),
            queue_bytes,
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
                Notice::Said(connection, message) => Vec::from_iter(self.interpret(connection, &message)),
            }),
            connection = self.departures.recv() => {
                let connection = connection?;
                let prefixes = self.queues.remove(&connection).into_iter().flat_map(|queue| queue.prefixes);
                Some(prefixes.map(|(form, prefix)| Subscription::Ended(Client { connection, form }, prefix)).collect())
            }
        }
    }

    fn interpret(&mut self, connection: u64, message: &Message) -> Option<Subscription> {
        let (&kind, prefix) = message.part_slice(0)?.split_first()?;
        let (form, prefix) = prefix
            .strip_prefix(MARK)
            .map_or((Form::Plain, prefix), |rest| (Form::Numbered, rest));
        let (client, prefix) = (Client { connection, form }, Bytes::copy_from_slice(prefix));
        let prefixes = &mut self.queues.get_mut(&connection)?.prefixes;
        match kind {
            SUBSCRIBE if prefix.len() <= MAX_NAME_BYTES && prefixes.len() < MAX_SUBSCRIPTIONS => {
                prefixes.insert((form, prefix.clone()));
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
                Some(Subscription::Begun(client, prefix))
            }
            CANCEL => prefixes
                .remove(&(form, prefix.clone()))
                .then_some(Subscription::Ended(client, prefix)),
            _ => None,
        }
    }

    /// Never waits.
    pub fn deliver(&mut self, clients: &[Client], delivery: &Delivery) {
        let mut shared_frames = [None, None];
        for client in clients {
            let Some(queue) = self.queues.get(&client.connection) else {
                continue;
            };
            if queue.shared_frames.bytes() >= self.queue_bytes {
                self.counters.dropped_slow += delivery.block.count();
                continue;
            }
            let frames = shared_frames[client.form as usize].get_or_insert_with(|| {
                SharedFrames::new(Formed {
                    delivery: delivery.clone(),
                    form: client.form,
                })
            });
            if queue.shared_frames.push(frames) {
                self.counters.deliveries += delivery.block.count();
            }
        }
    }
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
) -> io::Result<()> {
    let (shared_frames, mut writer) = SendQueue::new();
    let prefixes = BTreeSet::new();
    let joined = Notice::Joined(
        client.id,
        Queue {
            shared_frames,
            prefixes,
        },
    );
    drop(notices.send(joined).await);
    loop {
        while let Some(message) = client.connection.zmtp.next_message() {
            drop(notices.send(Notice::Said(client.id, message)).await);
        }
        writer.step(&mut client.connection).await?;
    }
}
