//! The port that SUB sockets connect to.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use omq_tokio::{Message, SocketType};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use super::format::{self, CANCEL, MARK, SUBSCRIBE};
use super::port::{Guest, Port};
use super::zmtp;
use crate::topics::status::ClientCounters;
use crate::topics::{Block, Client, Delivery, Form, MAX_NAME_BYTES};
use crate::transport::{Security, TransportError};

const MAX_SUBSCRIPTIONS: usize = 10_000;
/// The most parcels in one write.
const BURST: usize = 512;

#[derive(Debug, PartialEq, Eq)]
pub enum Subscription {
    Begun(Client, Bytes),
    Ended(Client, Bytes),
}

/// A delivery in one form, shared by all who want it so.
struct Parcel {
    delivery: Delivery,
    form: Form,
    unencrypted: OnceLock<Vec<u8>>,
}

impl Parcel {
    fn new(delivery: Delivery, form: Form) -> Arc<Self> {
        Arc::new(Parcel {
            delivery,
            form,
            unencrypted: OnceLock::new(),
        })
    }

    /// The memory that it holds, once it has been framed.
    fn weight(&self) -> usize {
        let Delivery { topic, block, .. } = &self.delivery;
        block.weight()
            + if self.form == Form::Plain {
                topic.len() * block.count() as usize
            } else {
                0
            }
    }

    fn each_message<E>(&self, mut send: impl FnMut(&[&[u8]]) -> Result<(), E>) -> Result<(), E> {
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

    fn unencrypted(&self) -> &[u8] {
        self.unencrypted.get_or_init(|| {
            let mut bytes = Vec::with_capacity(self.weight());
            let Ok(()) = self.each_message(|frames| {
                zmtp::write_unencrypted(frames, &mut bytes);
                Ok::<_, std::convert::Infallible>(())
            });
            bytes
        })
    }
}

struct Queue {
    parcels: mpsc::UnboundedSender<Arc<Parcel>>,
    bytes: Arc<AtomicUsize>,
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
        let serve =
            move |guest: Guest| serve(Departure(guest.id, depart.clone()), guest, notify.clone());
        let port = Port::bind(endpoint, SocketType::XPub, security, serve).await?;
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
            .all(|queue| queue.bytes.load(Ordering::Relaxed) == 0)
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
        let mut parcels = [None, None];
        for client in clients {
            let Some(queue) = self.queues.get(&client.connection) else {
                continue;
            };
            if queue.bytes.load(Ordering::Relaxed) >= self.queue_bytes {
                self.counters.dropped_slow += delivery.block.count();
                continue;
            }
            let parcel = parcels[client.form as usize]
                .get_or_insert_with(|| Parcel::new(delivery.clone(), client.form));
            queue.bytes.fetch_add(parcel.weight(), Ordering::Relaxed);
            if queue.parcels.send(parcel.clone()).is_ok() {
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
    mut guest: Guest,
    notices: mpsc::Sender<Notice>,
) -> io::Result<()> {
    let (sender, mut parcels) = mpsc::unbounded_channel();
    let bytes = Arc::new(AtomicUsize::new(0));
    let queue = Queue {
        parcels: sender,
        bytes: bytes.clone(),
        prefixes: BTreeSet::new(),
    };
    drop(notices.send(Notice::Joined(guest.id, queue)).await);
    let mut burst = Vec::new();
    loop {
        while let Some(message) = guest.zmtp.next_message() {
            drop(notices.send(Notice::Said(guest.id, message)).await);
        }
        guest.flush().await?;
        tokio::select! {
            read = guest.read(1_024) => read?,
            1.. = parcels.recv_many(&mut burst, BURST) => {
                write(&mut guest, &burst).await?;
                bytes.fetch_sub(burst.drain(..).map(|parcel| parcel.weight()).sum(), Ordering::Relaxed);
            }
        }
    }
}

async fn write(guest: &mut Guest, parcels: &[Arc<Parcel>]) -> io::Result<()> {
    if guest.zmtp.is_encrypted() {
        for parcel in parcels {
            parcel.each_message(|frames| guest.zmtp.send(frames))?;
            if guest.zmtp.output.len() > 64_000 {
                guest.flush().await?;
            }
        }
        return guest.flush().await;
    }
    let mut slices: Vec<IoSlice> = parcels
        .iter()
        .map(|parcel| IoSlice::new(parcel.unencrypted()))
        .collect();
    let mut rest = &mut slices[..];
    while !rest.is_empty() {
        let written = guest.stream.write_vectored(rest).await?;
        IoSlice::advance_slices(&mut rest, written);
    }
    Ok(())
}
