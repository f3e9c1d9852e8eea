//! One subscriber's queue, which counts bytes, and the writing of it to a connection.

use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

use super::connection::{COMMAND_BYTES, Connection};
use super::lock::lock;
use super::zmtp;

/// The most `SharedFrames` in one write, and the bytes after which it takes no more.
const BURST: usize = 512;
const BURST_BYTES: usize = 256_000;
const ENCRYPTED_WRITE_BYTES: usize = 64_000;

/// Messages that are queued as one.
pub trait Messages {
    /// The memory that they hold, once they have been framed.
    fn weight(&self) -> usize;

    /// Gives `send` the frames of each.
    fn each<E>(&self, send: impl FnMut(&[&[u8]]) -> Result<(), E>) -> Result<(), E>;
}

/// Messages that are framed once, and shared by the queues of all who want them.
pub struct SharedFrames<M> {
    messages: M,
    unencrypted: OnceLock<Vec<u8>>,
}

impl<M: Messages> SharedFrames<M> {
    pub fn new(messages: M) -> Arc<Self> {
        Arc::new(SharedFrames {
            messages,
            unencrypted: OnceLock::new(),
        })
    }

    fn unencrypted(&self) -> &[u8] {
        self.unencrypted.get_or_init(|| {
            let mut bytes = Vec::with_capacity(self.messages.weight());
            let Ok(()) = self.messages.each(|frames| {
                zmtp::write_unencrypted(frames, &mut bytes);
                Ok::<_, std::convert::Infallible>(())
            });
            bytes
        })
    }
}

struct Backlog {
    bytes: AtomicUsize,
    /// When the connection last took anything, or else when it was first given something to take.
    progress: Mutex<Instant>,
    shrunk: Notify,
}

/// It has no bound of its own: its owner decides what to do about one that is too long.
pub struct SendQueue<M> {
    shared_frames: mpsc::UnboundedSender<Arc<SharedFrames<M>>>,
    backlog: Arc<Backlog>,
}

pub struct QueueWriter<M> {
    shared_frames: mpsc::UnboundedReceiver<Arc<SharedFrames<M>>>,
    backlog: Arc<Backlog>,
}

impl<M: Messages> SendQueue<M> {
    pub fn new() -> (Self, QueueWriter<M>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let backlog = Arc::new(Backlog {
            bytes: AtomicUsize::new(0),
            progress: Mutex::new(Instant::now()),
            shrunk: Notify::new(),
        });
        let writer = QueueWriter {
            shared_frames: receiver,
            backlog: backlog.clone(),
        };
        let shared_frames = sender;
        (
            SendQueue {
                shared_frames,
                backlog,
            },
            writer,
        )
    }

    /// The weight of all that the kernel has yet to take.
    pub fn bytes(&self) -> usize {
        self.backlog.bytes.load(Ordering::Relaxed)
    }

    /// Returns whether the writer is still there.
    pub fn push(&self, shared: &Arc<SharedFrames<M>>) -> bool {
        if self.bytes() == 0 {
            *lock(&self.backlog.progress) = Instant::now();
        }
        let weight = shared.messages.weight();
        self.backlog.bytes.fetch_add(weight, Ordering::Relaxed);
        self.shared_frames.send(shared.clone()).is_ok()
    }

    /// Waits until at most `bytes` are queued or the writer has gone. Returns `false` instead once
    /// the connection has taken nothing for `grace`.
    pub(crate) async fn shrinks_to(&self, bytes: usize, grace: Duration) -> bool {
        loop {
            let shrunk = self.backlog.shrunk.notified();
            if self.bytes() <= bytes || self.shared_frames.is_closed() {
                return true;
            }
            let deadline = *lock(&self.backlog.progress) + grace;
            if deadline <= Instant::now() {
                return false;
            }
            let _ = timeout_at(deadline, shrunk).await;
        }
    }
}

impl<M: Messages> QueueWriter<M> {
    /// Writes some of the queue, or reads what the subscriber says. Cancelling this while the queue
    /// holds anything may leave half a message on the connection.
    pub async fn step(&mut self, connection: &mut Connection) -> io::Result<()> {
        connection.flush().await?;
        let first = tokio::select! {
            read = connection.read(COMMAND_BYTES) => return read,
            Some(shared) = self.shared_frames.recv() => shared,
        };
        let (mut weight, mut burst) = (first.messages.weight(), vec![first]);
        while weight < BURST_BYTES
            && burst.len() < BURST
            && let Ok(shared) = self.shared_frames.try_recv()
        {
            weight += shared.messages.weight();
            burst.push(shared);
        }
        self.write(connection, &burst).await?;
        self.backlog.bytes.fetch_sub(weight, Ordering::Relaxed);
        self.backlog.shrunk.notify_waiters();
        Ok(())
    }

    async fn write(&self, to: &mut Connection, burst: &[Arc<SharedFrames<M>>]) -> io::Result<()> {
        if !to.zmtp.is_encrypted() {
            let framed = burst.iter().map(|shared| shared.unencrypted());
            let mut slices: Vec<_> = framed.map(IoSlice::new).collect();
            return self.write_all(&mut to.stream, &mut slices).await;
        }
        for (shared, number) in burst.iter().zip(1..) {
            shared.messages.each(|frames| to.zmtp.send(frames))?;
            if to.zmtp.output.len() > ENCRYPTED_WRITE_BYTES || number == burst.len() {
                let slices = &mut [IoSlice::new(&to.zmtp.output)];
                self.write_all(&mut to.stream, slices).await?;
                to.zmtp.output.clear();
            }
        }
        Ok(())
    }

    async fn write_all(&self, to: &mut TcpStream, mut rest: &mut [IoSlice<'_>]) -> io::Result<()> {
        while !rest.is_empty() {
            let written = to.write_vectored(rest).await?;
            IoSlice::advance_slices(&mut rest, written);
            *lock(&self.backlog.progress) = Instant::now();
        }
        Ok(())
    }
}

impl<M> Drop for QueueWriter<M> {
    fn drop(&mut self) {
        self.shared_frames.close();
        self.backlog.shrunk.notify_waiters();
    }
}
