//! One topic's p90 over the last day, in bounded memory: the older a stretch, the coarser.

use std::time::Duration;

use serde::Serialize;

const MAX_POINTS: usize = 256;
const DAY_SECONDS: u32 = 86_400;

/// Times are in seconds, and since the cloud started.
#[derive(Debug, Serialize)]
pub struct LatencyPast {
    pub now_seconds: f64,
    pub target_seconds: f64,
    /// Oldest first: a time, and the worst p90 since the point before. `None` is silence.
    pub points: Vec<(u32, Option<f32>)>,
}

/// NaN stands for silence, which saves a third of the memory.
#[derive(Default)]
pub struct LatencyHistory(Vec<(u32, f32)>);

impl LatencyHistory {
    pub fn add(&mut self, now: Duration, p90: Option<f64>) {
        if p90.is_none() && self.0.last().is_none_or(|(_, last)| last.is_nan()) {
            return;
        }
        let now = now.as_secs() as u32;
        if self.0.len() == MAX_POINTS {
            self.thin(now);
        }
        self.0.push((now, p90.map_or(f32::NAN, |p90| p90 as f32)));
    }

    /// Joins the two neighbours that are closest for their age. A miss is never averaged away.
    fn thin(&mut self, now: u32) {
        if now.saturating_sub(self.0[1].0) > DAY_SECONDS {
            self.0.remove(0);
            return;
        }
        let width = |index: &usize| {
            let (from, to) = (self.0[index - 1].0, self.0[index + 1].0);
            (u64::from(to - from) << 32) / u64::from(now - to + 1)
        };
        let index = (1..MAX_POINTS - 1).min_by_key(width).expect("it is full");
        let (_, p90) = self.0.remove(index);
        self.0[index].1 = self.0[index].1.max(p90);
    }

    pub fn since(&self, start: Duration) -> Vec<(u32, Option<f32>)> {
        let points = self
            .0
            .iter()
            .filter(|(at, _)| u64::from(*at) >= start.as_secs());
        (points.map(|&(at, p90)| (at, (!p90.is_nan()).then_some(p90)))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_is_covered_and_a_brief_miss_is_kept() {
        let mut history = LatencyHistory::default();
        for second in (0..100_000).step_by(5) {
            let p90 = if second == 40_000 { 8.0 } else { 0.5 };
            history.add(Duration::from_secs(second), Some(p90));
        }
        (0..9).for_each(|_| history.add(Duration::from_secs(100_000), None));
        let points = history.since(Duration::ZERO);
        assert!(points.len() == MAX_POINTS && points[0].0 < 100_000 - DAY_SECONDS + 5_000);
        let misses = Vec::from_iter(points.iter().filter(|(_, p90)| *p90 == Some(8.0)));
        assert!(
            misses.len() == 1 && (40_000..45_000).contains(&misses[0].0),
            "{misses:?}"
        );
        let last = history.since(Duration::from_secs(100_000 - 120));
        assert_eq!((last.len(), last[24].1), (25, None));
    }
}
