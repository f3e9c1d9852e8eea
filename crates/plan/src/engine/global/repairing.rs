//! Plans repairs, and takes in what they make.

use std::collections::BTreeMap;

use fogline_base::spans::{Span, Spans};
use fogline_base::units::ByteSize;
use fogline_operators::Batch;

use super::history::{Snapshot, UnitHistory};
use super::repair::{Ending, Replacements};
use super::{Global, Live, Repair, Repaired, Retention};
use crate::engine::EngineError;
use crate::engine::instance::Instance;

impl Global {
    /// Whether any query that runs has results that wait for a repair or a refresh.
    pub fn is_repair_due(&self) -> bool {
        let mut queries = self.history.queries.iter();
        queries.any(|own| own.stop.is_none() && !own.dirty.is_empty()) || self.is_refresh_due()
    }

    pub fn is_repairing(&self) -> bool {
        self.live.iter().any(Live::is_repairing)
    }

    /// False once the repair with this number has been called off.
    pub fn awaits(&self, repair: u64) -> bool {
        self.live
            .iter()
            .flat_map(Live::repairs)
            .any(|own| own == repair)
    }

    /// Calls off the repairs under way. They are due again.
    pub(super) fn call_off_repairs(&mut self) {
        for own in &mut self.history.queries {
            own.dirty.extend(std::mem::take(&mut own.repairing).iter());
        }
        for live in &mut self.live {
            (live.repair, live.pinned, live.backlog, live.refresh) = Default::default();
        }
    }

    /// One for each unit that needs it. This must directly follow [`save`](Self::save), and they
    /// can run once that is in the journal.
    pub fn start_repairs(&mut self, retention: Retention) -> Result<Vec<Repair>, EngineError> {
        let mut repairs = Vec::new();
        for (unit, plan) in self.units.clone().all.iter().enumerate() {
            if self.live[unit].repair.is_some() {
                continue;
            }
            let mut results = BTreeMap::new();
            for &query in &plan.queries {
                let lost = self.beyond_repair(query);
                let own = &mut self.history.queries[query];
                if own.stop.is_none() && !own.dirty.is_empty() {
                    own.repairing = std::mem::take(&mut own.dirty);
                    let spans = own.repairing.within(Span::after(own.start));
                    results.insert(query, (spans.without(&lost), Vec::new()));
                }
            }
            match (results.is_empty(), plan.is_bounded) {
                (true, _) => {}
                (false, true) => repairs.push(self.over_spans(unit, results)?),
                (false, false) => repairs.push(self.reaching_the_present(unit, results)?),
            }
        }
        for repair in &mut repairs {
            repair.snapshot_bytes = retention.snapshot_bytes;
            self.live[repair.unit].pinned = repair.snapshots();
        }
        // These go first, since a repair's results are the better ones.
        for unit in (0..self.live.len()).rev() {
            repairs.splice(..0, self.start_refresh(unit)?);
        }
        Ok(repairs)
    }

    /// They give the live state of a global part that has just been [opened](Self::open).
    pub fn start_recovery(&mut self) -> Result<Vec<Repair>, EngineError> {
        let has_state =
            |unit: usize| self.history.position > 0 && !self.history.units[unit].births.is_empty();
        let units = (0..self.live.len()).filter(|&unit| has_state(unit));
        let units = Vec::from_iter(units).into_iter();
        units.map(|unit| self.since_snapshot(unit)).collect()
    }

    /// One that starts from nothing, reads nothing and replaces nothing.
    pub(super) fn blank_repair(&mut self, unit: usize) -> Result<Repair, EngineError> {
        let number = self.history.new_number();
        let (own, live) = (&self.history.units[unit], &self.live[unit]);
        let stopped = live.instance.stopped();
        Ok(Repair {
            job: self.job.clone(),
            units: self.units.clone(),
            number,
            unit,
            history: UnitHistory {
                snapshots: Vec::new(),
                births: own.births.clone(),
                ..*own
            },
            sources: BTreeMap::new(),
            state: None,
            covers: Default::default(),
            position: self.history.position,
            lanes: BTreeMap::new(),
            results: BTreeMap::new(),
            goal: own.watermark,
            snapshot_by: None,
            snapshot_bytes: u64::MAX,
            template: live.template.twin()?,
            stopped: stopped.map(|(query, why)| (query, why.into())).collect(),
            pass: Default::default(),
        })
    }

    /// Replays from the last snapshot to the watermark, and replaces nothing.
    fn since_snapshot(&mut self, unit: usize) -> Result<Repair, EngineError> {
        let mut repair = self.blank_repair(unit)?;
        self.live[unit].repair = Some(repair.number);
        let own = &self.history.units[unit];
        if let Some(start) = own.snapshots.last() {
            let ids = own.births.keys();
            repair.sources = ids.filter_map(|&id| Some((id, start.number?))).collect();
            repair.covers = start.covers.clone();
        }
        for &lane in &self.units.all[unit].lanes {
            if self.units.times[lane].is_some() {
                let whole = (lane, Span::through(i64::MAX).into());
                repair.lanes.insert(self.history.lanes[lane].stream, whole);
            }
        }
        Ok(repair)
    }

    fn reaching_the_present(
        &mut self,
        unit: usize,
        results: Replacements,
    ) -> Result<Repair, EngineError> {
        let mut repair = self.since_snapshot(unit)?;
        let query = &self.history.queries[self.units.all[unit].queries[0]];
        let before = query.repairing.first().map(|due| due.saturating_sub(1));
        let start = self.history.units[unit].snapshots.last();
        let start = start.map_or(i64::MIN, |start| start.watermark);
        repair.snapshot_by = before.filter(|&time| start < time && time <= repair.goal);
        let closed = Span::through(repair.goal);
        let closed =
            |(query, (spans, rows)): (_, (Spans, _))| (query, (spans.within(closed), rows));
        repair.results = results.into_iter().map(closed).collect();
        Ok(repair)
    }

    /// Replays only the rows that the results are made of.
    fn over_spans(&mut self, unit: usize, results: Replacements) -> Result<Repair, EngineError> {
        let mut repair = self.since_snapshot(unit)?;
        let origins = repair.history.births.iter();
        let origins = origins.filter_map(|(&id, birth)| Some((id, birth.origin?)));
        (repair.sources, repair.covers) = (origins.collect(), Default::default());
        for (lane, needed) in repair.lanes.values_mut() {
            let sources = results.iter().filter_map(|(&query, (spans, _))| {
                let reach = self.units.reaches[query].get(lane)?;
                Some(spans.iter().map(|span| reach.sources(span)))
            });
            *needed = sources.flatten().collect();
        }
        let ends = results.values().filter_map(|(spans, _)| spans.last());
        repair.goal = ends.fold(i64::MIN, i64::max);
        repair.run_only_for(results);
        // One that can be divided by key makes do with what the live state leaves.
        if let Some(limit) = self.state_limit.filter(|_| repair.keys().is_some()) {
            let left = limit.0.saturating_sub(self.state_bytes() as u64);
            repair.template.state_limit = Some(ByteSize(left.max(limit.0 / 4)));
        }
        Ok(repair)
    }

    /// `wall` is in microseconds since 1970. A piece of a repair that a change of job has ended is dropped.
    pub fn take_repaired(&mut self, piece: Repaired, wall: i64) -> Result<(), EngineError> {
        let unit = piece.unit;
        if !self.awaits(piece.number) {
            return Ok(());
        }
        if self.live[unit].repair != Some(piece.number) {
            if let Some(ending) = &piece.ending {
                self.take_over_stops(unit, &ending.instance);
            }
            self.take_refreshed(unit, piece.results, piece.ending.is_some());
            return Ok(());
        }
        let (open, is_recovery) = (Span::after(self.watermark(unit)), self.is_recovering(unit));
        for (query, (spans, rows)) in piece.results {
            let own = &mut self.history.queries[query];
            own.shown.extend(spans.within(open).iter());
            own.outdated.extend(spans.within(open).iter());
            self.output.replace(query, own, spans, rows);
        }
        let Some(ending) = piece.ending else {
            return Ok(());
        };
        (self.live[unit].repair, self.live[unit].pinned) = Default::default();
        self.take_over_stops(unit, &ending.instance);
        if is_recovery {
            self.live[unit].replace(ending.instance);
        } else if !self.units.all[unit].is_bounded {
            self.adopt(unit, ending, wall)?;
        }
        for &query in &self.units.all[unit].queries {
            let own = &mut self.history.queries[query];
            let spans = std::mem::take(&mut own.repairing);
            own.dirty
                .extend(spans.iter().filter(|_| own.stop.is_some()));
        }
        Ok(())
    }

    fn take_over_stops(&mut self, unit: usize, from: &Instance) {
        for (query, reason) in from.stopped().filter(|(_, why)| !why.is_empty()) {
            self.live[unit].instance.stop_query(query, reason);
        }
        self.note_stops(unit);
    }

    fn is_recovering(&self, unit: usize) -> bool {
        let mut queries = self.units.all[unit].queries.iter();
        queries.all(|&query| self.history.queries[query].repairing.is_empty())
    }

    /// Brings a repair's instance up to date, and puts it in place of the live one.
    fn adopt(&mut self, unit: usize, ending: Ending, wall: i64) -> Result<(), EngineError> {
        let (query, backlog) = (
            self.units.all[unit].queries[0],
            std::mem::take(&mut self.live[unit].backlog),
        );
        if self.stopped(query).is_some() {
            return Ok(());
        }
        let Ending {
            mut instance,
            snapshot,
        } = ending;
        for (lane, rows) in backlog {
            instance.push::<EngineError>(lane, &rows, &mut |_, _| Ok(None))?;
        }
        let (watermark, own) = (self.watermark(unit), &self.history.queries[query]);
        let since = Span::after(instance.watermark.max(own.start));
        let spans = own
            .repairing
            .within(since.intersection(Span::through(watermark)));
        let is_final = self.job.queries()[query].is_live_table && self.is_shown(unit);
        let through = if is_final {
            i64::MAX
        } else {
            own.shown_through
        };
        let shown = Span::after(watermark).intersection(Span::through(through));
        let rows = results_through(&mut instance, watermark, &spans)?;
        self.live[unit].replace(instance);
        self.note_stops(unit);
        if self.stopped(query).is_some() {
            return Ok(());
        }
        let own = &self.history.queries[query];
        self.output.replace(query, own, spans, rows);
        if !shown.is_empty() {
            let rows = results_through(&mut self.live[unit].copy()?, shown.last, &shown.into())?;
            self.output.replace(query, own, shown.into(), rows);
        }
        let own = &mut self.history.queries[query];
        own.shown.add(shown);
        (own.tainted, own.outdated) = (Spans::default(), own.shown.clone());
        own.shown.remove(Span::through(watermark));
        self.history.units[unit].is_shown = false;

        let is_valid = |(time, ..): &(i64, _, _)| own.dirty.first().is_none_or(|due| *time < due);
        if let Some((watermark, covers, state)) = snapshot.filter(is_valid) {
            let snapshot = Snapshot {
                number: None,
                watermark,
                covers,
                taken: wall,
                volume: self.history.units[unit].volume,
            };
            self.add_snapshot(unit, snapshot, state.into());
        }
        Ok(())
    }
}

/// Moves `instance` on to `watermark`, and gives those of its results that are due in `spans`.
fn results_through(
    instance: &mut Instance,
    watermark: i64,
    spans: &Spans,
) -> Result<Vec<Batch>, EngineError> {
    let mut results = Vec::new();
    instance.advance::<EngineError>(watermark, &mut |_, rows| {
        results.push(rows.keep(|row| spans.contains(rows.integers(0)[row])));
        Ok(None)
    })?;
    Ok(results)
}
