//! What goes on the uplink, and when.
//!
//! Steps and flushes stay in the pipeline until the link is clear for them, and are merged meanwhile.
//! Reports, totals and answers to scrapes ride along.

use std::time::Duration;

use super::{Fog, Quota};
use crate::frame::{Reason, Stream};
use crate::link::{DialEffect, FRAME_BYTES, answer_delay};
use crate::message::{FogToCloud, Report};
use crate::packets::Packets;
use fogline_scheduler::FogSample;

/// The header of a frame with one message.
const FRAME_HEADER_BYTES: usize = 20;

/// Topics that wait longer than this for the pace are held back.
const TOPIC_SECONDS: f64 = 0.1;

/// Room for the last report of a fog that has used up its quota.
const FAREWELL_BYTES: u64 = 1;

impl Fog {
    pub(super) fn transmit(&mut self, now: Duration) -> Vec<DialEffect> {
        // A busy broker must also be back soon after a restarted cloud, or its topics start afresh.
        let short = answer_delay(self.config.link_timeout).min(self.config.keepalive);
        let (keepalive, pause) = match self.broker.is_busy {
            true if self.is_heading_over_quota() => (self.config.keepalive, short),
            true => (short, short),
            false => (self.config.keepalive, self.config.keepalive / 4),
        };
        self.dialing.longest_pause = pause;
        if let Some(link) = self.dialing.link_mut() {
            link.set_keepalive(now, keepalive);
        }
        let mut effects = Vec::new();
        loop {
            let has_answer = self
                .dialing
                .link()
                .is_some_and(|link| link.received_bytes(Stream::Rows) > 0);
            if self.count_quota(now) == Some(0) && has_answer {
                effects.extend(self.stop_for_quota(now));
            }
            self.release_rows(now);
            self.add_riders(now);
            let more = self.dialing.take_effects(now);
            if more.is_empty() {
                return effects;
            }
            effects.extend(more);
        }
    }

    /// Gives the bytes that are left, if there is a quota.
    pub(super) fn count_quota(&mut self, now: Duration) -> Option<u64> {
        let quota = self.quota.as_mut()?;
        quota.count(now, self.dialing.billed());
        self.dialing.allow(quota.bytes_left());
        Some(quota.bytes_left())
    }

    /// Says why, and hangs up. The edges keep all that the cloud has not checkpointed.
    fn stop_for_quota(&mut self, now: Duration) -> Vec<DialEffect> {
        if let Some(link) = self.dialing.link_mut() {
            Stream::ALL.into_iter().for_each(|own| link.clear(own));
            link.set_pace(None);
        }
        self.dialing.allow(FAREWELL_BYTES);
        self.report(now);
        let effects = self.dialing.take_effects(now);
        self.handle_cloud_close(now, Reason::OverQuota);
        (self.quota.iter_mut()).for_each(|quota| quota.note_check_in(now));
        effects
    }

    fn is_heading_over_quota(&self) -> bool {
        self.quota.as_ref().is_some_and(Quota::is_heading_over)
    }

    pub(super) fn is_batching(&self, now: Duration) -> bool {
        (self.quota.as_ref()).is_some_and(|quota| quota.should_batch(now))
    }

    fn release_rows(&mut self, now: Duration) {
        let is_batching = self.is_batching(now);
        let (Some(uplink), Some(link)) = (&mut self.uplink, self.dialing.link_mut()) else {
            return;
        };
        link.advance(now);
        let pipeline = &mut uplink.pipeline;
        let is_due = pipeline.has_news(now) && (!is_batching || pipeline.is_pressing());
        let totals_due = uplink.totals_due.is_some_and(|due| due <= now) && !is_batching;
        let is_leaving = is_due || totals_due || link.is_sending(now);
        if !(is_leaving && link.is_clear(Stream::Rows) || self.is_stopping) {
            return;
        }
        if totals_due {
            uplink.totals_wait = (2 * uplink.totals_wait).min(self.config.keepalive);
        }
        uplink.totals_due = None;
        for (slot, totals) in std::mem::take(&mut uplink.totals) {
            link.send_by(Stream::Rows, &FogToCloud::Totals(slot, totals), now);
        }
        let messages = pipeline.take_messages(now, &mut self.counters);
        (messages.iter()).for_each(|message| link.send(Stream::Rows, message));
        if let Some(quota) = self.quota.as_mut().filter(|_| !messages.is_empty()) {
            quota.note_burst(now);
        }
    }

    fn add_riders(&mut self, now: Duration) {
        let (is_batching, has_backlog) = (self.is_batching(now), self.has_backlog(now));
        let (Some(uplink), Some(link)) = (&mut self.uplink, self.dialing.link_mut()) else {
            return;
        };
        let reports = &mut uplink.reports;
        let is_due = reports.is_due(now, link, &self.counters, has_backlog) && !is_batching;
        let is_leaving = link.is_sending(now);
        let is_due = is_due || is_leaving && reports.may_ride(now, link);
        self.scrapes.send(now, link, is_leaving);
        if is_due && link.queued_bytes(Stream::Control) == 0 {
            self.report(now);
        }
    }

    /// What waits for the link, and not for other rows to share its packets.
    pub(super) fn backlog_bytes(&self, now: Duration) -> u64 {
        let (Some(uplink), Some(link)) = (&self.uplink, self.dialing.link()) else {
            return 0;
        };
        let is_waiting = !self.is_batching(now) && !link.is_clear(Stream::Rows);
        link.backlog_bytes() + u64::from(is_waiting) * uplink.pipeline.pending_bytes()
    }

    fn has_backlog(&self, now: Duration) -> bool {
        self.backlog_bytes(now) > FRAME_BYTES as u64 || self.topic_backlog_bytes() > 0
    }

    /// Beyond what is about to leave: a frame, or less at a low pace.
    fn topic_backlog_bytes(&self) -> u64 {
        self.dialing.link().map_or(0, |link| {
            let soon = link.pace().map_or(f64::MAX, |pace| pace * TOPIC_SECONDS);
            let queued = link.queued_bytes(Stream::Topics) + link.queued_bytes(Stream::Relay);
            queued.saturating_sub(soon.min(FRAME_BYTES as f64) as u64)
        })
    }

    /// A report overtakes queued data, since a backlog is when the scheduler needs it most.
    fn report(&mut self, now: Duration) {
        let (backlog_bytes, has_backlog) = (self.backlog_bytes(now), self.has_backlog(now));
        let topic_backlog_bytes = self.topic_backlog_bytes();
        let topics_fall_behind = topic_backlog_bytes > 0 && self.broker.is_falling_behind;
        let (Some(uplink), Some(link)) = (&mut self.uplink, self.dialing.link_mut()) else {
            return;
        };
        let reports = &mut uplink.reports;
        let Some(capacity) = reports.capacity else {
            return;
        };
        let rest = uplink.pipeline.take_sample(now, capacity.memory_bytes);
        self.meters.add_samples([&rest], capacity.speed);
        reports.half.merge(&rest);
        let (before, counters) = (reports.last.counters, self.counters);
        let report = Report {
            welcomes: uplink.welcomes,
            sample: FogSample {
                half: std::mem::take(&mut reports.half),
                capacity,
                backlog_bytes,
                topic_backlog_bytes,
                topics_fall_behind,
                arrivals: std::mem::take(&mut uplink.arrivals),
                frame_bytes: Packets::of(FRAME_HEADER_BYTES, self.config.framing).bytes() as u32,
            },
            unusable_batches: counters.unusable_batches - before.unusable_batches,
            expression_failures: counters.expression_failures - before.expression_failures,
            quota: self.quota.as_ref().map(|quota| quota.status()),
        };
        link.send_by(Stream::Control, &report, now);
        reports.note_sent(now, link, counters, has_backlog);
    }
}
