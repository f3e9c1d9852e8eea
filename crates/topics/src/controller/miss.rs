//! Remembers that a topic has missed its target, until there is reason to think it mended.
//!
//! The latest p90 cannot tell that. It comes and goes around the target, and there is none between a
//! sparse topic's messages, or while a topic is too far behind to deliver any.

use std::time::Duration;

use crate::status::Miss;

/// A topic is mended this long after it began to meet its target, if it has not missed again.
const PROOF: Duration = Duration::from_secs(10);
/// Or this long after its last miss.
const MEMORY: Duration = Duration::from_secs(3_600);

#[derive(Default)]
pub struct MissWatch {
    pub last: Option<Miss>,
    met_since: Option<Duration>,
}

impl MissWatch {
    /// `p90` is `None` if nothing was delivered.
    pub fn add(&mut self, now: Duration, p90: Option<f64>, target: Duration) {
        let at_seconds = now.as_secs_f64();
        match p90 {
            Some(p90_seconds) if p90_seconds > target.as_secs_f64() => {
                self.last = Some(Miss {
                    at_seconds,
                    p90_seconds,
                });
                self.met_since = None;
            }
            Some(_) => self.met_since = self.met_since.or(Some(now)),
            None => {}
        }
        let is_proven = self.met_since.is_some_and(|since| now >= since + PROOF);
        self.last
            .take_if(|last| is_proven || at_seconds - last.at_seconds >= MEMORY.as_secs_f64());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds, of the first two hours, at which a miss of a one-second target is remembered.
    fn remembered(p90_at: impl Fn(u64) -> Option<f64>) -> Vec<u64> {
        let mut watch = MissWatch::default();
        let is_remembered = |&second: &u64| {
            let now = Duration::from_secs(second);
            watch.add(now, p90_at(second), Duration::from_secs(1));
            watch.last.is_some()
        };
        (0..7_200).filter(is_remembered).collect()
    }

    #[test]
    fn a_miss_outlasts_silence_and_brief_relief() {
        let wavering = remembered(|second| Some(if second % 8 == 0 { 1.1 } else { 0.9 }));
        let sparse = remembered(|second| (second % 600 == 0).then_some(2.0));
        assert_eq!((wavering.len(), sparse.len()), (7_200, 7_200));
    }

    #[test]
    fn a_miss_is_forgotten_once_it_is_mended_or_old() {
        let mended = remembered(|second| Some(if second == 0 { 2.0 } else { 0.5 }));
        let silent = remembered(|second| (second == 0).then_some(2.0));
        assert_eq!((mended.last(), silent.last()), (Some(&10), Some(&3_599)));
    }
}
