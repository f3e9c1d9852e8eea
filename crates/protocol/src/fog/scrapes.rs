//! Carries the cloud's scrapes to this fog and its edges, and their answers back.
//!
//! Answers have a stream of their own, since a backlog is when an operator most wants to see them.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::Fog;
use crate::delta::Deltas;
use crate::frame::Stream;
use crate::link::Link;
use crate::message::{Scrape, Slot, Status};

/// For the fog itself, and by slot for its edges. It lasts as long as a link.
#[derive(Default)]
pub struct Scrapes {
    /// The nodes that the cloud waits to hear from. Nothing else is passed on.
    wanted: BTreeMap<Option<Slot>, Wanted>,
    sent: BTreeMap<Option<Slot>, Deltas>,
    /// Whether the driver is to give the fog's own status.
    is_own_due: bool,
}

struct Wanted {
    is_urgent: bool,
    status: Option<Bytes>,
    /// While it waits for a frame to ride in, it is fetched again and again.
    next_fetch: Duration,
}

impl Scrapes {
    pub fn forget(&mut self, slot: Slot) {
        self.wanted.remove(&Some(slot));
        self.sent.remove(&Some(slot));
    }

    pub fn take_status(&mut self, slot: Option<Slot>, status: Bytes) {
        if let Some(wanted) = self.wanted.get_mut(&slot) {
            wanted.status = Some(status);
        }
    }

    /// Queues the urgent answers, or all of them if a frame `is_leaving`.
    pub fn send(&mut self, now: Duration, link: &mut Link, is_leaving: bool) {
        if link.queued_bytes(Stream::Scrapes) > 0 {
            return;
        }
        let is_due = |_: &_, wanted: &mut Wanted| {
            wanted.status.is_some() && (wanted.is_urgent || is_leaving)
        };
        for (slot, wanted) in self.wanted.extract_if(.., is_due) {
            let deltas = self.sent.entry(slot).or_default();
            let delta = deltas.encode(wanted.status.unwrap_or_default());
            link.send_by(Stream::Scrapes, &Status { slot, delta }, now);
        }
    }
}

impl Fog {
    pub(super) fn hear_scrape(&mut self, now: Duration, Scrape { slot, is_urgent }: Scrape) {
        if slot.is_none_or(|slot| self.attached_peer(slot).is_some()) {
            let wanted = Wanted {
                is_urgent,
                status: None,
                next_fetch: now,
            };
            self.scrapes.wanted.insert(slot, wanted);
        }
    }

    pub(super) fn fetch_statuses(&mut self, now: Duration) {
        let mut due = Vec::new();
        for (&slot, wanted) in &mut self.scrapes.wanted {
            if now >= wanted.next_fetch {
                wanted.next_fetch = now + self.config.link_timeout;
                due.push(slot);
            }
        }
        for slot in due {
            self.scrapes.is_own_due |= slot.is_none();
            let peer = slot.and_then(|slot| self.attached_peer(slot));
            if let Some(link) = peer.and_then(|peer| self.listening.link_mut(peer)) {
                let (slot, is_urgent) = (None, true);
                link.send(Stream::Scrapes, &Scrape { slot, is_urgent });
            }
        }
    }

    /// Whether [`handle_status`](Self::handle_status) has become due since the last call.
    pub fn poll_scrape(&mut self) -> bool {
        std::mem::take(&mut self.scrapes.is_own_due)
    }

    pub fn handle_status(&mut self, status: Bytes) {
        self.scrapes.take_status(None, status);
    }
}
