//! When each row of a replay is due.

use std::time::Duration;

/// The longest that a gap in the data makes a replay wait, in seconds.
const MAX_WAIT: f64 = 1.0;
/// A row is due when the earliest of this many, from it on, would be. In order that changes
/// nothing; out of order, it keeps a stray date from using up all of the replay's time.
const LOOKAHEAD: usize = 5;

pub struct Pacer {
    seconds_per_micro: f64,
    /// The latest event time released, and the second at which it was due.
    reached: Option<(i64, f64)>,
}

impl Pacer {
    pub fn new(speed: f64) -> Self {
        Pacer {
            seconds_per_micro: 1e-6 / speed,
            reached: None,
        }
    }

    /// Releases the leading `times` that are due by `now`, and counts them. The first is due at
    /// once. Later ones go by the schedule, so a reader that was held up catches up.
    pub fn release(&mut self, times: &[i64], now: Duration) -> usize {
        let now = now.as_secs_f64();
        for row in 0..times.len() {
            let time = times[row..]
                .iter()
                .take(LOOKAHEAD)
                .fold(i64::MAX, |a, &b| a.min(b));
            let (reached, at) = *self.reached.get_or_insert((time, now));
            if time > reached {
                let due =
                    at + (time.abs_diff(reached) as f64 * self.seconds_per_micro).min(MAX_WAIT);
                if due > now {
                    return row;
                }
                self.reached = Some((time, due));
            }
        }
        times.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000_000;

    /// How many rows are out at each of the moments, at a minute a second.
    fn released<const N: usize>(times: &[i64], millis: [u64; N]) -> [usize; N] {
        let (mut pacer, mut done) = (Pacer::new(60.0), 0);
        millis.map(|now| {
            done += pacer.release(&times[done..], Duration::from_millis(now));
            done
        })
    }

    #[test]
    fn event_time_runs_at_the_speed_and_a_gap_waits_one_second() {
        let times = [0, 0, MINUTE / 2, MINUTE, 5000 * MINUTE];
        assert_eq!(
            released(&times, [7000, 7499, 7501, 8001, 8999, 9001]),
            [2, 2, 3, 4, 4, 5]
        );
    }

    #[test]
    fn a_stray_date_does_not_end_the_pacing() {
        let times = [0, i64::MAX, MINUTE, 2 * MINUTE, 3 * MINUTE];
        assert_eq!(released(&times, [0, 1001, 2001, 3001]), [1, 3, 4, 5]);
    }
}
