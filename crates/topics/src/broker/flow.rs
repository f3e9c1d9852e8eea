//! Backpressure, from a subscriber's broker through a topic's home to its publishers.
//!
//! A home stops processing a topic while the path to one of its subscribers' brokers is full. While the
//! topic's queue is full, it gives other brokers no credit for it. A broker without credit, or with a full
//! queue or path of its own, holds that topic's publishers back.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Broker, CONGESTED_BYTES, PATIENCE, Topic};
use crate::message::{PeerMessage, Session, moment};
use crate::{Block, Processing, StreamId};

/// What one broker may have on its way to a topic: at least, which it has without asking, and at most.
const WINDOW_BYTES: (usize, usize) = (16_000, 1_000_000);
/// A sender counts as active for at least this long after it was given credit.
const ACTIVE_SPAN: Duration = Duration::from_secs(60);

/// In bytes. Past either, a queue counts as full once it has more than an even share.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For the queues of the topics that live here.
    pub queues: usize,
    /// For what is on its way to other brokers.
    pub transit: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let (queues, transit) = (32_000_000, 32_000_000);
        Limits { queues, transit }
    }
}

/// Counts the bytes that this broker has sent to a topic's homes.
pub(super) struct Credit {
    pub sent: u64,
    through: u64,
    /// Where half of what the last answer left is spent.
    ask_at: u64,
    /// When it asked, if it awaits an answer.
    asked: Option<Duration>,
}

impl Default for Credit {
    fn default() -> Self {
        let window = WINDOW_BYTES.0 as u64;
        Credit {
            sent: 0,
            through: window,
            ask_at: window / 2,
            asked: None,
        }
    }
}

impl Credit {
    pub fn is_spent(&self) -> bool {
        self.sent >= self.through
    }

    pub fn is_awaited(&self) -> bool {
        self.asked.is_some()
    }
}

/// The brokers and topics that have had credit of late, and so share the queues' limit.
#[derive(Default)]
pub(super) struct ActiveSenders {
    since: Duration,
    now: BTreeSet<(Session, StreamId)>,
    before: usize,
}

impl ActiveSenders {
    fn count_with(&mut self, now: Duration, origin: Session, stream: StreamId) -> usize {
        if now - self.since > ACTIVE_SPAN {
            (self.since, self.before) = (now, std::mem::take(&mut self.now).len());
        }
        self.now.insert((origin, stream));
        self.now.len().max(self.before)
    }
}

impl Broker {
    /// Whether publishers of this topic must wait.
    pub fn is_congested(&self, name: &[u8]) -> bool {
        let Some(topic) = self.streams.get(name).and_then(|id| self.topics.get(id)) else {
            return self.blocking_peer(name).is_some();
        };
        match topic.assignment.home {
            home if home == self.session() || topic.home.is_some() => self.is_queue_full(topic),
            home => topic.credit.is_spent() || self.peers.is_full(home, self.limits.transit),
        }
    }

    fn is_queue_full(&self, topic: &Topic) -> bool {
        let own = topic.home.as_ref().map_or(0, |home| home.queued_bytes);
        let (queues, total) = (self.limits.queues, self.queued_bytes);
        // Any number of topics may be waiting for their handoffs.
        let early = (queues / self.topics.len().max(1)).clamp(WINDOW_BYTES.0, CONGESTED_BYTES);
        own > CONGESTED_BYTES
            || topic.early_bytes > early
            || total > queues && own > queues / self.homed.max(1)
            || total > 2 * queues && (own > 0 || topic.processing != Processing::None)
    }

    /// Each window can be passed by one block. If those add up, other brokers must send everything again later.
    pub(super) fn is_overfull(&self) -> bool {
        self.queued_bytes > 3 * self.limits.queues
    }

    /// A broker that wants this topic, and is taking it more slowly than it comes.
    pub(super) fn blocking_peer(&self, name: &[u8]) -> Option<Session> {
        let mut peers = self.peers.interest.matching(name).into_iter();
        peers.find(|&peer| self.is_blocking(peer))
    }

    fn is_blocking(&self, peer: Session) -> bool {
        self.peers.is_full(peer, self.limits.transit) && !self.peers.has_stalled(peer)
    }

    /// Whether any topic's output, or a result of the job, waits for room.
    pub fn has_waiting(&self) -> bool {
        !self.paused.is_empty() || self.uplink.has_results()
    }

    /// What its queues hold, in bytes.
    pub fn memory_bytes(&self) -> usize {
        self.queued_bytes + self.stray_bytes + self.peers.total_backlog()
    }

    /// Topics take turns at a path that has room again.
    pub(super) fn resume_paused(&mut self, now: Duration) {
        for peer in Vec::from_iter(self.paused.keys().copied()) {
            while !self.is_blocking(peer)
                && let Some(stream) = self.paused.get_mut(&peer).and_then(|own| own.pop_front())
            {
                if let Some(home) = self.home_mut(stream) {
                    home.is_paused = false;
                    self.work(now, stream);
                }
            }
        }
        self.paused.retain(|_, streams| !streams.is_empty());
    }

    /// The request is a publish with no messages, so it follows those before it wherever the topic goes.
    pub(super) fn ask_for_credit(&mut self, now: Duration, stream: StreamId) {
        let Some(topic) = self.topics.get_mut(&stream) else {
            return;
        };
        let credit = &mut topic.credit;
        let may_be_lost =
            |asked| now - asked > PATIENCE && !self.peers.has_stalled(topic.assignment.home);
        if credit.sent >= credit.ask_at && credit.asked.is_none_or(may_be_lost) {
            credit.asked = Some(now);
            let sent = Some(credit.sent);
            self.send_home(now, stream, moment(now), Block::default(), sent);
        }
    }

    pub(super) fn grant_credit(&mut self, now: Duration, stream: StreamId) {
        let Some(topic) = self.topics.get(&stream) else {
            return;
        };
        let is_asked = (topic.home.as_ref()).is_some_and(|home| !home.credit_requests.is_empty());
        if !is_asked || self.is_queue_full(topic) {
            return;
        }
        let requests = self.home_mut(stream).map(|home| &mut home.credit_requests);
        for (origin, sent) in requests.map(std::mem::take).unwrap_or_default() {
            // The first to ask get more than an even share, so only a part is shared out.
            let share = self.limits.queues / 4 / self.senders.count_with(now, origin, stream);
            let window = share.clamp(WINDOW_BYTES.0, WINDOW_BYTES.1) as u64;
            let through = sent.saturating_add(window);
            match origin == self.session() {
                true => self.take_credit(now, stream, through),
                false => (self.peers).send(origin, &PeerMessage::Credit { stream, through }),
            }
        }
    }

    pub(super) fn take_credit(&mut self, now: Duration, stream: StreamId, through: u64) {
        if let Some(Topic { credit, .. }) = self.topics.get_mut(&stream) {
            credit.through = credit.through.max(through);
            let left = credit.through.saturating_sub(credit.sent);
            (credit.ask_at, credit.asked) = (credit.through - left / 2, None);
            self.ask_for_credit(now, stream);
        }
    }
}
