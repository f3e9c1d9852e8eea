//! The side of a hop that listens: one link for each connected peer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;

use super::Link;
use crate::frame::{Body, Frame, Reason};
use crate::message::Hello;
use fogline_base::encoding;

/// The transport's number for one connection.
pub type PeerId = u64;

/// A peer that lets this much pile up has stopped reading.
const MAX_QUEUED_BYTES: u64 = 2 * super::MAX_MESSAGE_BYTES as u64;

/// Every link's timers are looked at in one sweep. Each link makes sweeps this much rarer, so that
/// the cost of an event does not grow with their number.
const SWEEP_SPACING: Duration = Duration::from_micros(250);
const LONGEST_SWEEP_SPACING: Duration = Duration::from_millis(40);

pub enum Arrival {
    /// The peer has a new link, in place of any that it had. Its name matches its key.
    Opened(Hello),
    Message(Bytes),
    /// The peer's link has ended.
    Closed(Reason),
    /// The frame was not part of any link, and the peer has been told why.
    Refused(Reason),
}

pub struct Listening {
    timeout: Duration,
    links: BTreeMap<PeerId, Link>,
    outgoing: Vec<(PeerId, Bytes)>,
    /// The links that have been heard from or written to since frames were last taken.
    stirred: BTreeSet<PeerId>,
    next_sweep: Duration,
    was_accepting: bool,
}

/// Names become metric labels, file names, parts of URLs and log text.
pub fn is_valid_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

impl Listening {
    pub fn new(timeout: Duration) -> Self {
        Listening {
            timeout,
            links: BTreeMap::new(),
            outgoing: Vec::new(),
            stirred: BTreeSet::new(),
            next_sweep: Duration::ZERO,
            was_accepting: true,
        }
    }

    /// `key_name` is the name that the peer's key belongs to, if keys are in use.
    pub fn receive(
        &mut self,
        now: Duration,
        peer: PeerId,
        key_name: Option<&str>,
        bytes: &[u8],
    ) -> Option<Arrival> {
        let frame = match Frame::decode(bytes) {
            Ok(frame) => frame,
            Err(reason) => return Some(self.refuse(peer, 0, reason)),
        };
        self.stirred.insert(peer);
        match (self.links.get_mut(&peer), &frame.body) {
            (Some(link), _) if link.id == frame.link => match link.receive(now, frame) {
                Ok(message) => message.map(Arrival::Message),
                Err(reason) => {
                    self.close(now, peer, reason.clone());
                    Some(Arrival::Closed(reason))
                }
            },
            (_, Body::Open(hello)) => Some(match check_hello(hello, key_name) {
                Ok(hello) => {
                    let link = Link {
                        frames_received: 1,
                        ..Link::new(frame.link, now, self.timeout)
                    };
                    self.links.insert(peer, link);
                    Arrival::Opened(hello)
                }
                Err(reason) => self.refuse(peer, frame.link, reason),
            }),
            (Some(_), _) | (None, Body::Close(_)) => None,
            // This side has restarted or given up on the link: save the peer its timeout.
            (None, _) => {
                self.outgoing
                    .push((peer, Frame::close(frame.link, Reason::Reset)));
                None
            }
        }
    }

    fn refuse(&mut self, peer: PeerId, link: u32, reason: Reason) -> Arrival {
        self.outgoing
            .push((peer, Frame::close(link, reason.clone())));
        Arrival::Refused(reason)
    }

    pub fn send(&mut self, peer: PeerId, message: &impl Serialize) {
        if let Some(link) = self.links.get_mut(&peer) {
            link.send(message);
            self.stirred.insert(peer);
        }
    }

    /// Ends a peer's link, after what is queued for it as far as credit allows.
    pub fn close(&mut self, now: Duration, peer: PeerId, reason: Reason) {
        if let Some(mut link) = self.links.remove(&peer) {
            link.transmit(now, false, |frame| self.outgoing.push((peer, frame)));
            self.outgoing.push((peer, Frame::close(link.id, reason)));
        }
    }

    /// The peers that have stopped sending or stopped reading. To be asked just before
    /// [`take_frames`](Self::take_frames), with the same time.
    pub fn stalled(&self, now: Duration) -> Vec<PeerId> {
        if now < self.next_sweep {
            return Vec::new();
        }
        let stalled = |link: &Link| link.is_silent(now) || link.queued_bytes() > MAX_QUEUED_BYTES;
        self.links
            .iter()
            .filter(|(_, link)| stalled(link))
            .map(|(&peer, _)| peer)
            .collect()
    }

    /// While not `accepting`, peers get heartbeats but no new credit.
    pub fn take_frames(&mut self, now: Duration, accepting: bool) -> Vec<(PeerId, Bytes)> {
        if !std::mem::replace(&mut self.was_accepting, accepting) && accepting {
            self.stirred.extend(self.links.keys());
        }
        if now >= self.next_sweep {
            let spacing = SWEEP_SPACING * self.links.len() as u32;
            self.next_sweep = now + spacing.min(LONGEST_SWEEP_SPACING);
            self.stirred.extend(self.links.keys());
        }
        while let Some(peer) = self.stirred.pop_first() {
            if let Some(link) = self.links.get_mut(&peer) {
                link.transmit(now, accepting, |frame| self.outgoing.push((peer, frame)));
            }
        }
        std::mem::take(&mut self.outgoing)
    }
}

fn check_hello(bytes: &[u8], key_name: Option<&str>) -> Result<Hello, Reason> {
    let hello: Hello = encoding::decode(bytes)?;
    if !is_valid_name(hello.name()) {
        Err(Reason::BadName)
    } else if key_name.is_some_and(|owner| owner != hello.name()) {
        Err(Reason::WrongName)
    } else {
        Ok(hello)
    }
}
