//! What the sources' watermark says of a column that windows have derived from event time.

use crate::Window;
use crate::expr::WindowBound;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock {
    /// The window bounds that lead from event time to the column. Event time itself has none.
    steps: Vec<(Window, WindowBound)>,
    /// Whether any value may still come until the end of input, as in a live table.
    at_end: bool,
}

impl Clock {
    /// This clock for rows that are held back until the end of input.
    pub fn at_end(self) -> Clock {
        Clock {
            at_end: true,
            ..self
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.at_end
    }

    /// This clock for rows that are held back until it has passed them by `lag`.
    pub fn lagging(&self, lag: i64) -> Option<Clock> {
        let size = lag.checked_add(1)?;
        match lag {
            ..=0 => Some(self.clone()),
            _ => self.bound(Window::Fixed { slide: 1, size }, WindowBound::Start),
        }
    }

    /// The clock of a bound of windows on this one. A session may have started at any time, so its
    /// start has none.
    pub fn bound(&self, window: Window, bound: WindowBound) -> Option<Clock> {
        let unbounded = matches!(
            (window, bound),
            (Window::Session { .. }, WindowBound::Start)
        );
        (!unbounded).then(|| Clock {
            steps: [&self.steps[..], &[(window, bound)]].concat(),
            at_end: self.at_end,
        })
    }

    pub fn is_event_time(&self) -> bool {
        self.steps.is_empty() && !self.at_end
    }

    /// The pane of the first window, within which a watermark's progress changes nothing.
    pub(crate) fn pane(&self) -> Option<i64> {
        let first = self.steps.first().map(|(window, _)| window.pane());
        self.at_end.then_some(i64::MAX).or(first)
    }

    /// Whether this clock stays true of rows that are held back until `other` has passed them.
    pub fn follows(&self, other: &Clock) -> bool {
        if self.at_end || other.at_end {
            return self.at_end;
        }
        let Some(((window, _), before)) = other.steps.split_last() else {
            return true;
        };
        match self.steps.strip_prefix(before) {
            Some([(own, _), ..]) => own == window,
            _ => false,
        }
    }

    /// Whether, at every watermark, `other` is known to have come at least as far as this clock.
    pub fn is_never_ahead_of(&self, other: &Clock) -> bool {
        // With one slide, ends move together whatever the size, and starts trail them by the size.
        let lag = |clock: &Clock| match *clock.steps.split_last()?.0 {
            (Window::Fixed { slide, size }, bound) if size % slide == 0 => {
                Some((slide, if bound == WindowBound::Start { size } else { 0 }))
            }
            _ => None,
        };
        let lags = lag(self).zip(lag(other));
        self == other
            || lags.is_some_and(|(own, others)| {
                own.0 == others.0
                    && own.1 >= others.1
                    && self.steps[..self.steps.len() - 1] == other.steps[..other.steps.len() - 1]
            })
    }

    /// The lowest value still to come, once no event time under `watermark` is.
    pub fn earliest(&self, watermark: i64) -> i64 {
        if self.at_end && watermark < i64::MAX {
            return i64::MIN;
        }
        self.through(watermark, |window, bound, time| match (window, bound) {
            (Window::Session { .. }, _) => time + 1,
            (_, WindowBound::Start) => window.first_start(time),
            (_, WindowBound::End) => window.end(window.first_start(time)),
        })
    }

    /// The highest value that event times up to `seen` have a part in.
    pub fn latest(&self, seen: i64) -> i64 {
        // A live table is of the rows that it is given, so it has missed none.
        if self.at_end {
            return i64::MIN;
        }
        self.through(seen, |window, bound, time| match bound {
            WindowBound::Start => window.last_start(time),
            WindowBound::End => window.end(window.last_start(time)),
        })
    }

    /// The lowest watermark at which no value under `value` is still to come.
    pub fn reached_at(&self, value: i64) -> i64 {
        if self.at_end && value > i64::MIN {
            return i64::MAX;
        }
        let before = |value: i64, &(window, bound): &(Window, WindowBound)| {
            let last = value.saturating_sub(1);
            match (window, bound) {
                _ if value == i64::MIN || value == i64::MAX => value,
                (Window::Session { .. }, _) => last,
                (_, WindowBound::Start) => window.end(window.last_start(last)),
                (_, WindowBound::End) => {
                    window.end(window.last_start(window.first_start(last).saturating_sub(1)))
                }
            }
        };
        self.steps.iter().rev().fold(value, before)
    }

    /// Whether both clocks move at the same watermarks, as the two bounds of one window do.
    pub fn ticks_with(&self, other: &Clock) -> bool {
        match (self.steps.split_last(), other.steps.split_last()) {
            (Some(((own, _), before)), Some(((others, _), also))) => {
                own == others && before == also
            }
            (own, others) => own == others,
        }
    }

    /// How many windows lie between event time and this clock.
    pub fn depth(&self) -> usize {
        self.steps.len()
    }

    fn through(&self, time: i64, step: impl Fn(Window, WindowBound, i64) -> i64) -> i64 {
        self.steps
            .iter()
            .fold(time, |time, &(window, bound)| match time {
                i64::MIN | i64::MAX => time,
                _ => step(window, bound, time),
            })
    }

    /// Empty for event time.
    pub fn signature(&self) -> String {
        let steps = self.steps.iter();
        steps
            .map(|(window, bound)| format!(" {} of {}", bound.name(), window.signature()))
            .chain(self.at_end.then(|| " at the end".to_owned()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_reached_at_the_first_watermark_that_has_passed_all_below_it() {
        let windows = [(4, 4), (2, 6), (4, 6), (1, 1)];
        let windows = windows.map(|(slide, size)| Window::Fixed { slide, size });
        let windows = windows.into_iter().chain([Window::Session { gap: 3 }]);
        let steps = windows.flat_map(|window| WindowBound::BOTH.map(|bound| (window, bound)));
        let longer = |clock: Clock| {
            let steps = steps.clone();
            steps.filter_map(move |(window, bound)| clock.bound(window, bound))
        };
        for clock in longer(Clock::default()).flat_map(longer) {
            for value in -20..20 {
                let first = (-99..).find(|&watermark| clock.earliest(watermark) >= value);
                assert_eq!(Some(clock.reached_at(value)), first, "{clock:?} {value}");
            }
        }
    }
}
