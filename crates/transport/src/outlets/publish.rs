//! A PUB socket that keeps pace with the subscribers that read, and leaves behind one that stops.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use omq_tokio::{Context, Message, SocketType};
use socket2::SockRef;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::connection::Connection;
use crate::limits::MAX_SUBSCRIPTIONS;
use crate::port::{AcceptedClient, Port};
use crate::send_queue::{Messages, QueueWriter, SendQueue, SharedFrames};
use crate::zmtp::{CANCEL, SUBSCRIBE};
use crate::{Security, TransportError, limits};
use fogline_base::lock::lock;
use fogline_topics::{Block, MAX_NAME_BYTES, Packer};

/// For each subscriber.
const QUEUE_BYTES: usize = 4_000_000;
/// A subscriber whose connection takes nothing for this long has stalled.
const GRACE: Duration = Duration::from_secs(1);
/// How long dropping the outlet waits for subscribers that are still reading.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// The kernel would otherwise take megabytes at a time, and a slow reader would look stalled.
const UNSENT_BYTES: u32 = 128_000;

/// Sends to whoever is subscribed at the time. It has an I/O thread of its own.
///
/// Dropping it gives queued messages a moment to leave, and frees the port.
pub struct PubOutlet {
    port: Port,
    subscribers: Arc<Mutex<Vec<Weak<Subscriber>>>>,
    /// Each connection holds a receiver until it has closed.
    closing: watch::Sender<bool>,
    /// Last, since dropping it ends the thread, and with that every socket.
    context: Context,
}

impl PubOutlet {
    pub fn bind(endpoint: &str, security: &Security) -> Result<Self, TransportError> {
        let (subscribers, closing) = (Arc::default(), watch::Sender::new(false));
        let serve = {
            let (subscribers, closing) = (Arc::clone(&subscribers), closing.clone());
            move |client| serve(client, Arc::clone(&subscribers), closing.subscribe())
        };
        let context = Context::new();
        let (endpoint, security) = (endpoint.to_owned(), security.clone());
        let port = context.block_on(async move {
            Port::bind(&endpoint, limits::outlet(SocketType::Pub), &security, serve).await
        })?;
        Ok(PubOutlet {
            port,
            subscribers,
            closing,
            context,
        })
    }

    /// Where it listens, with the port that the system chose if it was given port 0.
    pub fn endpoint(&self) -> &str {
        &self.port.endpoint
    }

    /// Sends each message in two frames, the topic first. Waits for a subscriber whose queue is
    /// full only as long as it keeps reading.
    pub async fn send(&self, topic: &str, messages: &[Vec<u8>]) {
        let mut subscribers: Vec<_> = (lock(&self.subscribers).iter())
            .filter_map(Weak::upgrade)
            .collect();
        subscribers.retain(|subscriber| subscriber.wants(topic.as_bytes()));
        if subscribers.is_empty() {
            return;
        }
        let mut packer = Packer::default();
        for (message, number) in messages.iter().zip(1..) {
            packer.push(message);
            if packer.is_full() || number == messages.len() {
                let (topic, block) = (topic.to_owned(), packer.take());
                let (count, frames) = (
                    block.count(),
                    SharedFrames::new(Publication { topic, block }),
                );
                for subscriber in &subscribers {
                    subscriber.offer(&frames, count).await;
                }
            }
        }
    }
}

impl Drop for PubOutlet {
    fn drop(&mut self) {
        self.closing.send_replace(true);
        let closing = self.closing.clone();
        let closed = async move { timeout(CLOSE_TIMEOUT, closing.closed()).await.ok() };
        self.context.block_on(closed);
    }
}

struct Publication {
    topic: String,
    block: Block,
}

impl Messages for Publication {
    fn weight(&self) -> usize {
        self.block.weight() + self.topic.len() * self.block.count() as usize
    }

    fn each<E>(&self, mut send: impl FnMut(&[&[u8]]) -> Result<(), E>) -> Result<(), E> {
        let mut messages = self.block.messages();
        messages.try_for_each(|message| send(&[self.topic.as_bytes(), message]))
    }
}

struct Subscriber {
    address: SocketAddr,
    queue: SendQueue<Publication>,
    prefixes: Mutex<BTreeSet<Vec<u8>>>,
    /// Since it stalled. While there are any, nothing waits for it.
    missed: Mutex<u64>,
}

impl Subscriber {
    fn wants(&self, topic: &[u8]) -> bool {
        let prefixes = lock(&self.prefixes);
        (0..=topic.len()).any(|length| prefixes.contains(&topic[..length]))
    }

    fn hear(&self, message: &Message) {
        let mut prefixes = lock(&self.prefixes);
        match message.part_slice(0) {
            Some([SUBSCRIBE, prefix @ ..])
                if prefix.len() <= MAX_NAME_BYTES && prefixes.len() < MAX_SUBSCRIPTIONS =>
            {
                prefixes.insert(prefix.to_vec());
            }
            Some([CANCEL, prefix @ ..]) => drop(prefixes.remove(prefix)),
            _ => {}
        }
    }

    async fn offer(&self, frames: &Arc<SharedFrames<Publication>>, count: u64) {
        let has_stalled = *lock(&self.missed) > 0;
        let grace = if has_stalled { Duration::ZERO } else { GRACE };
        if self.queue.shrinks_to(QUEUE_BYTES, grace).await {
            self.queue.push(frames);
            return;
        }
        let mut missed = lock(&self.missed);
        if *missed == 0 {
            let address = self.address;
            tracing::warn!(
                "the subscriber at {address} has stopped reading, so it misses messages"
            );
        }
        *missed += count;
    }

    fn report_missed(&self) {
        let missed = std::mem::take(&mut *lock(&self.missed));
        if missed > 0 {
            let address = self.address;
            tracing::warn!("the subscriber at {address} missed {missed} messages");
        }
    }

    async fn feed(
        &self,
        connection: &mut Connection,
        writer: &mut QueueWriter<Publication>,
    ) -> io::Result<()> {
        loop {
            while let Some(message) = connection.zmtp.next_message() {
                self.hear(&message);
            }
            // Only when it has caught up entirely, or one that is too slow would have grace after grace.
            if self.queue.bytes() == 0 {
                self.report_missed();
            }
            writer.step(connection).await?;
        }
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.report_missed();
        let (address, bytes) = (self.address, self.queue.bytes());
        if bytes > 0 {
            tracing::warn!("the subscriber at {address} was not sent its last {bytes} bytes or so");
        }
    }
}

async fn serve(
    client: AcceptedClient,
    subscribers: Arc<Mutex<Vec<Weak<Subscriber>>>>,
    mut closing: watch::Receiver<bool>,
) -> io::Result<()> {
    if *closing.borrow() {
        return Ok(());
    }
    let mut connection = client.connection;
    // It is only an aid, so a kernel may lack it.
    let _ = SockRef::from(&connection.stream).set_tcp_notsent_lowat(UNSENT_BYTES);
    let (queue, mut writer) = SendQueue::new(Default::default());
    let subscriber = Arc::new(Subscriber {
        address: client.address,
        queue,
        prefixes: Mutex::default(),
        missed: Mutex::default(),
    });
    {
        let mut subscribers = lock(&subscribers);
        subscribers.retain(|known| known.strong_count() > 0);
        subscribers.push(Arc::downgrade(&subscriber));
    }
    let drain = async {
        drop(closing.changed().await);
        subscriber.queue.shrinks_to(0, GRACE).await
    };
    let is_drained = tokio::select! {
        outcome = subscriber.feed(&mut connection, &mut writer) => return outcome,
        is_drained = drain => is_drained,
    };
    if is_drained {
        connection.close().await;
    }
    Ok(())
}
