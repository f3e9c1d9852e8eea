//! The side of a hop that listens: one link for each connected peer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use tracing::{debug, warn};

use super::Link;
use crate::frame::{Body, Frame, Reason, Stream};
use crate::message::Hello;
use crate::packets::Framing;
use fogline_base::encoding;

/// The transport's number for one connection.
pub type PeerId = u64;

/// A peer that lets this much pile up has stopped reading.
const MAX_QUEUED_BYTES: u64 = 2 * super::MAX_MESSAGE_BYTES as u64;

/// Every link's timers are looked at in one sweep. Each link makes sweeps this much rarer, so that
/// the cost of an event does not grow with their number.
const SWEEP_SPACING: Duration = Duration::from_micros(250);
const LONGEST_SWEEP_SPACING: Duration = Duration::from_millis(40);

/// Peers are told the time at once when the cloud's clock has moved this far from what they heard.
pub(crate) const CLOCK_STEP_MICROS: u64 = 1_000_000;

/// One refusal is logged at most this often, since its peer keeps trying.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(600);
const MAX_LOGGED_REFUSALS: usize = 10_000;

pub enum Arrival {
    /// The peer has a new link, in place of any that it had. Its name matches its key.
    Opened(Hello),
    /// The link may have new [messages](Listening::next_message).
    Data,
    /// The peer's link has ended.
    Closed(Reason),
    /// The frame was not part of any link. The peer has been told why, and so has the log.
    Refused,
}

pub struct Listening {
    timeout: Duration,
    framing: Framing,
    /// The cloud's clock less ours, in microseconds.
    clock_offset: Option<i64>,
    /// The refusals that have been logged of late, and since when.
    refusals: (BTreeSet<String>, Duration),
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
    pub fn new(timeout: Duration, framing: Framing) -> Self {
        Listening {
            timeout,
            framing,
            clock_offset: None,
            refusals: Default::default(),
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
            Err(reason) => return Some(self.refuse(now, peer, 0, key_name, bytes, reason)),
        };
        self.stirred.insert(peer);
        match (self.links.get_mut(&peer), &frame.body) {
            (Some(link), _) if link.id == frame.link => match link.receive(now, frame) {
                Ok(()) => Some(Arrival::Data),
                Err(reason) => {
                    self.close(now, peer, reason.clone());
                    Some(Arrival::Closed(reason))
                }
            },
            (_, Body::Open(hello)) => Some(match check_hello(hello, key_name) {
                Ok(hello) => {
                    let mut link = Link {
                        frames_received: 1,
                        clock: self.clock_offset.map(|offset| (offset, now)),
                        ..Link::new(frame.link, now, self.timeout, self.framing, false)
                    };
                    link.liveness.answer_by(now);
                    self.links.insert(peer, link);
                    Arrival::Opened(hello)
                }
                Err(reason) => self.refuse(now, peer, frame.link, key_name, bytes, reason),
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

    fn refuse(
        &mut self,
        now: Duration,
        peer: PeerId,
        link: u32,
        key_name: Option<&str>,
        frame: &[u8],
        reason: Reason,
    ) -> Arrival {
        let name = key_name.map(str::to_owned).or_else(|| Frame::sender(frame));
        let name = name.filter(|name| is_valid_name(name));
        self.log_refusal(now, name.as_deref().unwrap_or("a peer"), &reason);
        self.outgoing.push((peer, Frame::close(link, reason)));
        Arrival::Refused
    }

    pub(crate) fn log_refusal(&mut self, now: Duration, who: &str, reason: &Reason) {
        let (logged, since) = &mut self.refusals;
        if now.saturating_sub(*since) >= REFUSAL_INTERVAL {
            (*logged, *since) = (BTreeSet::new(), now);
        }
        let line = format!("turned {who} away: {reason}");
        match logged.len() < MAX_LOGGED_REFUSALS && logged.insert(line.clone()) {
            true => warn!("{line}"),
            false => debug!("{line}"),
        }
    }

    pub fn link(&self, peer: PeerId) -> Option<&Link> {
        self.links.get(&peer)
    }

    /// To queue messages on.
    pub(crate) fn link_mut(&mut self, peer: PeerId) -> Option<&mut Link> {
        self.stirred.insert(peer);
        self.links.get_mut(&peer)
    }

    pub fn next_message(&mut self, peer: PeerId) -> Option<(Stream, Bytes)> {
        self.links.get_mut(&peer)?.next_message()
    }

    /// On the rows stream, [at once](Link::send).
    pub fn send(&mut self, peer: PeerId, message: &impl Serialize) {
        if let Some(link) = self.link_mut(peer) {
            link.send(Stream::Rows, message);
        }
    }

    /// On the rows stream, [in a frame that leaves anyway](Link::send_by) or else at `due`.
    pub(crate) fn send_by(&mut self, peer: PeerId, message: &impl Serialize, due: Duration) {
        if let Some(link) = self.link_mut(peer) {
            link.send_by(Stream::Rows, message, due);
        }
    }

    /// Makes a peer answer or time out, however quiet its link.
    pub(crate) fn probe(&mut self, peer: PeerId) {
        if let Some(link) = self.link_mut(peer) {
            link.is_probing = true;
        }
    }

    /// `wall` is the cloud's clock in microseconds since 1970, which frames then carry to the peers.
    pub(crate) fn set_time(&mut self, now: Duration, wall: i64) {
        let offset = wall.saturating_sub(now.as_micros() as i64);
        let known = self.clock_offset.replace(offset);
        let has_jumped = known.is_none_or(|known| known.abs_diff(offset) > CLOCK_STEP_MICROS);
        for link in self.links.values_mut() {
            let due = link.clock.filter(|_| !has_jumped).map(|(_, due)| due);
            link.clock = Some((offset, due.unwrap_or(now)));
            if has_jumped {
                link.liveness.answer_by(now);
            }
        }
    }

    /// Ends a peer's link, after what is queued for it as far as credit allows.
    pub fn close(&mut self, now: Duration, peer: PeerId, reason: Reason) {
        if let Some(mut link) = self.links.remove(&peer) {
            if Stream::ALL.iter().any(|&own| link.queued_bytes(own) > 0) {
                link.liveness.answer_by(now);
            }
            link.transmit(now, |frame| self.outgoing.push((peer, frame)));
            self.outgoing.push((peer, Frame::close(link.id, reason)));
        }
    }

    /// The peers that have stopped sending or stopped reading. To be asked just before
    /// [`take_frames`](Self::take_frames), with the same time.
    pub fn stalled(&self, now: Duration) -> Vec<PeerId> {
        if now < self.next_sweep || self.has_stalled(now) {
            return Vec::new();
        }
        let queued = |link: &Link| {
            Stream::ALL
                .map(|own| link.queued_bytes(own))
                .iter()
                .sum::<u64>()
        };
        let stalled = |link: &Link| link.liveness.is_silent(now) || queued(link) > MAX_QUEUED_BYTES;
        self.links
            .iter()
            .filter(|(_, link)| stalled(link))
            .map(|(&peer, _)| peer)
            .collect()
    }

    /// Whether this node has been stopped or swapped out. Its peers' frames may be waiting to be read.
    fn has_stalled(&self, now: Duration) -> bool {
        now.saturating_sub(self.next_sweep) > self.timeout / 2
    }

    /// While not `accepting`, peers get answers but no new credit for rows.
    pub fn take_frames(&mut self, now: Duration, accepting: bool) -> Vec<(PeerId, Bytes)> {
        if !std::mem::replace(&mut self.was_accepting, accepting) && accepting {
            self.stirred.extend(self.links.keys());
        }
        if self.has_stalled(now) {
            (self.links.values_mut()).for_each(|link| link.liveness.forgive(now));
        }
        if now >= self.next_sweep {
            let spacing = SWEEP_SPACING * self.links.len() as u32;
            self.next_sweep = now + spacing.min(LONGEST_SWEEP_SPACING);
            self.stirred.extend(self.links.keys());
        }
        while let Some(peer) = self.stirred.pop_first() {
            if let Some(link) = self.links.get_mut(&peer) {
                link.is_accepting = accepting;
                link.transmit(now, |frame| self.outgoing.push((peer, frame)));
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
