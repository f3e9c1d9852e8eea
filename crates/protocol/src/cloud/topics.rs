//! Carries the topic controller's messages on the fogs' links.

use super::Cloud;
use crate::frame::Stream;
use crate::link::PeerId;
use fogline_topics::message::{LinkEvent, TopicFrame};

/// Past this a slow fog's packets are dropped, and their channels send them again.
const MAX_RELAYED_BYTES: u64 = 8_000_000;

impl Cloud {
    /// What the topic controller must be told, in order.
    pub fn poll_topic_events(&mut self) -> Vec<(PeerId, LinkEvent)> {
        std::mem::take(&mut self.topic_events)
    }

    pub fn send_to_broker(&mut self, peer: PeerId, frame: TopicFrame) {
        if let Some(link) = self.listening.link_mut(peer)
            && (matches!(frame, TopicFrame::Control(_))
                || link.queued_bytes(Stream::Relay) < MAX_RELAYED_BYTES)
        {
            link.forward(frame);
        }
    }
}
