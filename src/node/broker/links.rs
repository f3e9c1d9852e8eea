//! A broker's direct connections to other brokers.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use tracing::warn;

use fogline_topics::broker::Path;
use fogline_topics::message::Session;
use fogline_transport::{DialEvent, Dialer, Event, Listener, Security};

pub enum LinkEvent {
    /// With the name that the sender's key is filed under, if that is known.
    Frame(Path, Option<Arc<str>>, Bytes),
    Gone(Path),
}

pub struct Links {
    listener: Option<Listener>,
    dialers: BTreeMap<Session, Option<Dialer>>,
    security: Security,
}

impl Links {
    pub fn new(listener: Option<Listener>, security: Security) -> Self {
        Links {
            listener,
            dialers: BTreeMap::new(),
            security,
        }
    }

    pub async fn dial(&mut self, endpoints: BTreeMap<Session, String>) {
        self.dialers
            .retain(|session, _| endpoints.contains_key(session));
        for (session, endpoint) in endpoints {
            if let std::collections::btree_map::Entry::Vacant(place) = self.dialers.entry(session) {
                let dialer = Dialer::connect(&endpoint, &self.security).await;
                place.insert(
                    dialer
                        .inspect_err(|error| warn!("topics will go through the cloud: {error}"))
                        .ok(),
                );
            }
        }
    }

    pub fn send(&mut self, path: Path, frame: Bytes) {
        let dialer = match (path, &mut self.listener) {
            (Path::Accepted(peer), Some(listener)) => return listener.send(peer, frame),
            (Path::Accepted(_) | Path::Cloud, _) => None,
            (Path::Dialed(session), _) => self.dialers.get_mut(&session).and_then(Option::as_mut),
        };
        if let Some(dialer) = dialer {
            dialer.send(frame);
        }
    }

    /// Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> LinkEvent {
        let dialed = poll_fn(|context| {
            let peers = self
                .dialers
                .iter_mut()
                .filter_map(|(&session, dialer)| Some((Path::Dialed(session), dialer.as_mut()?)));
            let mut events = peers.map(|(path, dialer)| poll_dialer(path, dialer, context));
            events.find(Poll::is_ready).unwrap_or(Poll::Pending)
        });
        let Some(listener) = &mut self.listener else {
            return dialed.await;
        };
        tokio::select! {
            event = dialed => event,
            event = listener.recv() => match event {
                Event::Message { peer, name, bytes } => LinkEvent::Frame(Path::Accepted(peer), name, bytes),
                Event::Gone { peer } => LinkEvent::Gone(Path::Accepted(peer)),
            },
        }
    }
}

/// A dialer's wait is on a queue, which keeps the waker after the future is dropped.
fn poll_dialer(path: Path, dialer: &mut Dialer, context: &mut Context) -> Poll<LinkEvent> {
    pin!(dialer.recv()).poll(context).map(|event| match event {
        DialEvent::Message(frame) => LinkEvent::Frame(path, None, frame),
        DialEvent::Gone | DialEvent::Failed(_) => LinkEvent::Gone(path),
    })
}
