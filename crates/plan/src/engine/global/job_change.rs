//! Gives the global part of a changed job all that it shares with the one before.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Global;
use super::history::{LaneHistory, QueryHistory};
use crate::engine::{EngineError, Lookups, OperatorState};
use crate::graph::Job;

/// What is new in a job.
pub struct Newcomers<'a> {
    /// The queries whose targets start afresh, whether or not their names are new.
    pub fresh: &'a [String],
    /// Those of them that go on otherwise.
    pub renamed: &'a [String],
    /// For a unit's lanes, how far their rows have come. A new operator has missed those.
    pub seen: &'a dyn Fn(&[usize]) -> i64,
}

impl Global {
    /// Whether a change of job would make any query go on.
    pub fn has_stopped_queries(&self) -> bool {
        self.history.queries.iter().any(|own| own.stop.is_some())
    }

    /// The global part of `job`, with the state and the history of all that it shares with this
    /// one. Stopped queries go on, and catch up. This one's changes must have been taken.
    pub fn successor(
        &mut self,
        job: Arc<Job>,
        lookups: &Lookups,
        newcomers: Newcomers,
    ) -> Result<Global, EngineError> {
        self.seal_records();
        let mut next = Global::blank(job, lookups)?;
        (next.has_journal, next.unsaved) = (self.has_journal, self.unsaved.clone());
        next.begin_history(self.history.clone(), newcomers.seen);
        next.take_over_lanes(self);
        for unit in 0..next.live.len() {
            next.take_over_unit(unit, self, &newcomers)?;
        }
        next.expect_live_tables();
        Ok(next)
    }

    fn take_over_lanes(&mut self, old: &Global) {
        for lane in &mut self.history.lanes {
            let mut lanes = old.history.lanes.iter().zip(old.job.lanes());
            let Some((same, plan)) = lanes.find(|(same, _)| same.id == lane.id) else {
                continue;
            };
            let is_whole = !plan.queries.iter().all(|&query| old.has_missed_rows(query));
            if is_whole && same.layout == lane.layout {
                lane.clone_from(same);
            } else if is_whole {
                (lane.lost, lane.covered) = (same.covered.clone(), same.covered.clone());
            }
        }
    }

    /// The queries of `old` whose state a unit can go on from.
    fn predecessors(&self, unit: usize, old: &Global) -> Vec<usize> {
        let (plan, births) = (&self.units.all[unit], &self.history.units[unit].births);
        let gives_state = |&query: &usize| {
            let ids = old.job.state_ids(query);
            let name = &old.history.queries[query].name;
            match plan.is_bounded {
                _ if old.has_missed_rows(query) || ids.is_empty() => false,
                true if !old.units.all[old.units.of_query[query]].is_bounded => false,
                true => ids.iter().any(|id| births.contains_key(id)),
                false => {
                    name.eq_ignore_ascii_case(&self.history.queries[plan.queries[0]].name)
                        && ids.iter().all(|id| births.contains_key(id))
                }
            }
        };
        (0..old.history.queries.len()).filter(gives_state).collect()
    }

    fn take_over_unit(
        &mut self,
        unit: usize,
        old: &Global,
        newcomers: &Newcomers,
    ) -> Result<(), EngineError> {
        let (units, predecessors) = (self.units.clone(), self.predecessors(unit, old));
        let donors: BTreeSet<_> = predecessors
            .iter()
            .map(|&query| old.units.of_query[query])
            .collect();
        let ids: BTreeSet<_> = predecessors
            .iter()
            .flat_map(|&query| old.job.state_ids(query))
            .collect();
        let (plan, own) = (&units.all[unit], &mut self.history.units[unit]);
        let histories = || donors.iter().map(|&donor| &old.history.units[donor]);
        for (id, birth) in own.births.iter_mut().filter(|(id, _)| ids.contains(id)) {
            *birth = histories()
                .find_map(|donor| donor.births.get(id))
                .map_or(*birth, |birth| *birth);
        }
        own.watermark = histories()
            .map(|donor| donor.watermark)
            .min()
            .unwrap_or(i64::MIN);
        own.goal = histories().map(|donor| donor.goal).fold(i64::MIN, i64::max);
        let has_same_lanes = plan.lanes.iter().all(|&lane| {
            let LaneHistory { id, stream, .. } = self.history.lanes[lane];
            (old.history.lanes.iter()).all(|same| same.id != id || same.stream == stream)
        });
        if let [donor] = Vec::from_iter(donors.iter().copied())[..]
            && let same = &old.history.units[donor]
            && old.units.all[donor].is_bounded == plan.is_bounded
            && (!plan.is_bounded || same.births == own.births && !old.has_stopped_queries())
            && has_same_lanes
        {
            (own.snapshots, own.volume) = (same.snapshots.clone(), same.volume);
        } else if !donors.is_empty() {
            own.snapshots.clear();
        }

        let states = donors
            .iter()
            .flat_map(|&donor| old.live[donor].instance.snapshot());
        let states: Vec<OperatorState> = states.filter(|state| ids.contains(&state.id)).collect();
        let instance = &mut self.live[unit].instance;
        instance.restore(states, |id| own.seen(id))?;
        // This tells the new operators, and the others have been there.
        instance.advance::<EngineError>(own.watermark, &mut |_, _| Ok(None))?;

        let mut is_shown = histories().all(|donor| donor.is_shown);
        for &query in &plan.queries {
            is_shown &= self.take_over_query(query, old, &predecessors, newcomers);
        }
        self.history.units[unit].is_shown = is_shown;
        Ok(())
    }

    /// Says whether the query goes on just as it was.
    fn take_over_query(
        &mut self,
        query: usize,
        old: &Global,
        predecessors: &[usize],
        newcomers: &Newcomers,
    ) -> bool {
        let unit = self.units.of_query[query];
        let (ids, closed) = (self.job.state_ids(query), self.history.units[unit].goal);
        let sharers = predecessors
            .iter()
            .filter(|&&other| !old.job.state_ids(other).is_disjoint(&ids));
        let sharers: Vec<_> = sharers.copied().collect();
        let own = &mut self.history.queries[query];
        let is_same = |&&other: &&usize| {
            old.history.queries[other]
                .name
                .eq_ignore_ascii_case(&own.name)
        };
        let is_fresh = newcomers.fresh.contains(&own.name);
        let goes_on = !is_fresh || newcomers.renamed.contains(&own.name);
        let same = sharers.iter().find(is_same).filter(|_| goes_on);
        let is_unchanged = same.is_some_and(|&same| old.job.state_ids(same) == ids);
        match same {
            Some(&same) => {
                let same = &old.history.queries[same];
                *own = QueryHistory {
                    name: own.name.clone(),
                    stream: if is_fresh { own.stream } else { same.stream },
                    ..same.clone()
                };
                own.dirty.extend(std::mem::take(&mut own.repairing).iter());
                if !is_unchanged {
                    (own.floor, own.outdated) = (closed, own.shown.clone());
                }
            }
            None if sharers.is_empty() => {}
            None => own.start = closed,
        }
        // Whatever is wrong with the state that it shares is wrong for it too.
        let mut right_through = own.stop.take().and_then(|stop| stop.through);
        if !is_unchanged {
            let sharers = sharers
                .iter()
                .map(|&other| old.progress(other).right_through);
            let has_doubts = |other: &usize| {
                let other = &old.history.queries[*other];
                other.stop.is_some() || !other.pending().is_empty()
            };
            if predecessors.iter().any(has_doubts) {
                right_through = sharers.chain(right_through).min();
            }
        }
        right_through.inspect(|&time| self.rebuild_after(query, time));
        is_unchanged && right_through.is_none()
    }
}
