//! Carries the cloud's scrapes to this fog and its edges, and their answers back.
//!
//! Answers overtake queued data, since a backlog is when an operator most wants to see them.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Fog;
use crate::frame::Reason;
use crate::link::Link;
use crate::message::{FogToCloud, FogToEdge, MAX_STATUS_BYTES, Slot};

/// The nodes that the cloud waits to hear from. Nothing else is passed on, so an edge cannot use
/// answers to get round its credit.
#[derive(Default)]
pub struct Scrapes {
    own: bool,
    edges: BTreeSet<Slot>,
}

impl Scrapes {
    pub fn forget(&mut self, slot: Slot) {
        self.edges.remove(&slot);
    }
}

impl Fog {
    pub(super) fn hear_scrape(&mut self, slot: Option<Slot>) {
        let peer = slot.and_then(|slot| self.attached_peer(slot));
        let Some(uplink) = &mut self.uplink else {
            return;
        };
        uplink.scrapes.own |= slot.is_none();
        if let Some((slot, peer)) = slot.zip(peer) {
            uplink.scrapes.edges.insert(slot);
            self.listening.send(peer, &FogToEdge::Scrape);
        }
    }

    pub(super) fn pass_status_on(&mut self, slot: Slot, status: Bytes) -> Result<(), Reason> {
        let (Some(uplink), Some(link)) = (&mut self.uplink, self.dialing.link_mut()) else {
            return Ok(());
        };
        if status.len() > MAX_STATUS_BYTES {
            return Err(Reason::violation("a status is over its size limit"));
        }
        if uplink.scrapes.edges.remove(&slot) {
            link.send_urgent(&FogToCloud::Status(Some(slot), status));
        }
        Ok(())
    }

    /// Whether the cloud has asked for [`send_status`](Self::send_status) since the last call.
    pub fn poll_scrape(&mut self) -> bool {
        let is_clear = !self.dialing.link().is_some_and(Link::has_urgent);
        let uplink = self.uplink.as_mut().filter(|_| is_clear);
        uplink.is_some_and(|uplink| std::mem::take(&mut uplink.scrapes.own))
    }

    pub fn send_status(&mut self, status: Bytes) {
        if let (Some(_), Some(link)) = (&self.uplink, self.dialing.link_mut()) {
            link.send_urgent(&FogToCloud::Status(None, status));
        }
    }
}
