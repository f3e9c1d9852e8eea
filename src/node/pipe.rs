//! The link between a site's fog and the edge in its own process.

use bytes::Bytes;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// One end. The link's credit bounds what it holds. `None` stands for the end of a connection.
pub struct Pipe {
    sender: UnboundedSender<Option<Bytes>>,
    receiver: UnboundedReceiver<Option<Bytes>>,
}

impl Pipe {
    pub fn pair() -> [Pipe; 2] {
        let [(there, from_here), (back, from_there)] = [(); 2].map(|()| unbounded_channel());
        [(there, from_there), (back, from_here)].map(|(sender, receiver)| Pipe { sender, receiver })
    }

    pub fn send(&self, frame: Option<Bytes>) {
        self.sender.send(frame).ok();
    }

    /// It never returns once the other end has gone. Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> Option<Bytes> {
        match self.receiver.recv().await {
            Some(frame) => frame,
            None => std::future::pending().await,
        }
    }

    pub fn try_recv(&mut self) -> Option<Option<Bytes>> {
        self.receiver.try_recv().ok()
    }
}
