//! B over the last day, in bounded memory: finely for the last minutes, and coarsely further back.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Serialize;

use super::Cloud;
use crate::status::Moves;
use fogline_scheduler::{Decision, Direction};

/// Each step is kept for this many points, so they reach back 2 minutes, 16 minutes, 2 hours and a day.
const POINTS: u32 = 480;
const STEPS: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_secs(2),
    Duration::from_secs(15),
    Duration::from_secs(180),
];

/// A stretch of the past, up to now. Times are since the cloud started.
#[derive(Debug, Serialize)]
pub struct Past {
    pub now_seconds: f64,
    pub step_seconds: f64,
    /// Oldest first. A step in which the scheduler did not run has none.
    pub points: Vec<Point>,
}

/// The scheduler's rounds within one step. Rates are bytes a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Point {
    /// Of the last of those rounds.
    pub at_seconds: f64,
    /// The mean of B.
    pub measured: f64,
    /// The highest B.
    pub peak: f64,
    /// The mean of what the fogs took in, which is what empty cuts would have forwarded.
    pub input: f64,
    /// The bounds on B, as they last were.
    pub min: f64,
    pub max: f64,
    pub moves: Moves,
}

#[derive(Default)]
pub struct History([Series; STEPS.len()]);

#[derive(Default)]
struct Series {
    points: VecDeque<Point>,
    /// Which step the last point is for, and how many rounds it holds.
    last_step: u128,
    last_rounds: u32,
}

impl Cloud {
    /// At the finest step that reaches back so far. Nothing is kept for more than a day.
    pub fn history(&self, now: Duration, span: Duration) -> Past {
        self.placement.history.past(now, span)
    }

    pub(super) fn add_to_history(&mut self, now: Duration, decisions: &[Decision]) {
        let scheduler = &self.placement.scheduler;
        let (settings, outlook) = (scheduler.settings(), scheduler.outlook());
        let count = |direction| {
            let made = decisions.iter().filter(|made| made.direction == direction);
            made.count() as u64
        };
        let round = Point {
            at_seconds: now.as_secs_f64(),
            measured: outlook.measured.0,
            peak: outlook.measured.0,
            input: outlook.fogs.iter().fold(0.0, |sum, fog| sum + fog.input.0),
            min: settings.uplink_min.0,
            max: settings.uplink_max.0,
            moves: Moves {
                replicate: count(Direction::Replicate),
                withdraw: count(Direction::Withdraw),
                adjust: count(Direction::Adjust),
            },
        };
        self.placement.history.add(now, round);
    }
}

impl History {
    fn add(&mut self, now: Duration, round: Point) {
        for (series, step) in self.0.iter_mut().zip(STEPS) {
            series.add(now.as_micros() / step.as_micros(), round);
        }
    }

    fn past(&self, now: Duration, span: Duration) -> Past {
        // A young cloud has all of its past at a finer step than the span would need.
        let reaches = |step: &Duration| *step * POINTS >= span.min(now);
        let index = STEPS.iter().position(reaches).unwrap_or(STEPS.len() - 1);
        let start = now.saturating_sub(span).as_secs_f64();
        let points = self.0[index].points.iter().copied();
        Past {
            now_seconds: now.as_secs_f64(),
            step_seconds: STEPS[index].as_secs_f64(),
            points: points.filter(|point| point.at_seconds >= start).collect(),
        }
    }
}

impl Series {
    fn add(&mut self, step: u128, round: Point) {
        if let Some(point) = self.points.back_mut().filter(|_| step == self.last_step) {
            self.last_rounds += 1;
            return point.absorb(round, self.last_rounds);
        }
        if self.points.len() == POINTS as usize {
            self.points.pop_front();
        }
        self.points.push_back(round);
        (self.last_step, self.last_rounds) = (step, 1);
    }
}

impl Point {
    /// `rounds` counts the new one.
    fn absorb(&mut self, round: Point, rounds: u32) {
        let mean = |old: f64, new: f64| old + (new - old) / f64::from(rounds);
        *self = Point {
            measured: mean(self.measured, round.measured),
            peak: self.peak.max(round.peak),
            input: mean(self.input, round.input),
            moves: Moves {
                replicate: self.moves.replicate + round.moves.replicate,
                withdraw: self.moves.withdraw + round.moves.withdraw,
                adjust: self.moves.adjust + round.moves.adjust,
            },
            ..round
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// A round each second. B alternates between 100 and 300, and every tenth round makes a move.
    fn after(seconds: u64) -> (History, Duration) {
        let mut history = History::default();
        for second in 0..seconds {
            let measured = if second % 2 == 0 { 100.0 } else { 300.0 };
            let round = Point {
                at_seconds: second as f64,
                measured,
                peak: measured,
                max: second as f64,
                moves: Moves {
                    adjust: u64::from(second % 10 == 0),
                    ..Moves::default()
                },
                ..Point::default()
            };
            history.add(Duration::from_secs(second), round);
        }
        (history, Duration::from_secs(seconds))
    }

    #[test]
    fn a_coarse_step_keeps_the_mean_the_peak_and_every_move() {
        let (history, now) = after(600);
        let past = history.past(now, 15 * MINUTE);
        assert_eq!((past.step_seconds, past.points.len()), (2.0, 300));
        for point in &past.points {
            assert_eq!((point.measured, point.peak), (200.0, 300.0));
            assert_eq!(point.max, point.at_seconds);
        }
        let moves = past.points.iter().map(|point| point.moves.total());
        assert_eq!(moves.sum::<u64>(), 60);
    }

    #[test]
    fn a_long_span_shows_a_short_past_in_full() {
        let (history, now) = after(100);
        assert_eq!(history.past(now, 1_440 * MINUTE).points.len(), 100);
    }

    #[test]
    fn each_span_is_covered_within_the_bound() {
        let (history, now) = after(2 * 86_400);
        for (minutes, step) in [(2, 0.25), (15, 2.0), (120, 15.0), (1_440, 180.0)] {
            let past = history.past(now, minutes * MINUTE);
            let gap = past.points[0].at_seconds - (now - minutes * MINUTE).as_secs_f64();
            assert_eq!(past.step_seconds, step);
            assert!((0.0..=step).contains(&gap), "{minutes} minutes: {gap}");
        }
        assert_eq!(history.past(now, Duration::MAX).points.len(), 480);
        assert!(history.0.iter().all(|series| series.points.len() == 480));
    }
}
