//! The port that PUB sockets connect to.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use omq_tokio::SocketType;
use socket2::SockRef;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::sleep_until;

use super::format;
use super::heartbeat_search::{HeartbeatSearch, READ_AHEAD_BYTES};
use super::sorter::Sorter;
use crate::port::{AcceptedClient, Port};
use crate::zmtp::SUBSCRIBE;
use crate::{Purpose, Security, TransportError, limits};
use fogline_topics::Block;

pub(super) const READ_BYTES: usize = 64_000;
/// The kernel would otherwise take many megabytes from a publisher that is held back.
const SOCKET_BYTES: usize = 200_000;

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
