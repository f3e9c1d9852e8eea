//! The side of a hop that dials: it keeps trying to have one link.

use std::time::Duration;

use bytes::Bytes;

use super::Link;
use crate::frame::{Body, Frame, Reason, Stream};
use crate::message::Hello;
use crate::packets::{ATTEMPT_BYTES, CONNECTION_BYTES, Framing, Packets};
use fogline_base::encoding;

#[derive(Debug, PartialEq)]
pub enum DialEffect {
    /// Drop the connection, which may be swallowing bytes, and dial the endpoint with this index.
    Dial(usize),
    Send(Bytes),
    /// Drop the connection, and make no other.
    HangUp,
}

pub struct Dialing {
    timeout: Duration,
    /// The longest pause between attempts while nobody answers. Refusals make it ten times that.
    pub(crate) longest_pause: Duration,
    framing: Framing,
    endpoints: usize,
    endpoint: usize,
    random: fastrand::Rng,
    link: Option<Link>,
    opened: Duration,
    /// Since when no attempt has come to anything.
    down_since: Option<Duration>,
    next_attempt: Duration,
    /// When the last link's connection has had time to carry its closing frame.
    hang_up_at: Option<Duration>,
    /// What a carrier would bill, besides the frames that the present link has sent.
    billed: u64,
    effects: Vec<DialEffect>,
}

impl Dialing {
    pub fn new(
        endpoints: usize,
        timeout: Duration,
        longest_pause: Duration,
        framing: Framing,
        seed: u64,
    ) -> Self {
        Dialing {
            timeout,
            longest_pause,
            framing,
            endpoints: endpoints.max(1),
            endpoint: 0,
            random: fastrand::Rng::with_seed(seed),
            link: None,
            opened: Duration::ZERO,
            down_since: None,
            next_attempt: Duration::ZERO,
            hang_up_at: None,
            billed: 0,
            effects: Vec::new(),
        }
    }

    pub fn link(&self) -> Option<&Link> {
        self.link.as_ref()
    }

    pub(crate) fn link_mut(&mut self) -> Option<&mut Link> {
        self.link.as_mut()
    }

    /// The bytes that a carrier would have billed so far, in both directions.
    pub(crate) fn billed(&self) -> u64 {
        self.billed + self.link.as_ref().map_or(0, |link| link.billed)
    }

    /// For connections that ended before they carried a frame.
    pub(crate) fn bill_handshakes(&mut self, count: u32) {
        self.billed += u64::from(count) * CONNECTION_BYTES;
    }

    /// The link sends no more messages once so many more bytes have been billed.
    pub(crate) fn allow(&mut self, bytes: u64) {
        if let Some(link) = &mut self.link {
            link.bill_limit = link.billed.saturating_add(bytes);
        }
    }

    /// Opens a link if there is none, it is time to try, and there is a `hello` to say. Fails if the
    /// link has gone silent.
    pub fn keep_up(
        &mut self,
        now: Duration,
        hello: impl FnOnce() -> Option<Hello>,
    ) -> Result<(), Reason> {
        if let Some(link) = &self.link {
            return match link.liveness.is_silent(now) {
                true => Err(Reason::Silent),
                false => Ok(()),
            };
        }
        if let Some(hello) = (now >= self.next_attempt).then(hello).flatten() {
            let mut link = Link::new(self.random.u32(..), now, self.timeout, self.framing, true);
            let open = link.frame(now, Body::Open(encoding::encode(&hello).into()));
            self.effects
                .extend([DialEffect::Dial(self.endpoint), DialEffect::Send(open)]);
            // The hello is billed only if somebody answers.
            link.billed = ATTEMPT_BYTES;
            (self.link, self.opened, self.hang_up_at) = (Some(link), now, None);
        } else if self.hang_up_at.take_if(|at| now >= *at).is_some() {
            self.effects.push(DialEffect::HangUp);
        }
        Ok(())
    }

    /// When to dial or hang up next, if that is still ahead. A link has only its timeout to meet.
    pub(crate) fn next_step(&self, now: Duration) -> Duration {
        let steps = [Some(self.next_attempt), self.hang_up_at].into_iter();
        let ahead = steps.flatten().filter(|&at| at > now);
        ahead.min().unwrap_or(Duration::MAX)
    }

    /// Frames of earlier links are dropped.
    pub fn receive(&mut self, now: Duration, bytes: &[u8]) -> Result<(), Reason> {
        self.billed += Packets::of(bytes.len(), self.framing).billed();
        let Some(link) = &mut self.link else {
            return Ok(());
        };
        if link.frames_received == 0 {
            self.billed += CONNECTION_BYTES;
        }
        match Frame::decode(bytes)? {
            frame if frame.link == link.id => link.receive(now, frame),
            _ => Ok(()),
        }
    }

    pub fn next_message(&mut self) -> Option<(Stream, Bytes)> {
        self.link.as_mut()?.next_message()
    }

    /// Ends the link, and chooses when and where to try again.
    pub fn close(&mut self, now: Duration, reason: &Reason) {
        let Some(link) = self.link.take() else { return };
        self.billed += link.billed;
        let told = match reason {
            Reason::Leaving | Reason::OverQuota | Reason::Violation(_) => reason.clone(),
            _ => Reason::Reset,
        };
        let has_no_connection = match reason {
            Reason::Disconnected | Reason::Unreachable | Reason::Handshake => true,
            // One that came up after all would pay for a handshake, only to say goodbye.
            Reason::Silent => link.frames_received == 0,
            _ => false,
        };
        if has_no_connection {
            self.effects.push(DialEffect::HangUp);
        } else {
            self.effects
                .push(DialEffect::Send(Frame::close(link.id, told)));
            self.hang_up_at = Some(now + self.timeout / 5);
        }

        let (is_passing, elsewhere) = match reason {
            Reason::Reset | Reason::Hole => (true, false),
            Reason::Silent
            | Reason::Disconnected
            | Reason::Unreachable
            | Reason::Leaving
            | Reason::NoUplink => (true, true),
            _ => (false, true),
        };
        let has_lasted = now.saturating_sub(self.opened) > self.timeout;
        if link.frames_received > 0 && (is_passing || has_lasted) {
            self.down_since = None;
        }
        let down = now.saturating_sub(*self.down_since.get_or_insert(now));
        let pause = match reason {
            _ if is_passing => (down / 20).min(self.longest_pause).max(self.timeout / 50),
            // These end by themselves, or must be seen again to be believed.
            Reason::NameInUse | Reason::NameInDoubt | Reason::Deposed | Reason::OverQuota => {
                (down / 20).min(self.longest_pause).max(self.timeout / 5)
            }
            // Wrong keys last, but a busy listener, or a proxy with nothing behind it, looks the same.
            Reason::Handshake => (down / 10)
                .min(self.longest_pause.saturating_mul(10))
                .max(self.timeout / 5),
            _ => down
                .min(self.longest_pause.saturating_mul(10))
                .max(self.timeout / 5),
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
            link.transmit(now, |frame| self.effects.push(DialEffect::Send(frame)));
        }
        std::mem::take(&mut self.effects)
    }
}
