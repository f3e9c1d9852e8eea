//! Stretches of time, and sets of them.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// From `first` to `last`, both included. It is empty if `last` is the lower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub first: i64,
    pub last: i64,
}

impl Span {
    pub const EMPTY: Span = Span::new(i64::MAX, i64::MIN);

    pub const fn new(first: i64, last: i64) -> Span {
        Span { first, last }
    }

    pub fn after(time: i64) -> Span {
        time.checked_add(1)
            .map_or(Span::EMPTY, |first| Span::new(first, i64::MAX))
    }

    pub fn through(time: i64) -> Span {
        Span::new(i64::MIN, time)
    }

    /// The shortest that holds all of `times`.
    pub fn around(times: &[i64]) -> Span {
        let widen = |span: Span, &time: &i64| span.hull(Span::new(time, time));
        times.iter().fold(Span::EMPTY, widen)
    }

    pub fn is_empty(self) -> bool {
        self.first > self.last
    }

    pub fn contains(self, time: i64) -> bool {
        self.first <= time && time <= self.last
    }

    pub fn intersection(self, other: Span) -> Span {
        Span::new(self.first.max(other.first), self.last.min(other.last))
    }

    pub fn hull(self, other: Span) -> Span {
        Span::new(self.first.min(other.first), self.last.max(other.last))
    }
}

/// In order, and with a gap between any two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Span>")]
pub struct Spans(Vec<Span>);

impl Spans {
    /// A few that hold all of `times`, in microseconds, and leave out the gaps around stray ones.
    pub fn clusters(times: &[i64]) -> Spans {
        /// Times this close are not worth telling apart.
        const NEAR: u64 = 600_000_000;
        const PARTS: usize = 8;
        const MOST: usize = 16;
        let (mut found, mut wholes) = (Spans::default(), VecDeque::from([Span::around(times)]));
        while let Some(whole) = wholes.pop_front().filter(|whole| !whole.is_empty()) {
            let width = whole.last.abs_diff(whole.first);
            if width <= NEAR || found.0.len() + wholes.len() >= MOST {
                found.add(whole);
                continue;
            }
            // A gap counts if it is as long as a part, so none lies within one.
            let (mut parts, length) = ([Span::EMPTY; PARTS], width / PARTS as u64 + 1);
            for &time in times.iter().filter(|&&time| whole.contains(time)) {
                let part = &mut parts[(time.abs_diff(whole.first) / length) as usize];
                *part = part.hull(Span::new(time, time));
            }
            let parts = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()));
            let runs = parts.chunk_by(|one, next| next.first.abs_diff(one.last) < length);
            match Vec::from_iter(runs.map(|run| run[0].hull(run[run.len() - 1]))) {
                runs if runs.len() == 1 => found.add(whole),
                runs => wholes.extend(runs),
            }
        }
        found
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> + '_ {
        self.0.iter().copied()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Option<i64> {
        self.0.first().map(|span| span.first)
    }

    pub fn last(&self) -> Option<i64> {
        self.0.last().map(|span| span.last)
    }

    pub fn contains(&self, time: i64) -> bool {
        self.overlaps(Span::new(time, time))
    }

    pub fn overlaps(&self, span: Span) -> bool {
        let next = self.0.partition_point(|own| own.last < span.first);
        (self.0.get(next)).is_some_and(|own| !own.intersection(span).is_empty())
    }

    pub fn add(&mut self, span: Span) {
        if span.is_empty() {
            return;
        }
        let start = (self.0).partition_point(|own| own.last.saturating_add(1) < span.first);
        let end = (self.0).partition_point(|own| own.first <= span.last.saturating_add(1));
        let joined = self.0[start..end].iter().copied().fold(span, Span::hull);
        self.0.splice(start..end, [joined]);
    }

    pub fn remove(&mut self, span: Span) {
        if !self.overlaps(span) {
            return;
        }
        let before = span.first.checked_sub(1).map(Span::through);
        let mut rest = self.within(before.unwrap_or(Span::EMPTY));
        rest.0.extend(self.within(Span::after(span.last)).0);
        *self = rest;
    }

    pub fn within(&self, span: Span) -> Spans {
        let parts = self.iter().map(|own| own.intersection(span));
        Spans(parts.filter(|part| !part.is_empty()).collect())
    }

    pub fn without(mut self, others: &Spans) -> Spans {
        others.iter().for_each(|span| self.remove(span));
        self
    }

    /// Adds `spans`, and then fills the narrowest gaps until at most `most` spans are left.
    pub fn cover(&mut self, spans: impl IntoIterator<Item = Span>, most: usize) {
        spans.into_iter().for_each(|span| self.add(span));
        if self.0.len() <= most {
            return;
        }
        let mut starts: Vec<_> = (1..self.0.len()).collect();
        starts.sort_by_key(|&next| self.0[next].first.abs_diff(self.0[next - 1].last));
        starts.drain(..self.0.len() - most);
        starts.extend([0, self.0.len()]);
        starts.sort_unstable();
        let joined = |run: &[usize]| self.0[run[0]].hull(self.0[run[1] - 1]);
        self.0 = starts.windows(2).map(joined).collect();
    }
}

impl Extend<Span> for Spans {
    fn extend<I: IntoIterator<Item = Span>>(&mut self, spans: I) {
        spans.into_iter().for_each(|span| self.add(span));
    }
}

impl FromIterator<Span> for Spans {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut all = Spans::default();
        all.extend(spans);
        all
    }
}

impl From<Vec<Span>> for Spans {
    fn from(spans: Vec<Span>) -> Self {
        spans.into_iter().collect()
    }
}

impl From<Span> for Spans {
    fn from(span: Span) -> Self {
        Spans::from_iter([span])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spans(bounds: &[(i64, i64)]) -> Spans {
        let spans = bounds.iter().map(|&(first, last)| Span::new(first, last));
        spans.collect()
    }

    #[test]
    fn adding_and_removing_agree_with_a_set_of_bits() {
        let all = || (0..6).flat_map(|first| (0..6).map(move |last| Span::new(first, last)));
        for (one, other) in all().flat_map(|one| all().map(move |other| (one, other))) {
            for gone in all() {
                let set = Spans::from_iter([one, other]).without(&gone.into());
                let is_in = |t| (one.contains(t) || other.contains(t)) && !gone.contains(t);
                let bits = (0..6).filter(|&t| is_in(t)).map(|t| Span::new(t, t));
                assert_eq!(set, bits.collect());
                assert!((0..6).all(|t| set.contains(t) == is_in(t)));
            }
        }
    }

    #[test]
    fn stray_times_stand_apart_however_near_or_far() {
        const HOUR: i64 = 3_600_000_000;
        let mut times: Vec<_> = (0..100).map(|step| step * HOUR / 50).collect();
        let strays = [i64::MIN, 9_000 * HOUR, 500_000 * HOUR];
        times.extend(strays);
        let mut expected = spans(&strays.map(|time| (time, time)));
        expected.add(Span::new(0, 99 * HOUR / 50));
        assert_eq!(Spans::clusters(&times), expected);
    }

    #[test]
    fn the_narrowest_gaps_are_filled_first() {
        let mut set = spans(&[(i64::MIN, i64::MIN), (0, 0), (2, 2), (9, 9)]);
        set.cover([Span::new(12, 13), Span::after(i64::MAX)], 3);
        assert_eq!(set, spans(&[(i64::MIN, i64::MIN), (0, 2), (9, 13)]));
    }
}
