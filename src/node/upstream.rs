//! The connection from an edge to its fog, or from a fog to the cloud.

use bytes::Bytes;
use tracing::warn;

use super::pipe::Pipe;
use fogline_protocol::link::DialEffect;
use fogline_transport::{DialEvent, Dialer, Purpose, Security, TransportError};

pub struct Upstream {
    endpoints: Vec<String>,
    security: Security,
    dialer: Option<Dialer>,
    /// Takes the place of any endpoint, for the edge of a site.
    pub(super) pipe: Option<Pipe>,
    /// The endpoint that was dialled last, and by endpoint the failure that was logged last.
    dialled: usize,
    failures: Vec<Option<String>>,
    /// Framing included.
    pub sent_bytes: u64,
}

fn from_pipe(frame: Option<Bytes>) -> DialEvent {
    frame.map_or(DialEvent::Gone, DialEvent::Message)
}

impl Upstream {
    /// Refuses now any endpoint that failover would come to later.
    pub fn new(endpoints: Vec<String>, security: Security) -> Result<Self, TransportError> {
        endpoints
            .iter()
            .try_for_each(|endpoint| security.check_dial(endpoint))?;
        Ok(Upstream {
            failures: vec![None; endpoints.len()],
            endpoints,
            security,
            dialer: None,
            pipe: None,
            dialled: 0,
            sent_bytes: 0,
        })
    }

    pub async fn apply(&mut self, effects: Vec<DialEffect>) -> Result<(), TransportError> {
        for effect in effects {
            if let Some(pipe) = &self.pipe {
                pipe.send(match effect {
                    DialEffect::Send(frame) => Some(frame),
                    DialEffect::Dial(_) | DialEffect::HangUp => None,
                });
                continue;
            }
            match (effect, &mut self.dialer) {
                (DialEffect::Dial(index), _) => {
                    let endpoint = &self.endpoints[index];
                    self.dialled = index;
                    // On a metered link each dial is one attempt. Others go on until the link timeout.
                    self.dialer = Some(match self.security.purpose() {
                        Purpose::Uplink => Dialer::probe(endpoint, &self.security).await?,
                        _ => Dialer::connect(endpoint, &self.security).await?,
                    });
                }
                (DialEffect::Send(frame), Some(dialer)) => {
                    self.sent_bytes += frame.len() as u64 + self.security.framing()(frame.len());
                    dialer.send(frame);
                }
                (DialEffect::Send(_), None) => {}
                (DialEffect::HangUp, _) => self.dialer = None,
            }
        }
        Ok(())
    }

    /// Cancelling the wait loses nothing.
    pub async fn recv(&mut self) -> DialEvent {
        if let Some(pipe) = &mut self.pipe {
            return from_pipe(pipe.recv().await);
        }
        let event = match &mut self.dialer {
            Some(dialer) => dialer.recv().await,
            None => std::future::pending().await,
        };
        self.log(&event);
        event
    }

    pub fn try_recv(&mut self) -> Option<DialEvent> {
        if let Some(pipe) = &mut self.pipe {
            return pipe.try_recv().map(from_pipe);
        }
        let event = self.dialer.as_mut()?.try_recv();
        event.inspect(|event| self.log(event))
    }

    /// A failure is logged once, however often it is repeated.
    fn log(&mut self, event: &DialEvent) {
        let logged = &mut self.failures[self.dialled];
        let DialEvent::Failed(failure) = event else {
            return *logged = None;
        };
        let failure = failure.to_string();
        if logged.as_ref() != Some(&failure) {
            let endpoint = &self.endpoints[self.dialled];
            warn!("cannot connect to {endpoint} yet: {failure}");
            *logged = Some(failure);
        }
    }

    pub async fn close(self) {
        if let Some(dialer) = self.dialer {
            dialer.close().await;
        }
    }
}
