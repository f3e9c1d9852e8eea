//! The side of a hop that dials: it keeps trying to have one link.

use std::time::Duration;

use bytes::Bytes;

use super::Link;
use crate::frame::{Body, Frame, Reason};
use crate::message::Hello;
use fogline_base::encoding;

#[derive(Debug, PartialEq)]
pub enum DialEffect {
    /// Drop the connection, which may be swallowing bytes, and dial the endpoint with this index.
    Dial(usize),
    Send(Bytes),
}

pub struct Dialing {
    timeout: Duration,
    endpoints: usize,
    endpoint: usize,
    random: fastrand::Rng,
    link: Option<Link>,
    next_attempt: Duration,
    effects: Vec<DialEffect>,
}

impl Dialing {
    pub fn new(endpoints: usize, timeout: Duration, seed: u64) -> Self {
        Dialing {
            timeout,
            endpoints: endpoints.max(1),
            endpoint: 0,
            random: fastrand::Rng::with_seed(seed),
            link: None,
            next_attempt: Duration::ZERO,
            effects: Vec::new(),
        }
    }

    pub fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut Link> {
        self.link.as_mut()
    }

    /// Opens a link if there is none and it is time to try. Fails if the link has gone silent.
    pub fn keep_up(&mut self, now: Duration, hello: impl FnOnce() -> Hello) -> Result<(), Reason> {
        match &self.link {
            Some(link) if link.is_silent(now) => return Err(Reason::Silent),
            None if now >= self.next_attempt => {
                let mut link = Link::new(self.random.u32(..), now, self.timeout);
                let open = link.frame(now, Body::Open(encoding::encode(&hello()).into()));
                self.effects
                    .extend([DialEffect::Dial(self.endpoint), DialEffect::Send(open)]);
                self.link = Some(link);
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the message that this frame completes. Frames of earlier links are dropped.
    pub fn receive(&mut self, now: Duration, bytes: &[u8]) -> Result<Option<Bytes>, Reason> {
        let Some(link) = &mut self.link else {
            return Ok(None);
        };
        let frame = Frame::decode(bytes)?;
        if frame.link == link.id {
            link.receive(now, frame)
        } else {
            Ok(None)
        }
    }

    /// Ends the link, and chooses when and where to try again.
    pub fn close(&mut self, now: Duration, reason: &Reason) {
        let Some(link) = self.link.take() else { return };
        let told = match reason {
            Reason::Leaving | Reason::Violation(_) => reason.clone(),
            _ => Reason::Reset,
        };
        self.effects
            .push(DialEffect::Send(Frame::close(link.id, told)));
        let (pause, elsewhere) = match reason {
            Reason::Reset | Reason::Hole => (self.timeout / 50, false),
            Reason::Silent | Reason::Disconnected | Reason::Leaving | Reason::NoUplink => {
                (self.timeout / 50, true)
            }
            _ => (self.timeout / 5, true),
        };
        // Jitter keeps a fleet from redialling in step.
        self.next_attempt = now + pause.mul_f64(0.5 + self.random.f64());
        if elsewhere {
            self.endpoint = (self.endpoint + 1) % self.endpoints;
        }
    }

    pub(crate) fn take_effects(&mut self, now: Duration) -> Vec<DialEffect> {
        // Until the peer answers, heartbeats would only pile up behind the hello.
        if let Some(link) = self.link.as_mut().filter(|link| link.frames_received > 0) {
            link.transmit(now, true, |frame| {
                self.effects.push(DialEffect::Send(frame))
            });
        }
        std::mem::take(&mut self.effects)
    }
}
