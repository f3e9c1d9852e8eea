//! What the cloud does with its fogs' rows and reports.

use std::time::Duration;

use tracing::{info, warn};

use super::copy::AttachedEdge;
use super::edge_registry::Presence;
use super::{Cloud, edge_queries};
use crate::cores::MAX_WAITING_BATCHES;
use crate::frame::Reason;
use crate::link::{PeerId, is_valid_name};
use crate::message::{CloudToFog, EdgeHello, FogToCloud, Report, Slot};

impl Cloud {
    pub(super) fn mark_away(&mut self, now: Duration, edge: &str) {
        if let Some(member) = self.ledger.edge_registry.members.get_mut(edge) {
            member.presence = Presence::Away { since: now };
            if !member.is_finished() {
                warn!(%edge, "edge {edge} is away");
            }
        }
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
                session.copy.accept(step)?;
                self.work.busy.insert(peer);
            }
            FogToCloud::Flush { partial, state } => {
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
            FogToCloud::Totals(slot, totals) => {
                if let Some(feed) = session.copy.feeds.get(&slot)
                    && let Some(member) = ledger.edge_registry.members.get_mut(&feed.name)
                {
                    (member.totals).update(edge_queries::bounded(&ledger.job, totals));
                }
            }
            FogToCloud::Sample(slot, sample) => {
                if let Some(feed) = session.copy.feeds.get(&slot) {
                    self.samples.take((peer, slot), &feed.name, sample);
                }
            }
            FogToCloud::Present(slot) => {
                if let Some(feed) = session.copy.feeds.get_mut(&slot) {
                    feed.is_present = Some(true);
                }
            }
            FogToCloud::Checkpoint => {
                self.checkpoint_asked = true;
                for feed in session.copy.feeds.values() {
                    if let Some(member) = ledger.edge_registry.members.get_mut(&feed.name) {
                        member.awaited_seq = member.highest;
                    }
                }
            }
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
            FogToCloud::Ready(_) => {}
        }
        Ok(())
    }

    pub(super) fn take_report(&mut self, peer: PeerId, report: Report) {
        let Some(session) = self.sessions.get(&peer) else {
            return;
        };
        let add = |total: &mut u64, more: u64| *total = total.saturating_add(more.min(1 << 40));
        let counters = &mut self.ledger.counters;
        add(&mut counters.unusable_batches, report.unusable_batches);
        add(
            &mut counters.expression_failures,
            report.expression_failures,
        );
        let totals = self.fog_totals.entry(session.name.clone()).or_default();
        let quota = report.quota.filter(|quota| quota.allowed_rate.is_finite());
        (totals.backlog_bytes, totals.quota) = (report.sample.backlog_bytes, quota);
        if report.welcomes != session.welcomes {
            return;
        }
        let replicable = self.ledger.job.replicable();
        let ops = (0..replicable.ops().len()).zip(&report.sample.half.ops);
        for (_, op) in ops.filter(|&(id, _)| replicable.is_source(id)) {
            add(&mut totals.input_bytes, op.bytes_out);
            add(&mut totals.input_rows, op.rows_out);
        }
        let scheduler = &mut self.placement.scheduler;
        scheduler.report(&session.name, report.sample);
        scheduler.set_quota(&session.name, quota.map(|quota| quota.allowed_rate));
    }

    /// A name is in use only if its holder has been seen since it was last asked for. A busy fog
    /// may take any time to say that an edge has died.
    fn probe_holder(&mut self, now: Duration, who: &str, peer: PeerId, slot: Slot) -> Reason {
        let session = self.sessions.get_mut(&peer);
        let feed = session.and_then(|session| session.copy.feeds.get_mut(&slot));
        let answer = feed.and_then(|feed| feed.is_present.replace(false));
        if answer != Some(false) {
            self.listening.send(peer, &CloudToFog::Probe(slot));
        }
        if answer != Some(true) {
            return Reason::NameInDoubt;
        }
        self.refuse(now, who, &Reason::NameInUse);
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
                return Err(self.probe_holder(now, &who, old_peer, old_slot));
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
            Ok(member) => {
                member.fog = self.sessions.get(&peer).map(|session| session.name.clone());
                (member.applied.clone(), member.complete(), member.durable)
            }
            Err(reason) => {
                self.refuse(now, &who, &reason);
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
