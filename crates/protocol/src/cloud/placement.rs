//! Runs the scheduler on the fogs' measurements, and tells the fogs what it decides.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tracing::info;

use super::Cloud;
use super::history::History;
use crate::checkpoint::Checkpoint;
use crate::frame::Reason;
use crate::link::PeerId;
use crate::message::CloudToFog;
use crate::status::{DecisionSummary, Moves};
use fogline_plan::graph::{Job, OpSet};
use fogline_scheduler::{Decision, Direction, Planner, Scheduler, Settings};

/// How many decisions `status` can show.
const REMEMBERED: usize = 200;

/// Placing a fog that has joined takes a pass over all of them. Each hundred make such passes this
/// much rarer, so that a fleet that joins at once shares a few.
const JOIN_SPACING: Duration = Duration::from_millis(20);

pub struct Placement {
    pub scheduler: Scheduler,
    pub moves: Moves,
    pub decisions: VecDeque<DecisionSummary>,
    pub history: History,
    pub next_round: Duration,
    /// Whether a fog has joined since pins were last applied, and when that may next be done.
    pub has_newcomers: bool,
    pub next_newcomers: Duration,
}

/// A scheduler with the checkpoint's settings, pins and cuts.
pub(super) fn resume(job: &Job, flags: Settings, saved: Option<&Checkpoint>) -> Scheduler {
    let settings = saved.map_or(flags, |saved| saved.settings(flags));
    let mut scheduler = Scheduler::new(job.replicable().clone(), settings);
    let Some(saved) = saved else {
        return scheduler;
    };
    for (fog, pin) in &saved.pins {
        scheduler.pin(fog, *pin);
    }
    let old = (saved.job.sql != job.sql()).then(|| fogline_sql::compile(&saved.job.sql));
    let cuts = match old {
        None => saved.cuts.clone(),
        Some(Ok(old)) => carry_cuts(&old, job, &saved.cuts),
        Some(Err(_)) => Vec::new(),
    };
    for (fog, cut) in cuts {
        if job.replicable().is_cut(&cut) {
            scheduler.resume(&fog, cut);
        }
    }
    scheduler
}

/// The cuts of `old` as cuts of `new`. A fog that ran anything takes the new operators too, until
/// there are figures: otherwise its open windows would cross the uplink raw.
pub(super) fn carry_cuts(old: &Job, new: &Job, cuts: &[(String, OpSet)]) -> Vec<(String, OpSet)> {
    let (old_ops, replicable) = (old.replicable().full_cut(), new.replicable());
    let carry = |(fog, old_cut): &(String, OpSet)| {
        let left = old_ops.without(old_cut);
        let in_cloud = BTreeSet::from_iter(left.iter().map(|op| old.node(op).id));
        let mut cut = OpSet::new();
        for op in replicable.full_cut().iter() {
            if !in_cloud.contains(&new.node(op).id) && replicable.can_extend(&cut, op) {
                cut.insert(op);
            }
        }
        (fog.clone(), cut)
    };
    cuts.iter().map(carry).collect()
}

impl Cloud {
    pub fn planner(&self) -> &Planner {
        self.placement.scheduler.planner()
    }

    /// When the scheduler is next due. Every round changes it.
    pub fn next_round(&self) -> Duration {
        self.placement.next_round
    }

    pub(super) fn place_newcomer(&mut self, now: Duration, peer: PeerId) {
        self.placement.has_newcomers = true;
        self.place_newcomers(now);
        let settings = self.placement.scheduler.settings();
        if self.placement.has_newcomers && (settings.hard_cap || settings.is_budget_stated) {
            // Until it has its share, its replay must not flood the uplink.
            let pace = CloudToFog::Pace {
                period_micros: settings.period.as_micros() as u64,
                limit: Some(settings.uplink_max.0 / self.sessions.len() as f64),
            };
            self.listening.send_by(peer, &pace, now);
        }
    }

    fn place_newcomers(&mut self, now: Duration) {
        let placement = &mut self.placement;
        if now >= placement.next_newcomers && std::mem::take(&mut placement.has_newcomers) {
            placement.next_newcomers = now + JOIN_SPACING * (self.sessions.len() / 100) as u32;
            self.enforce(now);
        }
    }

    pub(super) fn schedule(&mut self, now: Duration) {
        self.place_newcomers(now);
        let Placement {
            scheduler,
            next_round,
            ..
        } = &mut self.placement;
        if now < *next_round {
            return;
        }
        let period = scheduler.settings().period;
        *next_round = next_round.saturating_add(period).max(now + period / 2);
        let copies = self.sessions.values_mut().map(|session| &mut session.copy);
        let halves: Vec<_> = copies.map(|copy| copy.take_sample(now)).collect();
        self.replica_meters
            .add_samples(&halves, self.config.stopwatch.speed);
        for (session, half) in self.sessions.values_mut().zip(halves) {
            let uplink = std::mem::take(&mut session.uplink);
            scheduler.observe(now, &session.name, half, uplink);
        }
        let decisions = scheduler.round();
        self.add_to_history(now, &decisions);
        self.announce(now, decisions);
    }

    /// Applies pins and fixed policies without waiting for the next round.
    pub(super) fn enforce(&mut self, now: Duration) {
        let decisions = self.placement.scheduler.enforce();
        if !decisions.is_empty() {
            self.add_to_history(now, &decisions);
        }
        self.announce(now, decisions);
    }

    fn announce(&mut self, now: Duration, decisions: Vec<Decision>) {
        self.ledger.dirty |= !decisions.is_empty();
        for decision in decisions {
            let (cut, session) = (decision.cut.clone(), self.session_of(&decision.fog));
            let scheduler = &self.placement.scheduler;
            let is_stuck = scheduler.has_long_backlog(&decision.fog);
            let peer = session.map(|(peer, session)| {
                let is_deeper = session.copy.cut().is_subset(&cut) && *session.copy.cut() != cut;
                (peer, is_stuck && is_deeper)
            });
            self.placement.remember(now, decision);
            match peer {
                // The edges replay the rows that wait, and so those too go through the new cut.
                Some((peer, true)) => self.handle_close(now, peer, Reason::Reset),
                Some((peer, false)) => self.listening.send(peer, &CloudToFog::Cut(cut)),
                None => {}
            }
        }
        let scheduler = &self.placement.scheduler;
        let period = scheduler.settings().period;
        for (&peer, session) in &mut self.sessions {
            let limit = scheduler.pace(&session.name);
            if session.pace.replace((period, limit)) != Some((period, limit)) {
                let period_micros = period.as_micros() as u64;
                let pace = CloudToFog::Pace {
                    period_micros,
                    limit,
                };
                self.listening.send_by(peer, &pace, now);
            }
        }
    }
}

impl Placement {
    fn remember(
        &mut self,
        now: Duration,
        Decision {
            fog,
            cut,
            direction,
            reason,
        }: Decision,
    ) {
        info!(%fog, %direction, "{direction} on {fog}, to {} operators: {reason}", cut.len());
        match direction {
            Direction::Replicate => self.moves.replicate += 1,
            Direction::Withdraw => self.moves.withdraw += 1,
            Direction::Adjust => self.moves.adjust += 1,
        }
        if self.decisions.len() == REMEMBERED {
            self.decisions.pop_front();
        }
        self.decisions.push_back(DecisionSummary {
            number: self.moves.total(),
            at_seconds: now.as_secs_f64(),
            fog,
            direction,
            cut: cut.iter().collect(),
            reason,
        });
    }
}
