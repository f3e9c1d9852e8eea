//! Carries the broker's messages on the fog's link.

use std::time::Duration;

use super::Fog;
use crate::frame::Stream;
use fogline_topics::message::{TopicFrame, UplinkEffect, UplinkEvent};

/// The broker is told how far its relayed packets have left in steps of this many bytes.
const RELAY_STEP_BYTES: u64 = 16_000;

/// While so much of its reports waits for a slow link, later ones are dropped.
const MAX_REPORT_BYTES: u64 = 64_000;

#[derive(Default)]
pub struct BrokerLink {
    pub events: Vec<UplinkEvent>,
    /// The link that the broker has been told of, and how much of its relay stream has left.
    open: Option<(u32, u64)>,
    /// Whether anyone would suffer from a dead link that goes unnoticed.
    pub is_busy: bool,
    pub is_falling_behind: bool,
    /// When a packet was last relayed, either way.
    pub last_relayed: Option<Duration>,
}

impl BrokerLink {
    pub fn open(&mut self, link: u32) {
        if self.open.is_none() {
            self.open = Some((link, 0));
            self.events.push(UplinkEvent::Opened(link));
        }
    }

    pub fn close(&mut self) {
        self.events
            .extend(self.open.take().map(|_| UplinkEvent::Closed));
    }

    pub fn hear(&mut self, now: Duration, frame: TopicFrame) {
        if let TopicFrame::Relayed(_) = frame {
            self.last_relayed = Some(now);
        }
        self.events.push(UplinkEvent::Frame(frame));
    }
}

impl Fog {
    pub fn handle_broker(&mut self, now: Duration, effect: UplinkEffect) {
        self.idle.note_event(now);
        let open = self.broker.open.map(|(id, _)| id);
        match (effect, self.dialing.link_mut()) {
            (UplinkEffect::Busy(is_busy), _) => self.broker.is_busy = is_busy,
            (UplinkEffect::FallingBehind(is_so), _) => self.broker.is_falling_behind = is_so,
            (UplinkEffect::Report(..), Some(link))
                if link.queued_bytes(Stream::Topics) > MAX_REPORT_BYTES => {}
            (UplinkEffect::Send(id, frame) | UplinkEffect::Report(id, frame), Some(link))
                if Some(id) == open =>
            {
                if let TopicFrame::Relayed(_) = frame {
                    self.broker.last_relayed = Some(now);
                }
                link.forward(frame);
            }
            _ => {}
        }
    }

    /// What the broker must be told, in order.
    pub fn poll_broker_events(&mut self) -> Vec<UplinkEvent> {
        if let (Some((_, told)), Some(link)) = (&mut self.broker.open, self.dialing.link())
            && link.sent_bytes(Stream::Relay) >= *told + RELAY_STEP_BYTES
        {
            *told = link.sent_bytes(Stream::Relay);
            self.broker.events.push(UplinkEvent::Relayed(*told));
        }
        std::mem::take(&mut self.broker.events)
    }
}
