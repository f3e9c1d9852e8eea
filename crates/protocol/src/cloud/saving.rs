//! When to checkpoint, and what a saved checkpoint lets the cloud acknowledge.

use std::time::Duration;

use super::Cloud;
use super::edge_registry::Presence;
use crate::checkpoint::{self, Checkpoint, LiveSettings};
use crate::message::CloudToFog;

/// What the checkpoint that is being saved covers: each edge, its incarnation and a seq.
pub type Covered = Vec<(String, u32, u64)>;

impl Cloud {
    /// A checkpoint, if one is due. It holds the effect of every result taken so far, and no other
    /// is given until [`handle_checkpoint_saved`](Self::handle_checkpoint_saved).
    pub fn poll_checkpoint(&mut self, now: Duration) -> Option<Checkpoint> {
        let due = self.checkpoint_asked || now >= self.next_checkpoint;
        if !due || !self.can_change_job() {
            return None;
        }
        self.checkpoint_asked = false;
        if !self.ledger.dirty {
            return None;
        }
        self.begin_saving(now);
        Some(self.snapshot())
    }

    pub(super) fn begin_saving(&mut self, now: Duration) {
        self.ledger.dirty = false;
        self.next_checkpoint = now.saturating_add(self.config.checkpoint_interval);
        let members = self.ledger.edge_registry.members.iter();
        self.saving = Some(
            members
                .map(|(name, edge)| (name.clone(), edge.incarnation, edge.complete()))
                .collect(),
        );
    }

    /// Makes the next checkpoint due at once.
    pub fn ask_for_checkpoint(&mut self) {
        self.checkpoint_asked = true;
    }

    /// Whether all that the cloud has applied is in a saved checkpoint.
    pub fn is_saved(&self) -> bool {
        self.can_change_job() && !self.ledger.dirty
    }

    pub(super) fn snapshot(&self) -> Checkpoint {
        let scheduler = &self.placement.scheduler;
        let present = self
            .sessions
            .values()
            .filter_map(|session| Some((&session.name, scheduler.cut(&session.name)?)));
        let carried = self.placement.carried.iter();
        let cuts = present
            .chain(carried.filter(|(fog, _)| scheduler.cut(fog).is_none()))
            .filter(|(_, cut)| !cut.is_empty());
        let (flags, now) = (
            LiveSettings::of(&self.config.settings),
            LiveSettings::of(scheduler.settings()),
        );
        Checkpoint {
            cuts: cuts.map(|(fog, cut)| (fog.clone(), cut.clone())).collect(),
            live_settings: (flags != now).then_some((flags, now)),
            hands_off: self.config.hands_off,
            job: self.job_text.clone(),
            edges: self.ledger.edge_registry.save(&self.ledger.job),
            latest_watermark: self.ledger.latest_watermark,
            operators: checkpoint::save_operators(self.ledger.global.snapshot()),
            pins: scheduler
                .pins()
                .iter()
                .map(|(fog, &pin)| (fog.clone(), pin))
                .collect(),
        }
    }

    /// The last checkpoint is durable and its results are written, so edges may trim their spools.
    pub fn handle_checkpoint_saved(&mut self) {
        self.ledger.counters.checkpoints += 1;
        for (name, incarnation, seq) in self.saving.take().unwrap_or_default() {
            let member = self.ledger.edge_registry.members.get_mut(&name);
            let Some(member) =
                member.filter(|edge| edge.incarnation == incarnation && edge.durable < seq)
            else {
                continue;
            };
            member.durable = seq;
            if let Presence::Attached { peer, slot, .. } = member.presence {
                self.listening
                    .send(peer, &CloudToFog::Durable { slot, seq });
            }
        }
    }
}
