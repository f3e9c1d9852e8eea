//! Shows results before they are due: those of live tables, and of open windows under `refresh`.
//!
//! A refresh takes a copy of a unit's state to the end of input. It runs as a [`Repair`] does, apart
//! from the live stream.

use std::time::Duration;

use fogline_base::spans::{Span, Spans};

use super::history::MAX_SPANS;
use super::repair::Replacements;
use super::{Global, Repair};
use crate::engine::EngineError;

/// When all the rows of a live table are due.
pub const END_OF_INPUT: Span = Span::new(i64::MAX, i64::MAX);

/// A refresh is followed by a rest of this many times its length.
const REST: u32 = 3;

/// Of one unit.
#[derive(Default)]
pub(super) struct Refresh {
    /// Whether what is shown has all the unit's rows.
    pub is_current: bool,
    is_due: bool,
    /// The number of the one that is under way, and its results so far.
    pub under_way: Option<(u64, Replacements)>,
    /// When the last one fell due, until the rest after it has been worked out.
    began: Option<Duration>,
    next: Duration,
}

impl Global {
    /// The refreshed queries of a unit that run.
    fn refreshed(&self, unit: usize) -> impl Iterator<Item = usize> {
        let queries = self.units.all[unit].queries.iter().copied();
        queries.filter(|&query| {
            let has_state = self.result_stream(query).is_some();
            self.job.queries()[query].refresh.is_some()
                && has_state
                && self.stopped(query).is_none()
        })
    }

    /// When the `unit`-th unit may be refreshed next, if it ever is and none is due or under way.
    pub fn next_refresh(&self, unit: usize) -> Option<Duration> {
        let (own, is_refreshed) = (
            &self.live[unit].refresh,
            self.refreshed(unit).next().is_some(),
        );
        let is_idle = !own.is_due && own.under_way.is_none();
        (is_refreshed && is_idle).then_some(own.next)
    }

    /// Makes the refreshes due whose time has come, and tells when to call again if no rows come.
    ///
    /// Half of a query's `refresh` is for this, and half for the partials to be flushed.
    pub fn schedule_refreshes(&mut self, now: Duration) -> Duration {
        let mut wake = Duration::MAX;
        for unit in 0..self.live.len() {
            if self.next_refresh(unit).is_none() {
                continue;
            }
            let intervals = self
                .refreshed(unit)
                .filter_map(|query| self.job.queries()[query].refresh);
            let (interval, own) = (
                intervals.min().unwrap_or_default() / 2,
                &mut self.live[unit].refresh,
            );
            if let Some(began) = own.began.take() {
                let took = now.saturating_sub(began).saturating_sub(interval);
                own.next = began
                    .saturating_add(interval)
                    .max(now.saturating_add(took.saturating_mul(REST)));
            }
            match own.is_current {
                true => {}
                false if now < own.next => wake = wake.min(own.next),
                false => (own.is_due, own.began) = (true, Some(now)),
            }
        }
        wake
    }

    pub(super) fn is_refresh_due(&self) -> bool {
        self.live.iter().any(|live| live.refresh.is_due)
    }

    pub(super) fn start_refresh(&mut self, unit: usize) -> Result<Option<Repair>, EngineError> {
        let own = &mut self.live[unit].refresh;
        if own.under_way.is_some() || !std::mem::take(&mut own.is_due) {
            return Ok(None);
        }
        own.is_current = true;
        let open = Spans::from(Span::after(self.watermark(unit)));
        let results = self
            .refreshed(unit)
            .map(|query| (query, (open.clone(), Vec::new())));
        let results: Replacements = results.collect();
        let mut refresh = self.blank_repair(unit)?;
        refresh.run_only_for(results);
        let live = &mut self.live[unit];
        live.refresh.under_way = Some((refresh.number, Replacements::new()));
        (refresh.state, refresh.goal) = (Some(live.instance.lazy_snapshot()), i64::MAX);
        Ok(Some(refresh))
    }

    /// The results are shown all at once, when the `piece` `is_last`.
    pub(super) fn take_refreshed(&mut self, unit: usize, piece: Replacements, is_last: bool) {
        let under_way = &mut self.live[unit].refresh.under_way;
        for (query, (spans, rows)) in piece {
            if let Some((_, results)) = under_way {
                let (own_spans, own_rows) = results.entry(query).or_default();
                own_spans.extend(spans.iter());
                own_rows.extend(rows);
            }
        }
        let (_, results) = under_way.take_if(|_| is_last).unwrap_or_default();
        // Windows may have closed meanwhile, with later rows.
        let open = Span::after(self.watermark(unit));
        for (query, (_, batches)) in results {
            let own = &mut self.history.queries[query];
            if own.stop.is_some() {
                continue;
            }
            let mut shown = Spans::default();
            own.outdated = own.shown.clone();
            for rows in batches {
                let rows = rows.keep(|row| open.contains(rows.integers(0)[row]));
                shown.cover(Spans::clusters(rows.integers(0)).iter(), MAX_SPANS);
                if !rows.is_empty() {
                    self.output.add(query, own, rows);
                }
            }
            self.output.restate(query, own, open);
            own.shown.cover(shown.iter(), MAX_SPANS);
            own.outdated = own.shown.clone();
        }
    }

    /// A live table is only ever replaced as a whole, also the first time.
    pub(super) fn expect_live_tables(&mut self) {
        for (query, own) in self.job.queries().iter().zip(&mut self.history.queries) {
            if query.is_live_table {
                own.shown.add(END_OF_INPUT);
                own.outdated.add(END_OF_INPUT);
            }
        }
    }
}
