//! Closes windows as the watermark passes them, shows the open ones at the end of input, and opens
//! windows again that a wrong clock has closed.

use fogline_base::spans::{Span, Spans};

use fogline_operators::DAY;

use super::history::MAX_SPANS;
use super::{END_OF_INPUT, Global, OnChanges};
use crate::engine::EngineError;

/// Results that are due this long after the watermark are of rows with wrong dates. If they were
/// kept current, every row until then would need a repair.
const STRAY_DISTANCE: i64 = 31 * DAY;

/// Where a unit's watermark is to go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    pub watermark: i64,
    /// Whether no more rows are expected. Some may come all the same.
    pub has_ended: bool,
}

impl Global {
    /// The results of the `unit`-th unit that are due by this time are out.
    pub fn watermark(&self, unit: usize) -> i64 {
        self.history.units[unit].watermark
    }

    /// For each lane, the latest due time of a result that its next rows may have to correct.
    pub fn closed_by_lane(&self) -> Vec<i64> {
        let mut closed = vec![i64::MIN; self.job.lanes().len()];
        for (plan, unit) in self.units.all.iter().zip(&self.history.units) {
            let shown = plan
                .queries
                .iter()
                .map(|&query| self.history.queries[query].shown_through);
            let due = shown.fold(unit.goal, i64::max);
            for &lane in &plan.lanes {
                closed[lane] = closed[lane].max(due);
            }
        }
        closed
    }

    /// From now on windows close only while less than this many bytes of results wait.
    pub fn pause_output_at(&mut self, bytes: u64) {
        self.output_pause = bytes;
    }

    /// Whether the open windows of the `unit`-th unit are shown as they are now.
    pub fn is_shown(&self, unit: usize) -> bool {
        self.history.units[unit].is_shown
    }

    /// Whether windows wait to be closed until results have been taken.
    pub fn is_closing(&self) -> bool {
        (self.history.units.iter()).any(|unit| unit.watermark < unit.goal)
    }

    /// Emits what is due, given each lane's watermark, which is `i64::MAX` if its input has ended.
    pub fn advance(&mut self, lane_watermarks: &[i64]) -> Result<(), EngineError> {
        self.advance_with(lane_watermarks, &mut |_| Ok(()))
    }

    pub(in crate::engine) fn advance_with<E: From<EngineError>>(
        &mut self,
        lane_watermarks: &[i64],
        on_changes: OnChanges<E>,
    ) -> Result<(), E> {
        let goals = self.units.all.iter().map(|unit| {
            let of_lane = |&lane: &usize| lane_watermarks.get(lane).copied().unwrap_or(i64::MIN);
            let lowest = unit.lanes.iter().map(of_lane).fold(i64::MAX, i64::min);
            let has_ended = lowest == i64::MAX;
            Goal {
                watermark: if has_ended { i64::MIN } else { lowest },
                has_ended,
            }
        });
        self.pursue(&Vec::from_iter(goals), on_changes)?;
        self.check_state_limit();
        Ok(())
    }

    /// Emits what is due, given a goal for each unit, and says whether anything has changed. A
    /// watermark never falls by this.
    pub fn advance_to(&mut self, goals: &[Goal]) -> Result<bool, EngineError> {
        self.pursue(goals, &mut |_| Ok(()))
    }

    fn pursue<E: From<EngineError>>(
        &mut self,
        goals: &[Goal],
        on_changes: OnChanges<E>,
    ) -> Result<bool, E> {
        let mut has_changed = false;
        for (unit, goal) in goals.iter().enumerate() {
            let own = &mut self.history.units[unit];
            if own.births.is_empty() {
                continue;
            }
            let is_final = goal.has_ended && !self.has_journal;
            own.goal = if is_final {
                i64::MAX
            } else {
                own.goal.max(goal.watermark)
            };
            let target = own.goal;
            while self.watermark(unit) < target && self.output.bytes() < self.output_pause {
                has_changed = true;
                self.step(unit, on_changes)?;
            }
            let own = &self.history.units[unit];
            if goal.has_ended && !is_final && !own.is_shown && own.watermark == target {
                has_changed = true;
                self.show_open_windows(unit, on_changes)?;
            }
        }
        Ok(has_changed)
    }

    fn step<E>(&mut self, unit: usize, on_changes: OnChanges<E>) -> Result<(), E> {
        let (instance, output) = (&mut self.live[unit].instance, &mut self.output);
        instance.step(self.history.units[unit].goal, &mut |query, rows| {
            let refusal = output.emit(query, &self.history.queries[query], rows);
            on_changes(output).map(|()| refusal)
        })?;
        let closed = Span::through(instance.watermark);
        self.note_stops(unit);
        self.history.units[unit].watermark = closed.last;
        let plan = &self.units.all[unit];
        for &query in &plan.queries {
            let own = &mut self.history.queries[query];
            self.output.settle(query, own, closed);
            own.shown.remove(closed);
            own.outdated.remove(closed);
            if plan.is_bounded {
                own.dirty
                    .cover(own.tainted.within(closed).iter(), MAX_SPANS);
                own.tainted.remove(closed);
            }
        }
        on_changes(&mut self.output)
    }

    /// A copy of the state gives the results, so the windows stay open for any rows to come.
    fn show_open_windows<E: From<EngineError>>(
        &mut self,
        unit: usize,
        on_changes: OnChanges<E>,
    ) -> Result<(), E> {
        let (live, output) = (&mut self.live[unit], &mut self.output);
        // One that is under way would bring older results.
        live.refresh = Default::default();
        live.refresh.is_current = true;
        let mut copy = live.copy()?;
        copy.meters = live.instance.meters.take();
        let mut shown = vec![Spans::default(); self.history.queries.len()];
        copy.advance(i64::MAX, &mut |query, rows| {
            let runs = rows.integers(0).chunk_by(|a, b| a == b);
            shown[query].cover(runs.map(Span::around), MAX_SPANS);
            let refusal = output.emit(query, &self.history.queries[query], rows);
            on_changes(output).map(|()| refusal)
        })?;
        live.instance.meters = copy.meters.take();
        live.instance.failures += copy.failures;
        (copy.stopped()).for_each(|(query, reason)| live.instance.stop_query(query, reason));
        self.note_stops(unit);

        let plan = &self.units.all[unit];
        for &query in &plan.queries {
            let own = &mut self.history.queries[query];
            self.output.settle(query, own, Span::through(i64::MAX));
            own.shown.cover(shown[query].iter(), MAX_SPANS);
            own.outdated = match own.stop {
                Some(_) => own.shown.clone(),
                None => Spans::default(),
            };
            if plan.is_bounded {
                own.dirty.cover(own.tainted.iter(), MAX_SPANS);
            }
            let through = self.shown_nearby(query).last();
            self.history.queries[query].shown_through = through.unwrap_or(i64::MIN);
        }
        self.history.units[unit].is_shown = true;
        on_changes(&mut self.output)
    }

    /// The open windows of a query that are shown, but for those of stray rows.
    pub(super) fn shown_nearby(&self, query: usize) -> Spans {
        let shown = &self.history.queries[query].shown;
        let start = match self.watermark(self.units.of_query[query]) {
            i64::MIN => shown.first().unwrap_or(i64::MIN),
            watermark => watermark,
        };
        let nearby = shown.within(Span::through(start.saturating_add(STRAY_DISTANCE)));
        nearby.without(&END_OF_INPUT.into())
    }

    /// Takes a unit's watermark back to `time`, if the journal has all that it takes to close those
    /// windows again, and says whether it did. Their results stay as they are until then.
    pub fn reopen(&mut self, unit: usize, time: i64) -> Result<bool, EngineError> {
        let (units, watermark) = (self.units.clone(), self.watermark(unit));
        let (plan, reopened) = (&units.all[unit], Span::after(time));
        let is_unfit = |&query: &usize| {
            self.history.queries[query].stop.is_some()
                || self.beyond_repair(query).overlaps(reopened)
        };
        if time >= watermark || self.live[unit].is_repairing() || plan.queries.iter().any(is_unfit)
        {
            return Ok(false);
        }
        let own = &mut self.history.units[unit];
        (own.watermark, own.goal, own.is_shown) = (time, time, false);
        let mut instance = self.live[unit].template.twin()?;
        instance.restore(Vec::new(), |id| own.seen(id))?;
        instance.advance::<EngineError>(time, &mut |_, _| Ok(None))?;
        self.live[unit].replace(instance);
        if plan.is_bounded {
            self.history.units[unit].snapshots.clear();
        }
        for &query in &plan.queries {
            let own = &mut self.history.queries[query];
            own.shown
                .cover([Span::new(reopened.first, watermark)], MAX_SPANS);
            (own.outdated, own.shown_through) = (own.shown.clone(), i64::MIN);
            self.rebuild_after(query, time);
        }
        Ok(true)
    }
}
