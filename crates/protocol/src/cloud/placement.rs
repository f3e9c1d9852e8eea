//! Runs the scheduler on the fogs' measurements, and tells the fogs what it decides.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use tracing::info;

use super::Cloud;
use super::history::History;
use crate::checkpoint::Checkpoint;
use crate::link::PeerId;
use crate::message::CloudToFog;
use crate::status::{DecisionSummary, Moves};
use fogline_plan::graph::{Job, OpSet};
use fogline_scheduler::{Decision, Direction, Planner, Scheduler, Settings};

/// How many decisions `status` can show.
const REMEMBERED: usize = 200;

pub struct Placement {
    pub scheduler: Scheduler,
    /// The checkpoint's cuts, for the fogs that have yet to answer a welcome. A fog may give up a
    /// link just as the cloud accepts it.
    pub carried: BTreeMap<String, OpSet>,
    pub moves: Moves,
    pub decisions: VecDeque<DecisionSummary>,
    pub history: History,
    pub next_round: Duration,
}

/// A scheduler with the checkpoint's settings and pins, and the cuts to carry over to it.
pub(super) fn resume(
    job: &Job,
    flags: Settings,
    saved: Option<&Checkpoint>,
) -> (Scheduler, BTreeMap<String, OpSet>) {
    let settings = saved.map_or(flags, |saved| saved.settings(flags));
    let mut scheduler = Scheduler::new(job.replicable().clone(), settings);
    for (fog, pin) in saved.iter().flat_map(|saved| &saved.pins) {
        scheduler.pin(fog, *pin);
    }
    let of_this_job = saved.iter().filter(|saved| saved.job.sql == job.sql());
    let cuts = of_this_job.flat_map(|saved| saved.cuts.iter().cloned());
    let carried = cuts.filter(|(_, cut)| job.replicable().is_cut(cut));
    (scheduler, carried.collect())
}

impl Cloud {
    pub fn planner(&self) -> &Planner {
        self.placement.scheduler.planner()
    }

    /// When the scheduler is next due. Every round changes it.
    pub fn next_round(&self) -> Duration {
        self.placement.next_round
    }

    pub(super) fn schedule(&mut self, now: Duration) {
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
        self.announce(now, decisions);
    }

    /// Applies pins and fixed policies without waiting for the next round.
    pub(super) fn enforce(&mut self, now: Duration) {
        let decisions = self.placement.scheduler.enforce();
        self.announce(now, decisions);
    }

    fn announce(&mut self, now: Duration, decisions: Vec<Decision>) {
        self.add_to_history(now, &decisions);
        self.ledger.dirty |= !decisions.is_empty();
        let peers: BTreeMap<&str, PeerId> = (self.sessions.iter())
            .map(|(&peer, session)| (session.name.as_str(), peer))
            .collect();
        for decision in decisions {
            if let Some(&peer) = peers.get(decision.fog.as_str()) {
                self.listening
                    .send(peer, &CloudToFog::Cut(decision.cut.clone()));
            }
            self.placement.remember(now, decision);
        }
        let settings = self.placement.scheduler.settings();
        let outlook = settings
            .hard_cap
            .then(|| self.placement.scheduler.outlook());
        for (&peer, session) in &mut self.sessions {
            let limit = outlook
                .as_ref()
                .and_then(|all| Some(all.fog(&session.name)?.pace?.0));
            let pace = Some((settings.period, limit));
            if std::mem::replace(&mut session.pace, pace) != pace {
                let period_micros = settings.period.as_micros() as u64;
                self.listening.send(
                    peer,
                    &CloudToFog::Pace {
                        period_micros,
                        limit,
                    },
                );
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
