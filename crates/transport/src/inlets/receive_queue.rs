//! Hands messages from connections to the thread that reads them. It outlives the connections.

use std::collections::VecDeque;
use std::io;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use bytes::Bytes;
use omq_tokio::Message;
use tokio::sync::Notify;

use crate::connection::Connection;
use fogline_base::lock::lock;

const READ_BYTES: usize = 64_000;
/// No connection is read while this much has arrived and not been taken.
const QUEUE_BYTES: usize = 256_000;

#[derive(Default)]
pub struct ReceiveQueue {
    /// Locked from the read of a socket until its messages are here, so none is ever out of sight.
    arrived: Mutex<Arrived>,
    /// Moved here all at once, so that the reader seldom waits for that lock.
    taken: Mutex<VecDeque<Bytes>>,
    has_messages: Condvar,
    has_room: Notify,
    /// Grants room in the order asked, so that a busy publisher cannot starve another.
    next_to_read: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Arrived {
    messages: VecDeque<Bytes>,
    bytes: usize,
}

impl ReceiveQueue {
    pub fn recv_timeout(&self, timeout: Duration) -> Option<Bytes> {
        self.try_recv().or_else(|| {
            if timeout.is_zero() {
                return None;
            }
            let is_empty = |arrived: &mut Arrived| arrived.messages.is_empty();
            drop((self.has_messages).wait_timeout_while(lock(&self.arrived), timeout, is_empty));
            self.try_recv()
        })
    }

    fn try_recv(&self) -> Option<Bytes> {
        let mut taken = lock(&self.taken);
        if taken.is_empty() {
            let mut arrived = lock(&self.arrived);
            std::mem::swap(&mut *taken, &mut arrived.messages);
            if std::mem::take(&mut arrived.bytes) >= QUEUE_BYTES {
                self.has_room.notify_one();
            }
        }
        taken.pop_front()
    }

    /// Queues the `payload` of each message until the connection ends, which is always an error.
    pub(crate) async fn fill_from(
        &self,
        mut connection: Connection,
        payload: impl Fn(Message) -> Option<Bytes>,
    ) -> io::Result<()> {
        // The handshake may have read some already.
        self.collect(&mut connection, &payload, |_| Ok(0))?;
        loop {
            connection.reply().await;
            connection.readable().await?;
            let room = async {
                let turn = self.next_to_read.lock().await;
                while lock(&self.arrived).bytes >= QUEUE_BYTES {
                    self.has_room.notified().await;
                }
                turn
            };
            let _turn = connection.hold_back(room).await;
            self.collect(&mut connection, &payload, |from| from.try_read(READ_BYTES))?;
        }
    }

    /// Messages ahead of a bad frame are kept, although `read` fails.
    fn collect(
        &self,
        connection: &mut Connection,
        payload: impl Fn(Message) -> Option<Bytes>,
        read: impl FnOnce(&mut Connection) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let mut arrived = lock(&self.arrived);
        let outcome = read(connection);
        while let Some(message) = connection.zmtp.next_message() {
            // The whole of it, since a payload may be a slice that keeps the rest alive.
            let bytes = message.byte_len() + size_of::<Bytes>();
            if let Some(payload) = payload(message) {
                arrived.messages.push_back(payload);
                arrived.bytes += bytes;
            }
        }
        let has_messages = !arrived.messages.is_empty();
        drop(arrived);
        if has_messages {
            self.has_messages.notify_all();
        }
        outcome
    }
}
