//! The edge that a site runs in its fog's process, on a thread of its own.

use std::thread;

use anyhow::anyhow;
use tokio::sync::{mpsc, oneshot};

use crate::node::edge::{self, Site};
use crate::node::pipe::Pipe;
use fogline_protocol::link::PeerId;
use fogline_protocol::status::EdgeStatus;

/// No socket's peer has this number.
pub const PEER: PeerId = PeerId::MAX;

pub struct OwnEdge {
    pub pipe: Pipe,
    pub requests: mpsc::Sender<oneshot::Sender<EdgeStatus>>,
    pub outcome: Outcome,
    stop: oneshot::Sender<()>,
}

pub struct Outcome(Option<oneshot::Receiver<anyhow::Result<()>>>);

impl OwnEdge {
    /// It returns once the edge has its data directory and its inputs.
    pub async fn start(options: edge::Options) -> anyhow::Result<Self> {
        let [pipe, far_end] = Pipe::pair();
        let ((requests, asked), (stop, stopped)) = (mpsc::channel(16), oneshot::channel());
        let (tell, outcome) = oneshot::channel();
        let site = Site {
            fog: far_end,
            requests: asked,
            stop: stopped,
        };
        let run = move || drop(tell.send(edge::run(options, Some(site))));
        thread::Builder::new().name("edge".into()).spawn(run)?;
        let (mut outcome, (reply, status)) = (Outcome(Some(outcome)), oneshot::channel());
        requests.try_send(reply).ok();
        if status.await.is_err() {
            outcome.wait().await?;
        }
        Ok(OwnEdge {
            pipe,
            requests,
            outcome,
            stop,
        })
    }

    /// Waits until it has synced what it has read.
    pub async fn close(mut self) -> anyhow::Result<()> {
        drop(self.stop);
        match self.outcome.0 {
            Some(_) => self.outcome.wait().await,
            None => Ok(()),
        }
    }
}

impl Outcome {
    /// It returns once, when the edge ends. Cancelling the wait loses nothing.
    pub async fn wait(&mut self) -> anyhow::Result<()> {
        let Some(outcome) = &mut self.0 else {
            return std::future::pending().await;
        };
        let outcome = outcome.await;
        self.0 = None;
        outcome.unwrap_or_else(|_| Err(anyhow!("the edge's thread crashed")))
    }
}
