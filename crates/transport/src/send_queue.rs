//! One subscriber's queue, which counts bytes, and the writing of it to a connection.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::connection::{COMMAND_BYTES, Connection};
use super::zmtp;
use fogline_base::lock::lock;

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

/// The bytes that several queues hold together.
#[derive(Clone, Default)]
pub struct Memory(Arc<AtomicUsize>);

/// Counts in a [`Memory`] until it is dropped.
pub struct Charge(Memory, usize);

impl Memory {
    pub fn used(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn charge(&self, bytes: usize) -> Charge {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        Charge(self.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

struct Backlog<M> {
    /// What the writer has yet to begin on.
    waiting: Mutex<VecDeque<Arc<SharedFrames<M>>>>,
    bytes: AtomicUsize,
    /// When the connection last took anything, or else when it was first given something to take.
    progress: Mutex<Instant>,
    has_writer: AtomicBool,
    grown: Notify,
    shrunk: Notify,
}

/// It has no bound of its own: its owner decides what to do about one that is too long.
pub struct SendQueue<M> {
    backlog: Arc<Backlog<M>>,
}

pub struct QueueWriter<M> {
    backlog: Arc<Backlog<M>>,
    /// For what it has encrypted, which no other queue shares.
    memory: Memory,
}

impl<M: Messages> SendQueue<M> {
    pub fn new(memory: Memory) -> (Self, QueueWriter<M>) {
        let backlog = Arc::new(Backlog {
            waiting: Mutex::default(),
            bytes: AtomicUsize::new(0),
            progress: Mutex::new(Instant::now()),
            has_writer: AtomicBool::new(true),
            grown: Notify::new(),
            shrunk: Notify::new(),
        });
        let writer = QueueWriter {
            backlog: backlog.clone(),
            memory,
        };
        (SendQueue { backlog }, writer)
    }

    /// The weight of all that the kernel has yet to take.
    pub fn bytes(&self) -> usize {
        self.backlog.bytes.load(Ordering::Relaxed)
    }

    /// Since when the connection has taken nothing, if it has anything to take.
    pub fn stalled_since(&self) -> Option<Instant> {
        (self.bytes() > 0).then(|| *lock(&self.backlog.progress))
    }

    pub fn has_waiting(&self) -> bool {
        !lock(&self.backlog.waiting).is_empty()
    }

    fn has_writer(&self) -> bool {
        self.backlog.has_writer.load(Ordering::Relaxed)
    }

    /// Returns whether the writer is still there.
    pub fn push(&self, shared: &Arc<SharedFrames<M>>) -> bool {
        if self.bytes() == 0 {
            *lock(&self.backlog.progress) = Instant::now();
        }
        let weight = shared.messages.weight();
        self.backlog.bytes.fetch_add(weight, Ordering::Relaxed);
        if !self.has_writer() {
            return false;
        }
        let mut waiting = lock(&self.backlog.waiting);
        waiting.push_back(shared.clone());
        if waiting.len() == 1 {
            self.backlog.grown.notify_one();
        }
        true
    }

    /// Takes back the later half of what waits, and shows each to `dropped`.
    pub fn halve(&self, mut dropped: impl FnMut(&M)) {
        let mut waiting = lock(&self.backlog.waiting);
        let kept = waiting.len() / 2;
        for shared in waiting.drain(kept..) {
            let weight = shared.messages.weight();
            self.backlog.bytes.fetch_sub(weight, Ordering::Relaxed);
            dropped(&shared.messages);
        }
        waiting.shrink_to_fit();
    }

    /// Waits until at most `bytes` are queued or the writer has gone. Returns `false` instead once
    /// the connection has taken nothing for `grace`.
    pub(crate) async fn shrinks_to(&self, bytes: usize, grace: Duration) -> bool {
        loop {
            let shrunk = self.backlog.shrunk.notified();
            if self.bytes() <= bytes || !self.has_writer() {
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
        let filled = async {
            while lock(&self.backlog.waiting).is_empty() {
                self.backlog.grown.notified().await;
            }
        };
        tokio::select! {
            read = connection.read(COMMAND_BYTES) => return read.map(drop),
            () = filled => {}
        }
        let (mut weight, mut burst) = (0, Vec::new());
        {
            let mut waiting = lock(&self.backlog.waiting);
            while weight < BURST_BYTES
                && burst.len() < BURST
                && let Some(shared) = waiting.pop_front()
            {
                weight += shared.messages.weight();
                burst.push(shared);
            }
            if waiting.is_empty() {
                waiting.shrink_to(BURST);
            }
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
                let _charge = self.memory.charge(to.zmtp.output.capacity());
                let slices = &mut [IoSlice::new(&to.zmtp.output)];
                self.write_all(&mut to.stream, slices).await?;
                to.zmtp.output.clear();
                to.zmtp.output.shrink_to(4 * ENCRYPTED_WRITE_BYTES);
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
        self.backlog.has_writer.store(false, Ordering::Relaxed);
        self.backlog.shrunk.notify_waiters();
    }
}
