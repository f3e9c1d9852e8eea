//! When to checkpoint and to repair, and what a saved checkpoint lets the cloud acknowledge.

use std::sync::Arc;
use std::time::Duration;

use fogline_base::segment::Segment;
use fogline_base::units::ByteSize;
use fogline_plan::engine::{Repair, Repaired, Retention, Saving};
use tracing::error;

use super::Cloud;
use super::edge_registry::Presence;
use super::ledger::Ledger;
use crate::checkpoint::{Checkpoint, LiveSettings};
use crate::link::{PeerId, answer_delay};
use crate::message::{CloudToFog, Slot};

/// How often an idle cloud looks for segments of the journal that have expired.
const TRIM_INTERVAL: Duration = Duration::from_secs(1);

/// Repairs rest for as long as the last one took, so they take at most half of a core, and at least
/// this long, so that they are batched.
const MIN_REPAIR_PAUSE: Duration = Duration::from_millis(500);

/// What the checkpoint that is being saved covers: each edge, its incarnation and a seq.
pub type Covered = Vec<(String, u32, u64)>;

/// It holds the effect of every change of results taken so far.
pub struct DueCheckpoint {
    pub checkpoint: Checkpoint,
    pub global: Saving,
    pub retention: Retention,
    /// In microseconds since 1970.
    pub wall: i64,
    /// To be run once it is saved.
    pub repairs: Vec<Repair>,
}

/// What the cloud knows of its journal.
pub(super) struct Journaling {
    segments: Vec<Arc<Segment>>,
    /// The most that the journal could take of its disk.
    room: u64,
    next_trim: Duration,
    /// When the repairs under way began, or else when the next may.
    repair_time: Duration,
    /// Whether the saved results lack any rows of the checkpoint, and the same of the one being saved.
    is_behind: [bool; 2],
    /// The edges that wait to hear that their rows are all in the results.
    pub goodbyes: Vec<(PeerId, Slot)>,
}

impl Journaling {
    pub fn new(now: Duration) -> Self {
        Journaling {
            segments: Vec::new(),
            room: u64::MAX,
            next_trim: now,
            repair_time: now,
            is_behind: [false; 2],
            goodbyes: Vec::new(),
        }
    }
}

impl Cloud {
    /// A checkpoint, if one is due. No other is given until
    /// [`handle_checkpoint_saved`](Self::handle_checkpoint_saved).
    pub fn poll_checkpoint(&mut self, now: Duration) -> Option<DueCheckpoint> {
        if !self.can_change_job() {
            return None;
        }
        let (retention, wall) = (self.retention(), self.wall_time(now).unwrap_or(0));
        let repairs = self.next_repair() <= now;
        let is_due = self.checkpoint_asked || now >= self.next_checkpoint;
        let is_due = repairs || is_due && self.ledger.dirty;
        self.checkpoint_asked = false;
        let (global, journaling) = (&mut self.ledger.global, &mut self.journaling);
        if !is_due && now < journaling.next_trim {
            return None;
        }
        journaling.next_trim = now + TRIM_INTERVAL;
        if !global.trim(&journaling.segments, retention, wall) && !is_due {
            return None;
        }
        let saving = global.save(retention, wall);
        let repairs = match repairs {
            true => {
                journaling.repair_time = now;
                global
                    .start_repairs(retention)
                    .expect("its operators have been made before")
            }
            false => Vec::new(),
        };
        self.begin_saving(now, covered(&self.ledger));
        Some(DueCheckpoint {
            checkpoint: self.checkpoint(now, &self.ledger),
            global: saving,
            retention,
            wall,
            repairs,
        })
    }

    /// Small enough that twice its size, which the journal can reach, fits the disk.
    pub(super) fn retention(&self) -> Retention {
        let (asked, most) = (self.config.retention, self.journaling.room / 2);
        match asked.size.0 > most && self.journaling.room < u64::MAX {
            true => Retention::new(asked.time, ByteSize(most)),
            false => asked,
        }
    }

    pub(super) fn next_repair(&self) -> Duration {
        let global = &self.ledger.global;
        match global.is_repair_due() && !global.is_repairing() {
            true => self.journaling.repair_time,
            false => Duration::MAX,
        }
    }

    pub fn handle_repaired(&mut self, now: Duration, piece: Repaired) {
        let wall = self.wall_time(now).unwrap_or(0);
        let was_repairing = self.ledger.global.is_repairing();
        if let Err(error) = self.ledger.global.take_repaired(piece, wall) {
            error!("a repair could not be finished: {error}");
        }
        if was_repairing && !self.ledger.global.is_repairing() {
            let took = now.saturating_sub(self.journaling.repair_time);
            self.journaling.repair_time = now + took.max(MIN_REPAIR_PAUSE);
        }
        (self.ledger.dirty, self.checkpoint_asked) = (true, true);
    }

    /// False once the repair with this number has been called off.
    pub fn awaits_repair(&self, number: u64) -> bool {
        self.next_job.is_none() && self.ledger.global.awaits(number)
    }

    /// The repairs under way have ended at a segment that cannot be read. The journal goes on
    /// without it and those before it.
    pub fn handle_damaged_segment(&mut self, number: u64) {
        self.ledger.global.lose_segment(number);
        (self.ledger.dirty, self.checkpoint_asked) = (true, true);
    }

    pub(super) fn begin_saving(&mut self, now: Duration, covered: Covered) {
        self.ledger.dirty = false;
        self.journaling.is_behind[1] = self.owes_results();
        self.next_checkpoint = now.saturating_add(self.config.checkpoint_interval);
        self.saving = Some(covered);
    }

    /// Makes the next checkpoint due at once.
    pub fn ask_for_checkpoint(&mut self) {
        self.checkpoint_asked = true;
    }

    /// Whether windows are due to be closed or corrected.
    pub fn owes_results(&self) -> bool {
        let global = &self.ledger.global;
        global.is_closing() || global.is_repair_due() || global.is_repairing()
    }

    pub(super) fn answer_goodbyes(&mut self) {
        if !self.journaling.is_behind[0] {
            for (peer, slot) in self.journaling.goodbyes.drain(..) {
                self.listening.send(peer, &CloudToFog::Farewell(slot));
            }
        }
    }

    /// Whether all that the cloud has applied is in a saved checkpoint.
    pub fn is_saved(&self) -> bool {
        self.can_change_job() && !self.ledger.dirty
    }

    /// The bytes of rows that wait in memory for the journal or a repair.
    pub fn unsaved_bytes(&self) -> u64 {
        self.ledger.global.unsaved_bytes()
    }

    pub(super) fn journal_bytes(&self) -> u64 {
        let segments = self.journaling.segments.iter();
        segments.map(|segment| segment.size()).sum()
    }

    pub(super) fn checkpoint(&self, now: Duration, ledger: &Ledger) -> Checkpoint {
        let scheduler = &self.placement.scheduler;
        let cuts = scheduler.cuts().filter(|(_, cut)| !cut.is_empty());
        let (flags, steered) = (
            LiveSettings::of(&self.config.settings),
            LiveSettings::of(scheduler.settings()),
        );
        Checkpoint {
            cuts: cuts
                .map(|(fog, cut)| (fog.to_owned(), cut.clone()))
                .collect(),
            live_settings: (flags != steered).then_some((flags, steered)),
            hands_off: self.config.hands_off,
            job: self.job_parts.text.clone(),
            fogs: self.roster(),
            edges: ledger.edge_registry.save(&ledger.job),
            progress: ledger.progress(self.wall_time(now)),
            pins: scheduler
                .pins()
                .iter()
                .map(|(fog, &pin)| (fog.clone(), pin))
                .collect(),
        }
    }

    /// The last checkpoint is durable and its results are written, so edges may trim their spools.
    /// The journal now has `segments`, and its disk has `room` for more.
    pub fn handle_checkpoint_saved(
        &mut self,
        now: Duration,
        segments: Vec<Arc<Segment>>,
        room: u64,
    ) {
        // It can ride on the answer to the rows that it is about, unless an edge waits for it.
        let due = now + answer_delay(self.config.link_timeout);
        self.journaling.segments = segments;
        self.journaling.room = room.saturating_add(self.journal_bytes());
        self.journaling.is_behind[0] = self.journaling.is_behind[1];
        self.answer_goodbyes();
        self.ledger.counters.checkpoints += 1;
        for (name, incarnation, seq) in self.saving.take().unwrap_or_default() {
            let member = self.ledger.edge_registry.members.get_mut(&name);
            let Some(member) =
                member.filter(|edge| edge.incarnation == incarnation && edge.durable < seq)
            else {
                continue;
            };
            let is_awaited = std::mem::replace(&mut member.durable, seq) < member.awaited_seq;
            if let Presence::Attached { peer, slot, .. } = member.presence {
                let durable = CloudToFog::Durable { slot, seq };
                match is_awaited {
                    true => self.listening.send(peer, &durable),
                    false => self.listening.send_by(peer, &durable, due),
                }
            }
        }
    }
}

fn covered(ledger: &Ledger) -> Covered {
    let members = ledger.edge_registry.members.iter();
    members
        .map(|(name, edge)| (name.clone(), edge.incarnation, edge.complete()))
        .collect()
}
