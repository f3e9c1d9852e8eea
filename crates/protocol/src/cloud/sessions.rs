//! The fogs that have a link: how they join and leave, and where their frames go.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use tracing::{info, warn};

use super::Cloud;
use super::copy::FogCopy;
use super::scrapes::Answers;
use crate::frame::{Reason, Stream};
use crate::link::{Arrival, Link, PeerId};
use crate::message::{CloudToFog, FogHello, FogToCloud, Hello};
use crate::packets::Packets;
use crate::status::QuotaStatus;
use fogline_base::encoding;
use fogline_scheduler::UplinkSample;
use fogline_topics::message::{LinkEvent, TopicFrame};

/// The most fog names that one cloud keeps.
pub const MAX_FOG_NAMES: usize = 10_000;

/// More than any job has, so that a hello cannot make the cloud keep much.
const MAX_PARTS: usize = 1_000;

/// A fog that has a link.
pub struct Session {
    pub name: String,
    process: u64,
    /// The digests of the parts of the job that it has.
    parts: Vec<u64>,
    /// How many welcomes it has been sent, and how many it has answered.
    pub welcomes: u32,
    answered: u32,
    pub copy: FogCopy,
    /// The messages that wait until the copy has worked through its steps.
    pub inbox: VecDeque<FogToCloud>,
    /// Since the last round.
    pub uplink: UplinkSample,
    /// The period and limit that the fog was last given.
    pub pace: Option<(Duration, Option<f64>)>,
    pub answers: Answers,
    /// By lane, the watermarks that it was last told are closed.
    pub told_closed: Vec<i64>,
    /// As the topic controller knows it.
    round_trip: Option<Duration>,
}

/// What is counted for a fog's name across its links.
#[derive(Default)]
pub struct FogTotals {
    /// Of its latest link, which may have ended.
    peer: PeerId,
    /// When it did.
    pub down_since: Duration,
    pub uplink_bytes: u64,
    pub input_bytes: u64,
    pub input_rows: u64,
    pub backlog_bytes: u64,
    pub quota: Option<QuotaStatus>,
}

impl Cloud {
    /// `key_name` is the name that the peer's key belongs to, if keys are in use.
    pub fn handle_frame(
        &mut self,
        now: Duration,
        peer: PeerId,
        key_name: Option<&str>,
        frame: &[u8],
    ) {
        self.idle.note_event(now);
        let before = self.listening.link(peer).map(received);
        let outcome = match self.listening.receive(now, peer, key_name, frame) {
            None => Ok(()),
            Some(Arrival::Opened(hello)) => self.admit_fog(now, peer, hello),
            Some(Arrival::Data) => self.receive_from_fog(now, peer),
            Some(Arrival::Closed(reason)) => Err(reason),
            Some(Arrival::Refused) => {
                self.ledger.counters.refusals += 1;
                Ok(())
            }
        };
        self.count_frame(peer, frame.len(), before.unwrap_or_default());
        if let Err(reason) = outcome {
            self.handle_close(now, peer, reason);
        }
    }

    /// A frame with rows is theirs, but for what rides along.
    fn count_frame(&mut self, peer: PeerId, length: usize, before: (u64, u64)) {
        let (Some(session), Some(link)) = (self.sessions.get_mut(&peer), self.listening.link(peer))
        else {
            return;
        };
        let (packets, (rows, all)) = (Packets::of(length, self.config.framing), received(link));
        session.uplink.bytes += packets.bytes();
        if rows > before.0 {
            let riders = (all - rows).saturating_sub(before.1 - before.0);
            session.uplink.row_bytes += packets.bytes().saturating_sub(riders);
        }
        session.answers.earn(packets.bytes());
        if let Some(totals) = self.fog_totals.get_mut(&session.name) {
            totals.uplink_bytes += packets.payload;
        }
        if std::mem::replace(&mut session.round_trip, link.round_trip()) != link.round_trip() {
            let delay = link.round_trip().unwrap_or_default() / 2;
            self.topic_events.push((peer, LinkEvent::Delay(delay)));
        }
    }

    fn receive_from_fog(&mut self, now: Duration, peer: PeerId) -> Result<(), Reason> {
        while let Some((stream, bytes)) = self.listening.next_message(peer) {
            let frame = match stream {
                Stream::Topics => TopicFrame::Control(bytes),
                Stream::Relay => {
                    self.work.last_relayed = Some(now);
                    TopicFrame::Relayed(bytes)
                }
                Stream::Rows => {
                    self.take_message(now, peer, &bytes)?;
                    continue;
                }
                Stream::Control => {
                    self.take_report(peer, encoding::decode(&bytes)?);
                    continue;
                }
                Stream::Scrapes => {
                    self.take_status(now, peer, encoding::decode(&bytes)?)?;
                    continue;
                }
            };
            self.topic_events.push((peer, LinkEvent::Frame(frame)));
        }
        Ok(())
    }

    /// What a fog has sent for an earlier job is dropped, and its edges replay it.
    fn take_message(&mut self, now: Duration, peer: PeerId, bytes: &Bytes) -> Result<(), Reason> {
        let Some(session) = self.sessions.get_mut(&peer) else {
            return Ok(());
        };
        match encoding::decode(bytes)? {
            FogToCloud::Ready(welcomes) => session.answered = welcomes,
            _ if self.is_stopping => {}
            message if session.answered == session.welcomes => session.inbox.push_back(message),
            _ => {}
        }
        self.handle_inbox(now, peer)
    }

    pub(super) fn session_of(&self, fog: &str) -> Option<(PeerId, &Session)> {
        let peer = self.fog_totals.get(fog)?.peer;
        let session = self.sessions.get(&peer)?;
        (session.name == fog).then_some((peer, session))
    }

    pub(super) fn refuse(&mut self, now: Duration, who: &str, reason: &Reason) {
        self.listening.log_refusal(now, who, reason);
        self.ledger.counters.refusals += 1;
    }

    fn admit_fog(&mut self, now: Duration, peer: PeerId, hello: Hello) -> Result<(), Reason> {
        self.end_session(now, peer, &Reason::Reset);
        let who = hello.name().to_owned();
        let outcome = match hello {
            Hello::Fog(hello) => self.start_session(now, peer, hello),
            Hello::Edge(_) => Err(Reason::violation(
                "an edge dialled the cloud; --fog must name a fog",
            )),
        };
        outcome.inspect_err(|reason| self.refuse(now, &who, reason))
    }

    fn start_session(
        &mut self,
        now: Duration,
        peer: PeerId,
        mut hello: FogHello,
    ) -> Result<(), Reason> {
        if self.is_stopping {
            return Err(Reason::Leaving);
        }
        if let Some((old, session)) = self.session_of(&hello.name) {
            if session.process != hello.process {
                self.listening.probe(old);
                return Err(Reason::NameInUse);
            }
            self.handle_close(now, old, Reason::Reset);
        }
        if self.sessions.len() >= self.config.max_fogs {
            return Err(Reason::Full);
        }
        if self.fog_totals.len() >= MAX_FOG_NAMES && !self.fog_totals.contains_key(&hello.name) {
            return Err(Reason::TooManyNames);
        }
        let copy = FogCopy::new(now, &self.loaded, self.config.stopwatch);
        let copy = copy.map_err(|error| Reason::Violation(error.to_string()))?;
        info!(fog = %hello.name, "fog {} joined", hello.name);
        if let Some(term) = self.config.term {
            self.listening.send(peer, &CloudToFog::Term(term));
        }
        self.ledger.dirty |= !self.fog_totals.contains_key(&hello.name);
        self.fog_totals.entry(hello.name.clone()).or_default().peer = peer;
        self.topic_events
            .push((peer, LinkEvent::Joined(hello.name.clone())));
        hello.parts.truncate(MAX_PARTS);
        let session = Session {
            name: hello.name,
            process: hello.process,
            parts: hello.parts,
            welcomes: 0,
            answered: 0,
            copy,
            inbox: VecDeque::new(),
            uplink: UplinkSample::default(),
            pace: None,
            answers: Answers::new(now),
            told_closed: Vec::new(),
            round_trip: None,
        };
        self.sessions.insert(peer, session);
        self.welcome(peer);
        self.place_newcomer(now, peer);
        Ok(())
    }

    /// Starts a fog's stream of rows, at the cut that it had before.
    fn welcome(&mut self, peer: PeerId) {
        let Some(session) = self.sessions.get_mut(&peer) else {
            return;
        };
        let scheduler = &mut self.placement.scheduler;
        scheduler.join(&session.name);
        let welcome = CloudToFog::Welcome {
            job: self.job_parts.ship(&session.parts),
            fingerprint: self.loaded.job.fingerprint(),
            cut: scheduler.cut(&session.name).cloned().unwrap_or_default(),
        };
        session.parts.clone_from(&self.job_parts.digests);
        session.welcomes = session.welcomes.wrapping_add(1);
        self.listening.send(peer, &welcome);
    }

    /// Starts every fog's stream of rows again, for a job that has just taken effect.
    pub(super) fn restart_rows(&mut self, now: Duration) {
        for peer in Vec::from_iter(self.sessions.keys().copied()) {
            match FogCopy::new(now, &self.loaded, self.config.stopwatch) {
                Ok(copy) => {
                    self.sessions.entry(peer).and_modify(|session| {
                        (session.copy, session.inbox) = (copy, VecDeque::new());
                        session.told_closed.clear();
                        session.answers.forget_edges();
                    });
                    self.welcome(peer);
                }
                Err(error) => {
                    self.sessions.remove(&peer);
                    let reason = Reason::Violation(error.to_string());
                    self.listening.close(now, peer, reason);
                    self.topic_events.push((peer, LinkEvent::Closed));
                }
            }
        }
        self.enforce(now);
    }

    /// Ends a fog's link. What its own partials had not flushed is dropped, and its edges replay it.
    pub fn handle_close(&mut self, now: Duration, peer: PeerId, reason: Reason) {
        self.end_session(now, peer, &reason);
        self.listening.close(now, peer, reason);
    }

    fn end_session(&mut self, now: Duration, peer: PeerId, reason: &Reason) {
        if self.sessions.contains_key(&peer) {
            self.settle_steps();
        }
        let Some(mut session) = self.sessions.remove(&peer) else {
            return;
        };
        session.copy.flush_own_half(&mut self.ledger);
        if *reason == Reason::Leaving {
            info!(fog = %session.name, "fog {} left", session.name);
        } else {
            warn!(fog = %session.name, "lost fog {}: {reason}", session.name);
            self.ledger.counters.link_resets += 1;
        }
        self.placement.scheduler.leave(&session.name);
        if let Some(totals) = self.fog_totals.get_mut(&session.name) {
            totals.down_since = now;
        }
        self.journaling.goodbyes.retain(|&(own, _)| own != peer);
        let event = match reason {
            Reason::Silent | Reason::Leaving | Reason::OverQuota => LinkEvent::Gone,
            _ => LinkEvent::Closed,
        };
        self.topic_events.push((peer, event));
        (session.copy.feeds.values()).for_each(|feed| self.mark_away(now, &feed.name));
    }
}

/// The bytes of rows so far, and of all streams.
fn received(link: &Link) -> (u64, u64) {
    let all = Stream::ALL.map(|stream| link.received_bytes(stream));
    (link.received_bytes(Stream::Rows), all.iter().sum())
}
