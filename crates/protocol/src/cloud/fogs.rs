//! What the cloud does with its fogs' messages.

use std::collections::VecDeque;
use std::time::Duration;

use tracing::{info, warn};

use super::Cloud;
use super::copy::{AttachedEdge, FogCopy};
use super::edge_registry::Presence;
use super::scrapes::Answers;
use crate::cores::MAX_WAITING_BATCHES;
use crate::frame::Reason;
use crate::link::{Arrival, PeerId, is_valid_name};
use crate::message::{CloudToFog, EdgeHello, FogToCloud, Hello, Slot};
use fogline_base::encoding;
use fogline_scheduler::UplinkSample;

/// The most fog names that one cloud keeps.
pub(crate) const MAX_FOGS: usize = 10_000;

/// A fog that has a link.
pub struct Session {
    pub name: String,
    process: u64,
    pub copy: FogCopy,
    /// The messages that wait until the copy has worked through its steps.
    inbox: VecDeque<FogToCloud>,
    /// Since the last round.
    pub uplink: UplinkSample,
    /// The period and limit that the fog was last given.
    pub pace: Option<(Duration, Option<f64>)>,
    pub answers: Answers,
    /// By lane, the watermarks that it was last told are closed.
    pub told_closed: Vec<i64>,
}

/// What is counted for a fog's name across its links.
#[derive(Default)]
pub struct FogTotals {
    /// Of its latest link, which may have ended.
    peer: PeerId,
    pub uplink_bytes: u64,
    pub input_bytes: u64,
    pub input_rows: u64,
    pub backlog_bytes: u64,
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
        let outcome = match self.listening.receive(now, peer, key_name, frame) {
            None => Ok(()),
            Some(Arrival::Opened(hello)) => self.admit_fog(now, peer, hello),
            Some(Arrival::Message(bytes)) => self.take_message(now, peer, &bytes),
            Some(Arrival::Closed(reason)) => Err(reason),
            Some(Arrival::Refused(reason)) => {
                self.refuse("a peer", &reason);
                Ok(())
            }
        };
        if let Some(session) = self.sessions.get_mut(&peer) {
            let bytes = frame.len() as u64 + (self.config.framing)(frame.len());
            session.uplink.bytes += bytes;
            if let Some(totals) = self.fog_totals.get_mut(&session.name) {
                totals.uplink_bytes += bytes;
            }
        }
        if let Err(reason) = outcome {
            self.handle_close(now, peer, reason);
        }
    }

    pub(super) fn session_of(&self, fog: &str) -> Option<(PeerId, &Session)> {
        let peer = self.fog_totals.get(fog)?.peer;
        let session = self.sessions.get(&peer)?;
        (session.name == fog).then_some((peer, session))
    }

    /// Counts bytes that a fog sent on another connection towards B.
    pub fn count_uplink(&mut self, fog: &str, bytes: u64) {
        let peer = self.session_of(fog).map(|(peer, _)| peer);
        if let Some(session) = peer.and_then(|peer| self.sessions.get_mut(&peer)) {
            session.uplink.bytes += bytes;
        }
        if let Some(totals) = self.fog_totals.get_mut(fog) {
            totals.uplink_bytes += bytes;
        }
    }

    fn refuse(&mut self, who: &str, reason: &Reason) {
        warn!("turned {who} away: {reason}");
        self.ledger.counters.refusals += 1;
    }

    fn admit_fog(&mut self, now: Duration, peer: PeerId, hello: Hello) -> Result<(), Reason> {
        self.end_session(now, peer, &Reason::Reset);
        let who = hello.name().to_owned();
        self.start_session(now, peer, hello)
            .inspect_err(|reason| self.refuse(&who, reason))
    }

    fn start_session(&mut self, now: Duration, peer: PeerId, hello: Hello) -> Result<(), Reason> {
        let Hello::Fog(hello) = hello else {
            return Err(Reason::violation(
                "an edge dialled the cloud; --fog must name a fog",
            ));
        };
        if let Some((old, session)) = self.session_of(&hello.name) {
            if session.process != hello.process {
                return Err(Reason::NameInUse);
            }
            self.handle_close(now, old, Reason::Reset);
        }
        if self.fog_totals.len() >= MAX_FOGS && !self.fog_totals.contains_key(&hello.name) {
            return Err(Reason::Full);
        }
        let copy = FogCopy::new(now, &self.loaded, self.config.stopwatch);
        let copy = copy.map_err(|error| Reason::Violation(error.to_string()))?;
        info!(fog = %hello.name, "fog {} joined", hello.name);
        if let Some(term) = self.config.term {
            self.listening.send(peer, &CloudToFog::Term(term));
        }
        let fingerprint = self.loaded.job.fingerprint();
        self.listening.send(
            peer,
            &CloudToFog::Welcome {
                job: self.job_text.clone(),
                fingerprint,
            },
        );
        if let Some(time) = self.wall_time(now) {
            self.listening.send(peer, &CloudToFog::Time(time));
        }
        self.fog_totals.entry(hello.name.clone()).or_default().peer = peer;
        self.placement.scheduler.join(&hello.name);
        if let Some(cut) = self.placement.carried.get(&hello.name).cloned() {
            self.listening.send(peer, &CloudToFog::Cut(cut.clone()));
            self.placement.scheduler.resume(&hello.name, cut);
        }
        let uplink = UplinkSample::default();
        self.sessions.insert(
            peer,
            Session {
                name: hello.name,
                process: hello.process,
                copy,
                inbox: VecDeque::new(),
                uplink,
                pace: None,
                answers: Answers::default(),
                told_closed: Vec::new(),
            },
        );
        self.enforce(now);
        Ok(())
    }

    /// Ends a fog's link. What its copy had not flushed is dropped, and its edges replay it.
    pub fn handle_close(&mut self, now: Duration, peer: PeerId, reason: Reason) {
        self.end_session(now, peer, &reason);
        self.listening.close(now, peer, reason);
    }

    fn end_session(&mut self, now: Duration, peer: PeerId, reason: &Reason) {
        let Some(session) = self.sessions.remove(&peer) else {
            return;
        };
        if *reason == Reason::Leaving {
            info!(fog = %session.name, "fog {} left", session.name);
        } else {
            warn!(fog = %session.name, "lost fog {}: {reason}", session.name);
            self.ledger.counters.link_resets += 1;
        }
        self.placement.scheduler.leave(&session.name);
        self.journaling.goodbyes.retain(|&(own, _)| own != peer);
        session
            .copy
            .feeds
            .values()
            .for_each(|feed| self.mark_away(now, &feed.name));
    }

    fn mark_away(&mut self, now: Duration, edge: &str) {
        if let Some(member) = self.ledger.edge_registry.members.get_mut(edge) {
            member.presence = Presence::Away { since: now };
            if !member.is_finished() {
                warn!(%edge, "edge {edge} is away");
            }
        }
    }

    fn take_message(&mut self, now: Duration, peer: PeerId, bytes: &[u8]) -> Result<(), Reason> {
        if let Some(session) = self.sessions.get_mut(&peer) {
            session.inbox.push_back(encoding::decode(bytes)?);
            self.placement.carried.remove(&session.name);
        }
        self.handle_inbox(now, peer)
    }

    /// Handles a fog's messages in order, as far as the time slice lets its steps be settled.
    pub(super) fn handle_inbox(&mut self, now: Duration, peer: PeerId) -> Result<(), Reason> {
        while let Some(session) = self.sessions.get_mut(&peer)
            && let Some(message) = session.inbox.pop_front()
        {
            let has_room = session.copy.waiting().len() < MAX_WAITING_BATCHES;
            if !(has_room && matches!(message, FogToCloud::BatchOutput(_))) {
                self.settle_steps();
                if let Some(session) = self.sessions.get_mut(&peer)
                    && session.copy.waiting().len() > 0
                {
                    session.inbox.push_front(message);
                    self.work.has_messages = true;
                    break;
                }
            }
            self.handle(now, peer, message)?;
        }
        Ok(())
    }

    fn handle(&mut self, now: Duration, peer: PeerId, message: FogToCloud) -> Result<(), Reason> {
        let Some(session) = self.sessions.get_mut(&peer) else {
            return Ok(());
        };
        let ledger = &mut self.ledger;
        match message {
            FogToCloud::BatchOutput(step) => {
                session.uplink.payload_bytes += step
                    .outputs
                    .iter()
                    .map(|(_, bytes)| bytes.len() as u64)
                    .sum::<u64>();
                session.copy.accept(step)?;
                self.work.has_steps = true;
            }
            FogToCloud::Flush { partial, state } => {
                session.uplink.payload_bytes +=
                    state.as_ref().map_or(0, |bytes| bytes.len() as u64);
                session.copy.flush(partial, state.as_ref(), ledger)?;
            }
            FogToCloud::Cut(cut) => session.copy.set_cut(cut, ledger)?,
            FogToCloud::Attach { slot, edge } => {
                if session.copy.feeds.contains_key(&slot) || !is_valid_name(&edge.name) {
                    return Err(Reason::violation(
                        "an attachment with a used slot or a bad name",
                    ));
                }
                let answer = self.attach(now, peer, slot, &edge);
                self.listening.send(
                    peer,
                    &answer.unwrap_or_else(|reason| CloudToFog::Evict { slot, reason }),
                );
            }
            FogToCloud::Detach(slot) => {
                let Some(feed) = session.copy.feeds.get(&slot) else {
                    return Ok(());
                };
                if ledger
                    .edge_registry
                    .members
                    .get(&feed.name)
                    .is_some_and(|member| member.applied != feed.seen)
                {
                    return Err(Reason::violation("an edge was detached without a flush"));
                }
                session.answers.forget(slot);
                if let Some(feed) = session.copy.feeds.remove(&slot) {
                    self.mark_away(now, &feed.name);
                }
            }
            FogToCloud::Status(slot, status) => session.answers.hear(now, slot, status),
            FogToCloud::Totals(slot, totals) => {
                if let Some(feed) = session.copy.feeds.get(&slot)
                    && let Some(member) = ledger.edge_registry.members.get_mut(&feed.name)
                {
                    member.totals = totals;
                }
            }
            FogToCloud::Present(slot) => {
                if let Some(feed) = session.copy.feeds.get_mut(&slot) {
                    feed.is_present = Some(true);
                }
            }
            FogToCloud::Checkpoint => self.checkpoint_asked = true,
            FogToCloud::Goodbye(slot) => {
                let Some(feed) = session.copy.feeds.get_mut(&slot) else {
                    return Ok(());
                };
                ledger.hear_goodbye(feed);
                if !self.journaling.goodbyes.contains(&(peer, slot)) {
                    self.journaling.goodbyes.push((peer, slot));
                }
                self.answer_goodbyes();
            }
            FogToCloud::Report {
                sample,
                unusable_batches,
                expression_failures,
            } => {
                let add =
                    |total: &mut u64, more: u64| *total = total.saturating_add(more.min(1 << 40));
                add(&mut ledger.counters.unusable_batches, unusable_batches);
                add(
                    &mut ledger.counters.expression_failures,
                    expression_failures,
                );
                let totals = self.fog_totals.entry(session.name.clone()).or_default();
                let replicable = ledger.job.replicable();
                for (_, op) in (0..replicable.ops().len())
                    .zip(&sample.half.ops)
                    .filter(|&(id, _)| replicable.is_source(id))
                {
                    add(&mut totals.input_bytes, op.bytes_out);
                    add(&mut totals.input_rows, op.rows_out);
                }
                totals.backlog_bytes = sample.backlog_bytes;
                self.placement.scheduler.report(&session.name, sample);
            }
        }
        Ok(())
    }

    /// A name is in use only if its holder has been seen since it was last asked for. A busy fog
    /// may take any time to say that an edge has died.
    fn probe_holder(&mut self, who: &str, peer: PeerId, slot: Slot) -> Reason {
        let session = self.sessions.get_mut(&peer);
        let feed = session.and_then(|session| session.copy.feeds.get_mut(&slot));
        let answer = feed.and_then(|feed| feed.is_present.replace(false));
        if answer != Some(false) {
            self.listening.send(peer, &CloudToFog::Probe(slot));
        }
        if answer != Some(true) {
            return Reason::NameInDoubt;
        }
        self.refuse(who, &Reason::NameInUse);
        Reason::NameInUse
    }

    fn attach(
        &mut self,
        now: Duration,
        peer: PeerId,
        slot: Slot,
        edge: &EdgeHello,
    ) -> Result<CloudToFog, Reason> {
        let who = format!("edge {}", edge.name);
        let presence = self
            .ledger
            .edge_registry
            .members
            .get(&edge.name)
            .map(|member| member.presence);
        if let Some(Presence::Attached {
            peer: old_peer,
            slot: old_slot,
            process,
        }) = presence
        {
            if process != edge.process {
                return Err(self.probe_holder(&who, old_peer, old_slot));
            }
            // Its old fog flushes and lets go, or times out. The edge keeps asking until then.
            self.listening.send(
                old_peer,
                &CloudToFog::Evict {
                    slot: old_slot,
                    reason: Reason::Reset,
                },
            );
            return Err(Reason::Reset);
        }
        // Or a second edge with the name would retire the first the moment that its link blinked.
        if self
            .ledger
            .edge_registry
            .may_return(now, edge, self.config.link_timeout)
        {
            return Err(Reason::NameInDoubt);
        }
        let presence = Presence::Attached {
            peer,
            slot,
            process: edge.process,
        };
        let (seen, after, durable) = match self.ledger.edge_registry.admit(now, edge, presence) {
            Ok(member) => (member.applied.clone(), member.complete(), member.durable),
            Err(reason) => {
                self.refuse(&who, &reason);
                return Err(reason);
            }
        };
        let lanes = seen.0.clone();
        if let Some(session) = self.sessions.get_mut(&peer) {
            info!(edge = %edge.name, fog = %session.name, "{who} attached through fog {}", session.name);
            session.copy.feeds.insert(
                slot,
                AttachedEdge {
                    name: edge.name.clone(),
                    seen,
                    is_present: None,
                },
            );
        }
        // After a crash the cloud must know whom to wait for.
        (self.ledger.dirty, self.checkpoint_asked) = (true, true);
        Ok(CloudToFog::Attached {
            slot,
            lanes,
            after,
            durable,
        })
    }
}
