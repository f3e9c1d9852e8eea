//! The connection from an edge to its fog, or from a fog to the cloud.

use fogline_protocol::link::DialEffect;
use fogline_transport::{DialEvent, Dialer, Security, TransportError};

pub struct Upstream {
    endpoints: Vec<String>,
    security: Security,
    dialer: Option<Dialer>,
    /// Whether to give up at once on an endpoint where nothing listens, rather than at the link timeout.
    pub is_impatient: bool,
    /// Framing included.
    pub sent_bytes: u64,
}

impl Upstream {
    /// Refuses now any endpoint that failover would come to later.
    pub fn new(endpoints: Vec<String>, security: Security) -> Result<Self, TransportError> {
        endpoints
            .iter()
            .try_for_each(|endpoint| security.check_dial(endpoint))?;
        Ok(Upstream {
            endpoints,
            security,
            dialer: None,
            is_impatient: false,
            sent_bytes: 0,
        })
    }

    pub async fn apply(&mut self, effects: Vec<DialEffect>) -> Result<(), TransportError> {
        for effect in effects {
            match (effect, &mut self.dialer) {
                (DialEffect::Dial(index), _) => {
                    let endpoint = &self.endpoints[index];
                    self.dialer = Some(match self.is_impatient {
                        true => Dialer::probe(endpoint, &self.security).await?,
                        false => Dialer::connect(endpoint, &self.security).await?,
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
        match &mut self.dialer {
            Some(dialer) => dialer.recv().await,
            None => std::future::pending().await,
        }
    }

    pub fn try_recv(&mut self) -> Option<DialEvent> {
        self.dialer.as_mut()?.try_recv()
    }

    pub async fn close(self) {
        if let Some(dialer) = self.dialer {
            dialer.close().await;
        }
    }
}
