//! The port that PUB sockets connect to.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::{Message, SocketType};
use socket2::SockRef;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::format::{self, MARK};
use crate::connection::Connection;
use crate::port::{AcceptedClient, Port};
use crate::zmtp::SUBSCRIBE;
use crate::{Purpose, Security, TransportError, limits};
use fogline_topics::{Block, MAX_MESSAGE_BYTES, MAX_NAME_BYTES, Packer};

const READ_BYTES: usize = 64_000;
/// The kernel would otherwise take many megabytes from a publisher that is held back.
const SOCKET_BYTES: usize = 200_000;
/// That, and the most that Linux by default holds for a sender.
const READ_AHEAD_BYTES: usize = 5_000_000;
const READ_AHEAD_TIME: Duration = Duration::from_millis(300);
const SEARCH_AGES: Range<Duration> = Duration::from_millis(250)..Duration::from_secs(120);

/// What one publisher sent in one go. Nothing more is read from it until this is dropped.
pub struct PublishedMessages {
    /// With their topics, in the order sent.
    pub blocks: VecDeque<(Bytes, Block)>,
    pub malformed: u64,
    /// Those for topics that its key is not good for.
    pub forbidden: u64,
    _hold: oneshot::Sender<()>,
}

pub struct PublishPort {
    port: Port,
    posts: mpsc::UnboundedReceiver<PublishedMessages>,
}

impl PublishPort {
    /// It may hold `spare_bytes` from publishers that are held back, besides one read from each.
    pub async fn bind(
        endpoint: &str,
        security: &Security,
        spare_bytes: usize,
    ) -> Result<Self, TransportError> {
        let (sender, posts) = mpsc::unbounded_channel();
        let read_ahead = Arc::new(Semaphore::new(spare_bytes / READ_AHEAD_BYTES));
        let port = Port::bind(
            endpoint,
            limits::topic(SocketType::XSub),
            &security.only_for(Purpose::Topics),
            move |client| serve(client, sender.clone(), read_ahead.clone()),
        )
        .await?;
        Ok(PublishPort { port, posts })
    }

    pub fn endpoint(&self) -> &str {
        &self.port.endpoint
    }

    /// Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Option<PublishedMessages> {
        self.posts.recv().await
    }
}

async fn serve(
    client: AcceptedClient,
    posts: mpsc::UnboundedSender<PublishedMessages>,
    read_ahead: Arc<Semaphore>,
) -> io::Result<()> {
    let (mut connection, grant) = (client.connection, client.grant);
    SockRef::from(&connection.stream).set_recv_buffer_size(SOCKET_BYTES)?;
    connection.zmtp.send(&[&[SUBSCRIBE]])?;
    let (mut sorter, mut taken, mut read) = (Sorter::default(), 0, Ok(0));
    let mut search = HeartbeatSearch::new(read_ahead);
    loop {
        sorter.collect(&mut connection);
        sorter.close_block();
        if sorter.blocks.is_empty() && sorter.malformed == 0 {
            search.permits.clear();
            read?;
            if std::mem::take(&mut sorter.wants_receipt) {
                connection.zmtp.send(&[&format::receipt(taken)])?;
            }
            connection.reply().await;
            read = connection.read(READ_BYTES).await;
            search.is_behind = matches!(read, Ok(READ_BYTES));
            if !search.is_behind {
                search.postpone();
            }
            continue;
        }
        let (mut blocks, mut forbidden) = (sorter.take_some(), 0);
        blocks.retain(|(topic, block)| {
            let is_allowed = grant.may_publish(topic);
            *(if is_allowed {
                &mut taken
            } else {
                &mut forbidden
            }) += block.count();
            is_allowed
        });
        let (hold, mut released) = oneshot::channel();
        drop(posts.send(PublishedMessages {
            blocks,
            malformed: std::mem::take(&mut sorter.malformed),
            forbidden,
            _hold: hold,
        }));
        while read.is_ok() && !connection.zmtp.peer_sends_heartbeats && search.goes_on() {
            tokio::select! {
                biased;
                _ = &mut released => break,
                () = sleep_until(search.due) => read = search.run(&mut connection, &mut sorter).await,
            }
        }
        if !released.is_terminated() {
            let _ = connection.hold_back(released).await;
        }
    }
}

/// A publisher that floods from its start has its first heartbeat behind all that the two kernels hold.
///
/// So while one is held back that has sent none, that much is read ahead, at ages that nearly double. One of
/// those falls between the heartbeat and its timeout, unless that is shorter than its interval.
struct HeartbeatSearch {
    opened: Instant,
    due: Instant,
    /// Whether the last read left more to read.
    is_behind: bool,
    read_ahead: Arc<Semaphore>,
    /// For what has been read ahead, until it is published.
    permits: Vec<OwnedSemaphorePermit>,
}

impl HeartbeatSearch {
    fn new(read_ahead: Arc<Semaphore>) -> Self {
        HeartbeatSearch {
            opened: Instant::now(),
            due: Instant::now() + SEARCH_AGES.start,
            is_behind: false,
            read_ahead,
            permits: Vec::new(),
        }
    }

    fn goes_on(&self) -> bool {
        self.is_behind && self.due < self.opened + SEARCH_AGES.end
    }

    /// No heartbeat has been sent so far.
    fn postpone(&mut self) {
        self.due = (self.opened + self.opened.elapsed().mul_f64(1.8)).max(self.due);
    }

    async fn run(&mut self, from: &mut Connection, sorter: &mut Sorter) -> io::Result<usize> {
        self.postpone();
        let Ok(permit) = self.read_ahead.clone().try_acquire_owned() else {
            return Ok(0);
        };
        self.permits.push(permit);
        let (mut bytes, most) = (0, sorter.weight + READ_AHEAD_BYTES);
        let deadline = Instant::now() + READ_AHEAD_TIME;
        while sorter.weight.max(bytes) < most
            && !from.zmtp.peer_sends_heartbeats
            && let Ok(read) = timeout_at(deadline, from.read(READ_BYTES)).await
        {
            bytes += read?;
            sorter.collect(from);
        }
        self.is_behind = Instant::now() < deadline;
        Ok(bytes)
    }
}

/// Packs each run of messages of one topic into a block, which keeps a publisher's order.
#[derive(Default)]
struct Sorter {
    topic: Bytes,
    packer: Packer,
    blocks: VecDeque<(Bytes, Block)>,
    weight: usize,
    malformed: u64,
    wants_receipt: bool,
}

impl Sorter {
    fn collect(&mut self, from: &mut Connection) {
        while let Some(message) = from.zmtp.next_message() {
            self.malformed += u64::from(self.add(&message).is_none());
        }
    }

    /// A few reads' worth, so that what was read ahead does not reach subscribers all at once.
    fn take_some(&mut self) -> VecDeque<(Bytes, Block)> {
        let (mut taken, rest) = (VecDeque::new(), self.weight.saturating_sub(4 * READ_BYTES));
        while self.weight > rest
            && let Some((topic, block)) = self.blocks.pop_front()
        {
            self.weight -= block.weight();
            taken.push_back((topic, block));
        }
        if self.blocks.is_empty() {
            self.blocks.shrink_to(64);
        }
        taken
    }

    fn add(&mut self, message: &Message) -> Option<()> {
        let (first, payload) = (message.part_slice(0)?, message.part_slice(1)?);
        let marked = first.strip_prefix(MARK);
        let topic = marked.unwrap_or(first);
        if message.len() != 2 || topic.len() > MAX_NAME_BYTES {
            return None;
        }
        if self.topic != topic {
            self.close_block();
            self.topic = Bytes::copy_from_slice(topic);
        }
        if marked.is_none() {
            return self.push(payload);
        }
        let block = Block::try_from(message.part_bytes(1)?).ok()?;
        self.wants_receipt |= block.is_empty();
        block.messages().try_for_each(|payload| self.push(payload))
    }

    fn push(&mut self, payload: &[u8]) -> Option<()> {
        if self.packer.is_full() {
            self.close_block();
        }
        (payload.len() <= MAX_MESSAGE_BYTES).then(|| self.packer.push(payload))
    }

    fn close_block(&mut self) {
        if !self.packer.is_empty() {
            let block = self.packer.take();
            self.weight += block.weight();
            self.blocks.push_back((self.topic.clone(), block));
        }
    }
}
